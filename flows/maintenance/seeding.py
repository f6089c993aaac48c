"""The task that leaves a copy of each shard, as the seed of the generation that expiry builds."""

import shutil

from msgspec import msgpack

from flows.runtime.state_directory import seed_path
from flows.runtime.tasks import TaskContext


def leave_seeds(context: TaskContext, arguments: bytes) -> None:
    """They are hard links, and go with this generation if none takes them."""
    heir = msgpack.decode(arguments, type=int)
    for shard in context.shards.values():
        seed = seed_path(shard.store.path, heir)
        for unused in set(seed.parent.glob(seed_path(shard.store.path, "*").name)) - {seed}:
            shutil.rmtree(unused)
        if not seed.exists():
            with context.exclusive(shard):
                shard.store.checkpoint(seed)
