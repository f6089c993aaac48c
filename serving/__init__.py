"""Turns the projections' state into pages, for HTTP and for the command line alike.

A read is a plain function of a `ReadContext`, which `Service.read` opens for one viewer:

1. Candidates come unfiltered from a projection, through `context.shards(name)`.
2. `context.viewer.posts(ids)` gives each post as it now stands, less the deleted.
3. `context.viewer.meet(account_ids)` fetches, in one batch, what `context.viewer` needs to say
   whether a post is visible and whether an account is hidden.
4. `pages.fill` repeats 1 to 3 until the page is full, and `pages.page` dresses it with items,
   a signed cursor and freshness.

`threads.thread` is the shortest example. Timelines declare 2 and 3 as the stages of a pipeline.
Errors in `errors` become HTTP problems.
"""
