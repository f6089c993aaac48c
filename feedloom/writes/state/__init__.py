"""The state that a command is decided on.

It has three sources: projections, the events in the log that they have yet to apply, and the
canonical store, which has commands that are not in the log yet. They are merged field by field
under the rules that projections use, so it does not matter which of them has an event.
"""

from feedloom.writes.group_reads import GroupReads
from feedloom.writes.state.accounts import AccountState
from feedloom.writes.state.edges import EdgeState
from feedloom.writes.state.posts import PostState
from feedloom.writes.state.sources import Sources


class CommandState:
    """Lives for one attempt at one command. Any method of its parts may raise `Unread`."""

    def __init__(self, reads: GroupReads) -> None:
        self.facts = reads.facts
        self.settings = reads.service.settings
        self.sources = sources = Sources(reads)
        self.accounts = AccountState(sources)
        self.edges = EdgeState(sources, self.accounts)
        self.posts = PostState(sources, self.accounts, self.edges)
