"""Pages and trends as tables."""

from feedloom.terminal import note, print_rows
from serving.context import Freshness
from serving.paging.items import ItemJson, decode_item
from serving.paging.pages import Page
from serving.reads.trends.answers import TrendItem, Trends
from serving.reads.trends.scope import TrendKind
from serving.timelines.page import TimelinePage

_TREND_HEADINGS = {"link": ("link", "authors", "in posts"), "post": ("post", "accounts", "text")}


def _name(account_id: str, handle: str | None) -> str:
    return account_id if handle is None else f"@{handle.removeprefix('@')}"


def _row(encoded: ItemJson) -> tuple[str, ...]:
    item = decode_item(encoded)
    author, text = _name(item.author_id, item.author_handle), item.text
    if item.reposted_by is not None:
        author += f" (reposted by {_name(item.reposted_by, item.reposted_by_handle)})"
    if item.quoted is not None:
        text += f" [quotes: {item.quoted.text if item.quoted.available else 'unavailable'}]"
    return (item.reposted_at or item.at)[:19].replace("T", " "), item.post_id, author, text


def print_page(page: Page) -> None:
    if page.items:
        print_rows(("time (UTC)", "post", "author", "text"), map(_row, page.items))
    else:
        print("No posts.")
    if page.lossy:
        note("This reader follows very many accounts, and gets a sample of their posts.")
    if page.next_cursor is not None:
        note(f"More: --cursor {page.next_cursor}", "dim")
    if isinstance(page, TimelinePage):
        if page.gap:
            note("More has arrived than fits this page.")
        if page.coverage and page.coverage.fallback == "home_lagging":
            note("home lags, so this page was merged from author.", "yellow")
    _warn_of(page.freshness)


def _about(trend: TrendItem, kind: TrendKind) -> str:
    if trend.post is None:
        return ", ".join(trend.sample_post_ids if kind == "link" else trend.related)
    _, _, author, text = _row(trend.post)
    return f"{author}: {text}"


def _why_nothing_trends(found: Trends, kind: TrendKind) -> str:
    least = f"at least {found.min_authors} accounts (trends.min_authors)"
    if found.why_empty == "no_history":
        return f"Counts from before {found.history_from} are no longer kept."
    if found.freshness.stale:
        return "Not all events have been counted yet."
    if found.latest is None:
        return "No public post has been counted."
    if found.why_empty == "too_few_authors":
        return f"Too few authors posted then: a trend needs {least}."
    fact = (
        "No public post has a time in that window."
        if found.why_empty == "no_posts"
        else f"A trend needs {least}, and far more than usual."
    )
    is_missed = found.why_empty == "no_posts" or kind == "post"
    if is_missed and not found.start <= found.latest < found.end:
        return f"{fact} The data's latest time is {found.latest}: try --at latest."
    return fact


def print_trends(found: Trends, kind: TrendKind = "all") -> None:
    scope = f"from {found.start[:19]}Z to {found.end[:19]}Z, locale {found.locale}"
    if found.items:
        name, accounts, about = _TREND_HEADINGS.get(kind, ("term", "authors", "related"))
        headings = ("#", name, "score", accounts, "usually", about)
        rows = (
            (
                rank,
                trend.term,
                f"{trend.score:.1f}",
                f"~{trend.authors}" if trend.is_estimate else str(trend.authors),
                trend.expected_authors,
                _about(trend, kind),
            )
            for rank, trend in enumerate(found.items, 1)
        )
        print(f"Trends {scope}:")
        print_rows(headings, rows)
        if any(trend.is_estimate for trend in found.items):
            note("~ marks an estimate.", "dim")
    else:
        print(f"Nothing trends {scope}.")
        note(_why_nothing_trends(found, kind))
    for discounted in found.discounted:
        pasted, new = discounted.discounts.pasted_text, discounted.discounts.new_accounts
        note(f"Discounted: {discounted.term} ({pasted:.0%} pasted, {new:.0%} new accounts).", "dim")
    _warn_of(found.freshness)


def _warn_of(freshness: Freshness) -> None:
    if freshness.stale:
        behind = [name for name, lag in freshness.projections.items() if lag.lag_events]
        cause = f"{', '.join(behind)} behind by up to {freshness.lag_seconds:.1f} s"
        note(f"Stale: {cause if behind else 'a worker is not running'}.", "yellow")
    if freshness.degraded:
        note(f"Degraded: no full answer from {', '.join(freshness.degraded)}.", "yellow")
