"""The main function of one API process of several."""

import socket
import sys
from contextlib import ExitStack, closing, suppress
from functools import partial

from msgspec import json, msgpack

from connectors.log import Offsets
from connectors.siblings import Siblings
from feedloom import process
from feedloom.data_directory import open_backend
from feedloom.log_format import describe_error
from feedloom.processes.api_pool.handoff import HandoffServer
from feedloom.processes.api_pool.messages import Invitation, Started, answer_calls, call
from feedloom.processes.api_server import HttpThread
from feedloom.processes.child import (
    HEARTBEAT_SECONDS,
    send_heartbeat,
    set_up_child,
    stop_with_parent,
)
from feedloom.processes.live_server import live_server
from feedloom.settings import Settings

_PARENT_SECONDS = 10


def main(index: str) -> int:
    settings = set_up_child(f"api {index}", 0)
    if not (line := sys.stdin.buffer.readline()):
        return process.EXIT_FAILED  # The parent is already gone.
    invitation = json.decode(line, type=Invitation)
    handoff = socket.socket(fileno=invitation.handoff)
    with process.stop_signals() as stopping, ExitStack() as stack:
        stop_with_parent(stopping)
        try:
            http, port = _open(stack, settings, invitation, int(index), handoff)
        except Exception as error:
            process.reraise_if_debugging(error)
            _tell(handoff, Started(error=describe_error(error)))  # The parent says it once for all.
            return process.EXIT_FAILED
        _tell(handoff, Started(port))
        http.start()
        with suppress(BrokenPipeError):
            while http.is_alive and not stopping.is_set():
                send_heartbeat()
                stopping.wait(HEARTBEAT_SECONDS)
        return 0 if http.is_alive else process.EXIT_FAILED


def _open(
    stack: ExitStack, settings: Settings, invitation: Invitation, index: int, handoff: socket.socket
) -> tuple[HttpThread, int]:
    siblings, secret = Siblings(invitation.shared_file, index, invitation.count), invitation.secret
    backend = stack.enter_context(closing(open_backend(settings, siblings=siblings)))
    server = stack.enter_context(live_server(settings, backend))
    ask_parent = partial(call, invitation.parent_port, secret, seconds=_PARENT_SECONDS)

    def report(searched: Offsets | None) -> bytes:
        return msgpack.encode(http.reporter.report(searched))

    calls = stack.enter_context(closing(answer_calls(secret, Offsets | None, report)))
    http = HttpThread(server, settings, handoff, partial(HandoffServer, siblings), ask_parent)
    return stack.enter_context(closing(http)), calls.port


def _tell(handoff: socket.socket, started: Started) -> None:
    with suppress(ConnectionError):  # The parent is stopping.
        handoff.sendall(msgpack.encode(started))
