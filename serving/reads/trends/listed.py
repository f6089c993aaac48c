"""What a board may draw on. It is judged now, so a lagging projection cannot show what is gone."""

from collections.abc import Collection

from flows.posts.rendering import PostRow
from flows.state.post_rules import Post
from flows.trends.shard import Sighting, TrendsSettings
from serving.context import ReadContext
from serving.visibility.accounts import is_listed
from serving.visibility.viewer import Viewer


def settings_with_denials(context: ReadContext) -> TrendsSettings:
    """The policy's denied terms are added to those of the settings."""
    settings, known = context.settings.of("trends", TrendsSettings), context.policy
    policy = known.latest if context.is_store_down and known.latest else known.current()
    denied = (*settings.denied_terms, *policy.denied_terms)
    return settings.model_copy(update={"denied_terms": denied})


def listed_posts(viewer: Viewer, post_ids: Collection[str]) -> dict[str, PostRow]:
    """What is withheld is on no board, not even its author's."""
    withheld = viewer.withheld
    return {
        post_id: row
        for post_id, row in viewer.only_shown(viewer.posts(set(post_ids) - withheld.posts)).items()
        if is_listed(viewer.accounts, row) and row.author_id not in withheld.accounts
    }


def listed_accounts(viewer: Viewer, account_ids: set[str]) -> set[str]:
    viewer.load_accounts(account_ids)
    accounts = viewer.accounts
    return (account_ids & accounts.unhidden & accounts.unprotected) - viewer.withheld.accounts


def listed_sightings(viewer: Viewer, found: Collection[Sighting]) -> dict[Sighting, Post]:
    """A repost counts only while both its post and the account that made it are public."""
    account_ids = {sighting.account_id for sighting in found if sighting.account_id}
    silent = account_ids - listed_accounts(viewer, account_ids)
    rows = listed_posts(viewer, {sighting.post_id for sighting in found})
    posts = {post_id: row.post for post_id, row in rows.items()}
    return {
        sighting: posts[sighting.post_id]
        for sighting in found
        if sighting.post_id in posts and sighting.account_id not in silent
    }
