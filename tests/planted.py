"""Plants one bug at a time in a copy of the source, and checks that the tests catch it.

`./dev planted` runs this.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).parents[1]
COPIED = ("schemas", "connectors", "flows", "serving", "feedloom", "infra", "tests")
PROPERTIES = "tests/model/test_properties.py::test_"
# What is wrong; the file, its sound text and the bug; and the tests that must fail.
BUGS = {
    "a checkpoint is saved before its state": (
        "flows/shard.py",
        "        analyses = list(",
        "        self.skip_to(reached)\n        analyses = list(",
        PROPERTIES + "a_killed_fan_out_worker_leaves_resumable_work_and_no_gap",
    ),
    "unwritten fan-out is not taken up again": (
        "flows/home/shard.py",
        "unwritten = list(self._entries.since(meta.written_to))",
        "unwritten = []",
        PROPERTIES + "a_killed_fan_out_worker_leaves_resumable_work_and_no_gap",
    ),
    "a repeated like counts again": (
        "flows/counters/acts.py",
        "del winners[key]",
        "pass",
        PROPERTIES + "replaying_any_event_twice_gives_the_same_projection",
    ),
    "a block by the author is not checked": (
        "serving/visibility/viewer.py",
        "if is_present(between.block) or is_present(between.blocked_by)",
        "if is_present(between.block)",
        PROPERTIES + "a_deletion_or_block_suppresses_content_while_indexes_are_stale",
    ),
    "a delete waits for its projection": (
        "serving/visibility/viewer.py",
        "gone += pending.deleted(found.values())",
        "pass",
        PROPERTIES + "a_deletion_or_block_suppresses_content_while_indexes_are_stale",
    ),
    "a cursor is one item too far": (
        "serving/paging/pages.py",
        "return Filled(shown, last_shown)",
        "return Filled(shown, place)",
        PROPERTIES + "paging_neither_repeats_nor_skips_while_posts_arrive",
    ),
    "a trimmed inbox is taken for whole": (
        "flows/home/shard.py",
        "if is_trimmed:",
        "if False:",
        PROPERTIES + "paging_neither_repeats_nor_skips_while_posts_arrive",
    ),
    "all actors share one quota": (
        "serving/access/quotas.py",
        '("actor", actor_id, cost',
        '("actor", actor_id and "all", cost',
        PROPERTIES + "a_hot_author_uses_up_only_its_own_quota",
    ),
    "the recovery point is not enforced": (
        "feedloom/regions/authority.py",
        "/ times.SECOND) > limit:",
        "/ times.SECOND) > limit * 4:",
        PROPERTIES + "a_regional_promotion_is_fenced_and_keeps_the_recovery_point",
    ),
    "a lease needs no majority": (
        "feedloom/regions/ownership/lease.py",
        "agreeing[settings.majority - 1]",
        "agreeing[0]",
        "tests/feedloom/regions/test_paxos.py",
    ),
    "replication forgets what a failed append wrote": (
        "feedloom/regions/replication/receiver.py",
        "self._recover(replay, replay.in_doubt_from)",
        "pass",
        "tests/feedloom/regions/test_replication.py",
    ),
    "a stream does not go on from its cursor": (
        "feedloom/cli/data/follow_stream.py",
        "stream.cursor = reached",
        "pass",
        "tests/feedloom/cli/test_follow_stream.py::test_an_unfollow_after_a_kill_still_finds_its_subject",
    ),
}


def is_caught(path, sound, planted, tests):
    with TemporaryDirectory() as directory:
        copy = Path(directory, "main")
        for name in COPIED:
            shutil.copytree(CHECKOUT / name, copy / name)
        shutil.copy(CHECKOUT / "pyproject.toml", copy)
        copy.with_name("shared").symlink_to(CHECKOUT.with_name("shared"))
        source = (copy / path).read_text()
        if source.count(sound) != 1:
            sys.exit(f"{path} no longer has, once: {sound}")
        (copy / path).write_text(source.replace(sound, planted))
        command = [sys.executable, "-m", "pytest", "-qx", tests]
        environment = os.environ | {"PYTHONPATH": str(copy)}
        return (
            subprocess.run(command, cwd=copy, env=environment, capture_output=True).returncode == 1
        )


if __name__ == "__main__":
    missed = 0
    for bug, planting in BUGS.items():
        if all(it in bug for it in sys.argv[1:]):
            missed += not (caught := is_caught(*planting))
            print(f"{'caught' if caught else 'MISSED'}: {bug}", flush=True)
    sys.exit(bool(missed))
