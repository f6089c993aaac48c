"""Every read of this package. Listing one here gives it its HTTP route and its metrics."""

from typing import Any

from serving.feeds.listing import FEED, FEEDS
from serving.feeds.timeline import FEED_TIMELINE
from serving.for_you.page import FOR_YOU
from serving.listings.account_search import ACCOUNT_SEARCH
from serving.listings.acts import BOOKMARKS, LIKES
from serving.listings.engagement import LIKERS, QUOTES, REPOSTERS
from serving.listings.hiding import BLOCKS, FILTERS, MUTES
from serving.listings.lists import LISTS, MEMBERS
from serving.listings.suggestions import SUGGESTIONS
from serving.reads.accounts import FOLLOWERS, FOLLOWING
from serving.reads.declaration import Read
from serving.reads.follow_requests import FOLLOW_REQUESTS
from serving.reads.handles import HANDLE
from serving.reads.notifications import NOTIFICATIONS
from serving.reads.posts import POST, POSTS
from serving.reads.profiles import PROFILE, PROFILES
from serving.reads.search import SEARCH
from serving.reads.threads import THREAD
from serving.reads.trends import TREND, TRENDS, VOLUME
from serving.timelines.home import HOME
from serving.timelines.lists import LIST
from serving.timelines.user_posts import USER_POSTS
from serving.trace.accounts import ACCOUNT_TRACE
from serving.trace.posts import POST_TRACE

# Routes are matched in this order, so the busiest come first.
READS: tuple[Read[..., Any], ...] = (
    HOME,
    USER_POSTS,
    POST,
    SEARCH,
    ACCOUNT_SEARCH,
    TRENDS,
    TREND,
    VOLUME,
    HANDLE,
    FOR_YOU,
    NOTIFICATIONS,
    LIST,
    FEED_TIMELINE,
    THREAD,
    PROFILE,
    FOLLOW_REQUESTS,
    FOLLOWERS,
    FOLLOWING,
    POSTS,
    PROFILES,
    LIKES,
    BOOKMARKS,
    LIKERS,
    REPOSTERS,
    QUOTES,
    BLOCKS,
    MUTES,
    FILTERS,
    LISTS,
    MEMBERS,
    SUGGESTIONS,
    FEED,
    FEEDS,
    POST_TRACE,
    ACCOUNT_TRACE,
)
