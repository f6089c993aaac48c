"""The answer to "why is this post here, or not"."""

from msgspec import Struct

from serving.context import Freshness


class Rule(Struct):
    rule: str
    holds: bool
    detail: str


class Explanation(Struct):
    rules: list[Rule]
    freshness: Freshness
    # When read by its id, where mutes do not apply.
    visible: bool = False
    # These four are null unless they were asked about.
    in_home: bool | None = None
    in_search: bool | None = None
    in_feed: bool | None = None
    # Whether it is ranked for a first page, which then has the best.
    in_for_you: bool | None = None
    # Its time in the home.
    home_at: str | None = None
    reposted_by: str | None = None
    # All that in a sentence.
    summary: str = ""

    def note(self, rule: str, holds: bool, detail: str = "") -> bool:
        self.rules.append(Rule(rule, holds, detail))
        return holds
