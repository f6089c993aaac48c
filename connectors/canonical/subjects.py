"""What the canonical store holds. A fact's subject is its kind, then:

post, text, audience, delete   post id                  the publish, and its latest changes
follow, block, mute            actor, target            the edge's last event
like, repost, bookmark         actor, post id           the same
filter                         actor, phrase            the same
list.name, .public, .deleted   owner, list id           the last event to set it
member                         owner, list id, target   the same (0.1.0's have no owner)
feed                           feed id                  its last event
handle, status, protected      account id               the field's last event
x                              actor, event id          an application's own event
feedback                       actor, seen|opinions     a list of its last such events
actor                          account id               `Actor`
read                           account id               `LastRead`
purging                        account id               a purge is erasing it
key                            actor, key               the result of an idempotent command
request                        target, follower         when a follow was asked for
request.reposts                target, follower         the `reposts` that it was asked with
request.note                   time, hash of target     tells streams that its requests changed
asked                          follower, target         when it was asked for, kept once approved
asked.indexed                  nothing                  0.1.0's requests have their `asked` too
holder                         handle, or a skeleton    the account that last took it by a command
media                          id                       `Media`
ahead                          kind of event            until when raw ones are dated ahead
attached                       nothing                  how far the log was searched for media
generator                      number                   the lease of that generator of post ids
region                         name                     a region's vote, or its replay point
policy                         nothing                  `Policy`
"""

from schemas.events import ACCOUNT_FIELDS, APP_EVENTS, EDITABLE_FIELDS

# The kind of each field's facts. Posts and accounts may share an id and a field's name, so all
# but the five that are listed above have a prefix.
_BARE = ("text", "audience", "handle", "status", "protected")
EDIT_KINDS = {name: name if name in _BARE else f"post.{name}" for name in EDITABLE_FIELDS}
UPDATE_KINDS = {name: name if name in _BARE else f"account.{name}" for name in ACCOUNT_FIELDS}

POST_KINDS = ("post", *EDIT_KINDS.values(), "delete")
ACCOUNT_KINDS = tuple(UPDATE_KINDS.values())
# Enough to tell who may see or do what, which is all that most commands ask.
CORE_POST_KINDS = tuple(kind for kind in POST_KINDS if "." not in kind)
CORE_ACCOUNT_KINDS = tuple(kind for kind in ACCOUNT_KINDS if "." not in kind)
LIST_KINDS = ("list.deleted", "list.public", "list.name")
FEEDBACK = "feedback"
# Those whose value is an event in Avro. What may hide a post comes before it.
EVENT_KINDS = (
    *ACCOUNT_KINDS,
    "block",
    "mute",
    "filter",
    "follow",
    *reversed(POST_KINDS),
    "repost",
    "like",
    "bookmark",
    *LIST_KINDS,
    "member",
    "feed",
    APP_EVENTS,
)
