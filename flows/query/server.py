"""A worker's side of shard queries."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw, msgpack

from connectors.control import WorkerReport
from connectors.rpc import MAX_REPLY_BYTES
from flows.query.wire import REPORT_REQUEST, Reply, arguments_decoder, decode_request
from flows.shard import Shard
from flows.state.corruption import is_corruption

logger = logging.getLogger(__name__)
_encode = msgpack.Encoder().encode


class _Refused(Exception):
    pass


def answer(
    shards: Mapping[int, Shard[Any]],
    incarnation: str,
    report: Callable[[], WorkerReport],
    frame: bytes,
) -> bytes:
    if frame == REPORT_REQUEST:
        return _encode(report())
    try:
        request = decode_request(frame)
        if request.incarnation != incarnation:
            raise _Refused("the worker has restarted")
        results = [_call(shards[number], request.method, raw) for number, raw in request.calls]
        # The client would drop its connection, and with it the requests of other reads.
        if len(reply := _encode(Reply(results))) > MAX_REPLY_BYTES:
            raise _Refused(
                f"an answer of {len(reply)} bytes is over the limit of {MAX_REPLY_BYTES}"
            )
        return reply
    except _Refused as refusal:
        return _encode(Reply([], str(refusal)))
    except Exception as error:  # One bad query must not take the shard down with it.
        logger.exception("a shard query failed")
        return _encode(Reply([], f"{type(error).__name__}: {error}"))


def _call(shard: Shard[Any], name: str, raw_arguments: Raw) -> Raw:
    method: Any = getattr(type(shard), name, None)
    if not getattr(method, "is_query", False):
        raise _Refused(f"there is no query named {name[:60]!r}")
    arguments = arguments_decoder(method).decode(raw_arguments)
    with shard.lock:
        if not shard.is_intact:
            raise _Refused("the shard's last commit failed")
        try:
            return Raw(_encode(method(shard, *arguments)))
        except Exception as error:
            if is_corruption(error):
                shard.corruption = error
            raise
