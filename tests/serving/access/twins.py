"""A seeded history, and more events for its twin that the reader `eve` may not see."""

from tests.support.api import delete, edit, update
from tests.support.deployment import edge, event, follow, post, repost

FRIENDS = ("bo", "cy", "di")
STRANGERS = tuple(f"stranger{number}" for number in range(7))
WORDS = ("lupus", "cat", "dog", "emu", "#quake")
SECONDS = 900
OWN_POSTS = [f"own{number}" for number in range(6)]
OPEN_POSTS = [f"open{number}" for number in range(45)]
# Of all lengths, as a cursor's length could tell of them.
HIDDEN_POSTS = [f"hidden{number}" + "x" * (number % 9 * 5) for number in range(150)]
EDITED = "edited"
FEEDS = ("latest", "top", "for_you", "private", "of blocker", "removed")
# The accounts that are hidden, whether from everyone or from eve alone.
HIDDEN_ACCOUNTS = {
    "everyone": {
        "suspended": update("suspended", status="suspended"),
        "deleted": update("deleted", status="deleted"),
    },
    "eve": {
        "blocked": edge("block.created", "eve", "blocked"),
        "blocker": edge("block.created", "blocker", "eve"),
        "muted": edge("mute.created", "eve", "muted"),
    },
}


def like(actor_id, post_id, second):
    return event("like.created", second, actor_id=actor_id, post_id=post_id)


def _list_of(owner_id, list_id, members, **fields):
    ids = {"actor_id": owner_id, "list_id": list_id}
    added = [event("list.member_added", **ids, target_id=name) for name in members]
    return [event("list.updated", **ids, name=list_id, **fields), *added]


def _feed(feed_id, owner_id, public=True, **fields):
    lists = [{"list": name} for name in ("bo", "c")]
    include = [{"query": "lupus"}, {"accounts": ["protected", "stranger1"]}, {"home": True}, *lists]
    document = {"include": include, "pinned": [*HIDDEN_POSTS[:4], OPEN_POSTS[0]], **fields}
    ids = {"actor_id": owner_id, "feed_id": feed_id}
    return event("feed.updated", **ids, document=document, public=public)


def _bookmarks(actor_id, post_ids):
    return [
        event("bookmark.created", second % 7, actor_id=actor_id, post_id=post_id)
        for second, post_id in enumerate(post_ids)
    ]


def _moment(rng):
    return rng.randrange(1, SECONDS * 1_000) / 1_000


def _post(rng, post_id, author_id, second, **fields):
    # A reply to oneself would take its target from the parent, hidden or not.
    target = rng.choice([name for name in FRIENDS if name != author_id])
    kinds = [
        {"mentions": ["eve"]},
        {"reply_to": OWN_POSTS[0], "reply_to_author_id": "eve"},
        {"reply_to": rng.choice(HIDDEN_POSTS), "reply_to_author_id": target},
        {"quote_of": rng.choice([*OWN_POSTS, *HIDDEN_POSTS[:6]])},
        {},
        {},
    ]
    text = " ".join(rng.choices(WORDS, k=rng.randint(1, 5)))
    return post(post_id, author_id, second, text, **rng.choice(kinds), **fields)


def _acts(rng, actors, post_ids, count):
    return [
        rng.choice([like, repost])(rng.choice(actors), rng.choice(post_ids), _moment(rng))
        for _ in range(count)
    ]


