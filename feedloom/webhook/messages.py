"""The body of one request, made just before each try, from what its recipient may then see."""

from msgspec import Struct, json

from feedloom.webhook.checkpoint import Act
from flows.notifications.groups import STORED_KINDS, Kind
from flows.notifications.origins import origin_of
from schemas.times import format_time
from serving.context import ReadContext
from serving.paging.items import Author, ItemJson
from serving.reads.notifications.checking import notification_by


class Data(Struct):
    account_id: str
    # Of its group on the notifications page.
    notification_id: str
    kind: Kind
    actor: Author
    post: ItemJson | None


class Message(Struct):
    type: str
    timestamp: str
    data: Data


def body_of(act: Act, context: ReadContext) -> bytes | None:
    """None if the page would not show the act, or it only repeats or redoes an earlier one."""
    if (found := notification_by(context, act.group, act.actor_id)) is None:
        return None
    member, shown = found
    if shown.kind in STORED_KINDS:
        is_new = shown.kind == "follow_accepted" or member.at == act.at
    else:
        is_new = member.origin == origin_of(act.at, act.appended_at)
    if not is_new or context.viewer.accounts.loaded[act.recipient].status == "deleted":
        return None
    data = Data(act.recipient, shown.id, shown.kind, shown.actors[0], shown.post)
    return json.encode(Message(f"notification.{shown.kind}", format_time(member.first_at), data))
