"""`search`: an inverted index of the posts, newest first. Placed by post."""

from dataclasses import replace

from connectors.shard_store import FamilyLayout
from flows.projection import POST_EVENTS, Projection
from flows.search.analysis import analyse
from flows.search.index.sealed import SEGMENTS
from flows.search.settings import SearchSettings
from flows.search.shard import SearchShard
from flows.search.stems import VERSION_WITHOUT_STEMS
from flows.search.verification import VERIFICATION
from flows.text import ANALYZER_VERSION

# Goes up with any change to the stored terms, keys or values that the analyzer's does not cover.
_LAYOUT_VERSION = 1

_LATEST = Projection(
    name="search",
    description="The inverted index",
    version=_LAYOUT_VERSION + ANALYZER_VERSION,
    event_types=POST_EVENTS,
    owners=lambda event: (event.post_id,),
    shard_class=SearchShard,
    contents=VERIFICATION,
    posts_per_second=36_000,
    settings_class=SearchSettings,
    niceness=3,
    analyse=analyse,
    families=(FamilyLayout(SEGMENTS, is_always_found=True, drops_ranges=True),),
)
# So that a snapshot of it can be restored, and serve until it is rebuilt.
_EARLIER = replace(_LATEST, version=VERSION_WITHOUT_STEMS)
PROJECTION = replace(_LATEST, earlier={_EARLIER.version: _EARLIER})
