"""Runs Lua scripts on Redis, and fails at once while it is known to be down."""

import os
import time
from collections.abc import Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from connectors.control import ControlUnavailable
from connectors.redis.settings import RedisSettings
from schemas.errors import FeedloomError

FORMAT_VERSION = 1
_RETRY_SECONDS = 0.25


def _check_options(pool: redis.ConnectionPool) -> None:
    """redis-py looks at the URL's options only when it connects."""
    try:
        pool.connection_class(**pool.connection_kwargs)
    except TypeError as error:
        name = str(error).partition("argument ")[2].partition(".")[0]
        advice = "; TLS options need rediss://" * name.startswith("'ssl_")
        raise ValueError(f"there is no option {name}{advice}" if name else error) from None
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if (path := pool.connection_kwargs.get(name)) and not os.access(path, os.R_OK):
            raise ValueError(f"cannot read {path}, its {name}")


class RedisLink:
    """Keys are under the log's id, so deployments that share a Redis never share state."""

    def __init__(self, settings: RedisSettings, log_id: str) -> None:
        assert settings.url is not None
        self._prefix = f"feedloom:{FORMAT_VERSION}:{{{log_id}}}:"
        self._timeout_seconds = settings.timeout_seconds
        try:
            self._client = redis.Redis.from_url(
                settings.url.get_secret_value(),
                socket_timeout=settings.timeout_seconds,
                socket_connect_timeout=settings.timeout_seconds,
                # Once, for a kept connection that a restart has closed.
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
                protocol=2,
            )
            _check_options(self._client.connection_pool)
        except (ValueError, redis.RedisError) as error:
            raise FeedloomError(f"redis.url: {error}") from None
        self._scripts: dict[str, Script] = {}
        self._trouble: str | None = None
        self._retry_at = 0.0

    def run(self, source: str, keys: Sequence[str], *arguments: bytes | str | float) -> Any:
        if (trouble := self._trouble) is not None:
            if time.monotonic() < self._retry_at:
                raise ControlUnavailable(trouble)
            # One caller finds out whether it is back, and the others do not wait with it.
            self._retry_at = time.monotonic() + self._timeout_seconds
        if source not in self._scripts:
            self._scripts[source] = self._client.register_script(source)
        try:
            result = self._scripts[source]([self._prefix + key for key in keys], arguments)
        except redis.ResponseError as error:  # It is up, and refuses this: out of memory, say.
            self._trouble = None
            if isinstance(error, redis.ReadOnlyError):  # Its name may lead to a new primary.
                self._client.connection_pool.disconnect(inuse_connections=False)
            raise ControlUnavailable(f"Redis refuses a request: {error}") from None
        except (redis.RedisError, OSError) as error:
            self._trouble = f"Redis is unavailable: {error}"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise ControlUnavailable(self._trouble) from None
        self._trouble = None
        return result

    def close(self) -> None:
        self._client.close()