def common_history(rng):
    hidden = {name: it for group in HIDDEN_ACCOUNTS.values() for name, it in group.items()}
    followed, others = [*FRIENDS, *hidden], [*FRIENDS, *STRANGERS]
    return [
        *hidden.values(),
        update("protected", protected=True),
        *(update(name, display_name=name) for name in (*FRIENDS, *STRANGERS)),
        *(follow("eve", name) for name in followed),
        *(follow(name, "eve", 86_400 * (n % 3) - 200_000) for n, name in enumerate(others)),
        *(follow("bo", name) for name in STRANGERS),
        *(
            event("list.member_added", actor_id="eve", list_id="pals", target_id=name)
            for name in (*followed, "protected", STRANGERS[0])
        ),
        *(post(post_id, "eve", _moment(rng), "cat") for post_id in OWN_POSTS),
        *(_post(rng, it, rng.choice([*FRIENDS, *others]), _moment(rng)) for it in OPEN_POSTS),
        *(post(f"to {name}", "bo", 3, reply_to="x", reply_to_author_id=name) for name in hidden),
        post(EDITED, "bo", 1, "dog"),
        edit(EDITED, "bo", 9, text="emu"),
        # A route with two ids is asked for with the same one twice.
        *_list_of("bo", "bo", STRANGERS, public=True),
        *_list_of("bo", "more", (), public=True),
        *(_feed(order, "bo", order=order, where="-dog") for order in FEEDS[:3]),
        *_bookmarks("eve", OPEN_POSTS[:7]),
        *_bookmarks("fan", OPEN_POSTS[:3]),
        *_acts(rng, others, OWN_POSTS, 45),
        *_acts(rng, [*FRIENDS, "eve"], OPEN_POSTS, 25),
    ]


def hidden_history(rng, hidden_from):
    accounts = list(HIDDEN_ACCOUNTS[hidden_from])
    ways = ["account"] + ["deleted", "followers", "narrowed", "protected"] * (hidden_from != "eve")
    events = [edit(EDITED, "bo", 5, text="lupus #quake")]
    for post_id in HIDDEN_POSTS:
        second, stranger, friend = _moment(rng) * 1.2, rng.choice(STRANGERS), rng.choice(FRIENDS)
        match rng.choice(ways):
            case "account":
                events.append(_post(rng, post_id, rng.choice(accounts), second))
            case "protected":
                events.append(_post(rng, post_id, "protected", second))
            case "followers":
                events.append(_post(rng, post_id, stranger, second, audience="followers"))
            case "narrowed":
                events.append(_post(rng, post_id, stranger, second))
                events.append(edit(post_id, stranger, second + 1, audience="followers"))
            case "deleted":
                events += [_post(rng, post_id, friend, second), delete(post_id, friend, second + 1)]
    for name in accounts:
        events += [
            follow(name, "eve", 86_400 * rng.randrange(3) - 199_000),
            follow(name, "bo"),
            follow("bo", name),
        ]
        if name not in ("muted", "blocked"):  # The viewer's own mutes and blocks name them.
            events.append(update(name, 1, handle=f"{name}_handle"))
    if hidden_from == "eve":  # Keys read every list.
        events.append(event("list.member_added", actor_id="bo", list_id="pals", target_id="eve"))
    # A mute leaves an account's lists and the posts that one has chosen as they are.
    barred = [name for name in accounts if name != "muted"]
    unmuted = {each.get("post_id") for each in events if each.get("author_id") != "muted"}
    chosen = [post_id for post_id in HIDDEN_POSTS if post_id in unmuted]
    if hidden_from == "eve":  # Keys read what only its owner may.
        events += _list_of("bo", "c", FRIENDS) + _list_of("stranger0", "stranger0", FRIENDS)
        events += _list_of("blocker", "blocker", FRIENDS, public=True)
        events += [_feed(name, "bo", public=False) for name in ("m", "n", "o", "private")]
        events.append(_feed("of blocker", "blocker"))
        events += _bookmarks("fan", OWN_POSTS)
        events.append(event("filter.created", actor_id="fan", phrase="cat"))
    return [
        *events,
        _feed("removed", "bo"),
        event("feed.deleted", actor_id="bo", feed_id="removed"),
        *_list_of("bo", "bo", barred, public=True),
        *_bookmarks("eve", chosen[:20]),
        *_acts(rng, accounts, OWN_POSTS, 25),
        *_acts(rng, accounts, OPEN_POSTS, 20),
        *_acts(rng, [*FRIENDS, "eve"], chosen, 40),
    ]


def cut_threads_at_deleted_posts(common, hidden):
    """A deleted post's place between two that can be seen is no secret, so these have none."""
    parents = {it.get("reply_to") for it in common}
    deleted = {
        it["post_id"]
        for it in hidden
        if it["type"] == "post.deleted" or it.get("author_id") == "deleted"
    }
    for it in hidden:
        if it.get("post_id") in parents & deleted:
            it.pop("reply_to", None)
