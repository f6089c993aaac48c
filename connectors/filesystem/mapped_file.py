"""A file that processes map into memory, to share what is in it."""

import mmap
from pathlib import Path


def map_file(path: Path, size_bytes: int) -> mmap.mmap:
    """A shorter file is first filled up with zeros. Hold a lock between processes meanwhile."""
    with path.open("a+b", buffering=0) as file:
        # Real bytes, as a write to a mapped hole on a full disk would kill the process.
        while (missing := size_bytes - file.tell()) > 0:
            file.write(bytes(missing))
        return mmap.mmap(file.fileno(), size_bytes)
