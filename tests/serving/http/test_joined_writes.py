import asyncio
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from serving.http.protocol import HttpProtocol


def writes_for(request, pause):
    """Each write to the socket, up to its close, of a body in two parts."""
    transport = Mock(**{"is_closing.return_value": False, "get_extra_info.return_value": None})

    async def app(scope, receive, send):
        headers = [(b"content-length", b"4")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        if pause:
            await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": b"ab", "more_body": True})
        await send({"type": "http.response.body", "body": b"cd"})

    async def serve():
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none")
        protocol = HttpProtocol(config, state := ServerState(), {})
        protocol.connection_made(transport)
        protocol.data_received(request + b" / HTTP/1.1\r\nConnection: close\r\n\r\n")
        await asyncio.gather(*state.tasks)

    asyncio.run(serve())
    *writes, last = [call for call in transport.mock_calls if call[0] in ("write", "close")]
    assert last[0] == "close"
    return [call.args[0].replace(HEAD, b"head ") for call in writes]


HEAD = b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\nconnection: close\r\n\r\n"


@pytest.mark.parametrize(
    ("method", "pause", "writes"),
    [
        (b"GET", False, [b"head ab", b"cd"]),
        (b"GET", True, [b"head ", b"ab", b"cd"]),
        (b"HEAD", False, [b"head "]),
    ],
)
def test_a_head_goes_with_a_body_that_is_ready_and_waits_for_no_other(method, pause, writes):
    assert writes_for(method, pause) == writes
