"""The accounts that a read has loaded, as sets, and the rules of visibility over those sets."""

from collections.abc import Set

from msgspec import Struct

from flows.graph.accounts import Account
from flows.posts.rendering import PostRow
from flows.state.post_rules import Post
from serving.visibility.phrase_filters import PhraseFilters

AnyPost = Post | PostRow


class AccountView(Struct, gc=False):
    """An account, and its relation to the viewer."""

    account: Account
    # Inactive, withheld, only for viewers while there is none, or either blocks the other.
    is_barred: bool
    is_muted: bool
    # The viewer is this account, or follows it.
    is_followed: bool

    @property
    def is_open(self) -> bool:
        """No protection keeps the viewer out."""
        return self.is_followed or not self.account.protected


class Accounts:
    """The rules ask only the sets that permit, so an account that was not loaded shows nothing."""

    def __init__(self) -> None:
        self.loaded: dict[str, Account] = {}
        self.unbarred: set[str] = set()
        # Neither barred nor muted.
        self.unhidden: set[str] = set()
        self.unprotected: set[str] = set()
        self.followed: set[str] = set()
        self._muted: set[str] = set()
        # The viewer's, if there are any.
        self.filters: PhraseFilters | None = None

    def add(
        self, accounts: dict[str, Account], followed: Set[str], barred: Set[str], muted: Set[str]
    ) -> None:
        """An account that is not active is barred too."""
        active = {other for other, account in accounts.items() if account.status == "active"}
        self.loaded |= accounts
        self.unbarred |= (unbarred := active - barred)
        self.unhidden |= unbarred - muted
        self.unprotected |= {other for other, account in accounts.items() if not account.protected}
        self.followed |= followed
        self._muted |= muted

    def __getitem__(self, account_id: str) -> AccountView:
        return AccountView(
            self.loaded[account_id],
            account_id not in self.unbarred,
            account_id in self._muted,
            account_id in self.followed,
        )


def home_sources(accounts: Accounts) -> set[str]:
    """Those whose posts and reposts belong in the viewer's home."""
    return accounts.followed & accounts.unhidden


def is_public(accounts: Accounts, post: AnyPost) -> bool:
    return post.audience != "followers" and post.author_id in accounts.unprotected


def is_listed(accounts: Accounts, post: AnyPost) -> bool:
    """Public, and not `unlisted`."""
    return post.audience == "public" and is_public(accounts, post)


def is_in_audience(accounts: Accounts, post: AnyPost) -> bool:
    return post.author_id in accounts.followed or is_public(accounts, post)


def can_see(accounts: Accounts, post: AnyPost) -> bool:
    """The rule for a post that is read by its id, where mutes do not apply."""
    return post.author_id in accounts.unbarred and is_in_audience(accounts, post)


def is_shown(accounts: Accounts, post: AnyPost, looked_at: str | None = None) -> bool:
    """The rule for posts in a page. No mute or filter applies to the account `looked_at`."""
    if post.author_id == looked_at:
        return can_see(accounts, post)
    return (
        post.author_id in accounts.unhidden
        and is_in_audience(accounts, post)
        and not (accounts.filters and accounts.filters.hide(post))
    )


def wholly_shown(accounts: Accounts) -> Set[str]:
    """Authors of whom every post `is_shown`."""
    return frozenset() if accounts.filters else accounts.followed & accounts.unhidden
