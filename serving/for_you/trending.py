"""The trending posts that a server remembers."""

import threading
import time
from collections.abc import Callable

_KEPT_SECONDS = 30


class TrendingPosts:
    """A server's list, the same for all readers. One read renews it, and the others do not wait."""

    def __init__(self) -> None:
        self._post_ids: list[str] | None = None
        self._good_until = 0.0
        self._renewing = threading.Lock()

    def get(self, find: Callable[[], list[str]]) -> list[str]:
        if time.monotonic() >= self._good_until and self._renewing.acquire(self._post_ids is None):
            try:
                if time.monotonic() >= self._good_until:
                    self._post_ids = find()
                    self._good_until = time.monotonic() + _KEPT_SECONDS
            finally:
                self._renewing.release()
        return self._post_ids or []
