import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from feedloom.processes.time_slices import lengthen_time_slices

SCHEDULING = Path("/proc/thread-self/sched")
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def slice_and_niceness():
    return int(re.search(r"se\.slice\s*:\s*(\d+)", SCHEDULING.read_text())[1]), os.nice(0)


@pytest.mark.skipif(not SCHEDULING.exists() or KERNEL < (6, 12), reason="needs Linux 6.12")
def test_only_the_calling_thread_gets_a_longer_slice_and_it_keeps_its_priority():
    before = slice_and_niceness()
    with ThreadPoolExecutor(1) as thread:
        niceness = thread.submit(os.nice, 1).result()
        thread.submit(lengthen_time_slices).result()
        assert thread.submit(slice_and_niceness).result() == (50_000_000, niceness)
    assert slice_and_niceness() == before
