"""What a plug-in's route may ask."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from flows.state.post_rules import Post

if TYPE_CHECKING:
    from flows.query.client import Method
    from serving.context import ReadContext

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Reading:
    """One request. A shard that does not answer makes it a 503."""

    context: "ReadContext"
    projection: str

    @property
    def viewer_id(self) -> str | None:
        return self.context.viewer.account_id

    def ask(self, owner_id: str, method: "Method[P, R]", /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls a `@query` on the shard that holds an id. Pass its arguments by position."""
        return self.context.shards(self.projection).ask(owner_id, method, *args, **kwargs)

    def ask_all(self, method: "Method[P, R]", /, *args: P.args, **kwargs: P.kwargs) -> list[R]:
        """Every shard's answer."""
        shards = self.context.shards(self.projection)
        return shards.complete(shards.ask_all(method, *args, **kwargs))

    def visible_posts(self, post_ids: Iterable[str]) -> list[Post]:
        """Those that the viewer is shown, in the same order."""
        viewer = self.context.viewer
        shown = viewer.only_shown(viewer.posts(wanted := list(post_ids)))
        return [shown[post_id].post for post_id in wanted if post_id in shown]

    def visible_accounts(self, account_ids: Iterable[str]) -> list[str]:
        """Less those that are inactive, withheld, muted, or blocked either way."""
        viewer = self.context.viewer
        viewer.load_accounts(wanted := list(account_ids))
        return [account_id for account_id in wanted if not viewer.is_hidden(account_id)]
