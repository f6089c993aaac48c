"""The reads of an event loop share one connection to each peer."""

import asyncio
import threading
import time
from functools import partial
from unittest.mock import patch

import pytest

from connectors import rpc
from connectors.greenlets import wait_on_loop
from tests.connectors.test_greenlets import run_together

SECRET = b"s" * 32


@pytest.fixture
def start(keep):
    """Gives a function that sends to a server with that way of answering."""
    pool = keep(rpc.ConnectionPool(SECRET))

    def start(answer):
        peer = f"127.0.0.1:{keep(rpc.RpcServer('127.0.0.1', 0, SECRET, answer)).port}", "run"
        return lambda frame, seconds=60: pool.send(peer, frame, time.monotonic() + seconds)

    return start


def test_concurrent_reads_each_get_their_own_replies_of_any_size_from_one_thread(start):
    threads = set()
    send = start(lambda frame: threads.add(threading.current_thread()) or frame[::-1])

    def work(number):
        frames = [b"%d ab" % number * size for size in (0, 1, 30_000, 1_500_000 * (number < 2))]
        send(b"nobody waits for this").abandon()
        sent = list(map(send, frames))
        return [each.reply()[::-1] for each in reversed(sent)] == frames[::-1]

    assert run_together(*(partial(work, number) for number in range(20))) == [True] * 20
    assert len(threads) == 1


def test_requests_that_gather_behind_another_go_and_come_back_in_one_write(start):
    send, write = start(bytes), rpc.Connection.write_some

    def work():
        send(b"connects").reply()
        with patch.object(rpc.Connection, "write_some", autospec=True, side_effect=write) as writes:
            replies = [sent.reply() for sent in [send(b"%d" % number) for number in range(10)]]
        return replies, writes.call_count

    assert run_together(work) == [([b"%d" % number for number in range(10)], 4)]


def test_a_timeout_fails_only_its_own_request_and_later_ones_do_not_queue_behind_it(start):
    release = threading.Event()
    send = start(lambda frame: frame if frame != b"slow" or release.wait(60) else b"")

    def work():
        send(b"connects").reply()
        hasty, patient = send(b"slow", 0.01), send(b"patient")
        with pytest.raises(TimeoutError):
            hasty.reply()
        assert send(b"later").reply() == b"later"
        release.set()
        return patient.reply(), patient.pipeline.connection.fileno()

    assert run_together(work) == [(b"patient", -1)]


def test_a_request_times_out_at_its_own_deadline_after_an_earlier_one_has_passed(start):
    release = threading.Event()
    send = start(lambda frame: frame if frame != b"slow" or release.wait(60) else b"")

    def work():
        send(b"connects").reply()
        began = time.monotonic()
        slow = send(b"slow", 0.2)
        wait_on_loop(lambda: asyncio.sleep(0, slow.pipeline.check_at(began)))
        with pytest.raises(TimeoutError):
            slow.reply()
        release.set()
        return time.monotonic() - began >= 0.2

    assert run_together(work) == [True]


def test_a_lost_connection_fails_all_that_wait_and_the_next_request_connects_again(start):
    def answer(frame):
        if frame == b"hang up":
            raise ConnectionError
        return frame

    send = start(answer)

    def work():
        for sent in (send(b"hang up"), send(b"behind it")):
            with pytest.raises(ConnectionError):
                sent.reply()
        return send(b"again").reply()

    assert run_together(work) == [b"again"]
