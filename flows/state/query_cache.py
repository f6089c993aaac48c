"""A shard's memory of what its queries have lately read."""

from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

# Roughly what Python spends on an entry and its small objects.
_ENTRY_BYTES = 400


class ReadThrough(Generic[K, V]):
    """Whoever changes a key's rows must `forget` it in that transaction, after `lock_queries`.

    It keeps two generations and drops the older whole, so that a hit is a bare dictionary look-up.
    `load` gives each key's value, which is never None, and the size of both in bytes.
    """

    def __init__(
        self, capacity_bytes: int, load: Callable[[list[K]], Iterable[tuple[V, int]]]
    ) -> None:
        self._generation_bytes = capacity_bytes // 2
        self._load = load
        self._young: dict[K, V] = {}
        self._sizes: dict[K, int] = {}
        self._young_bytes = 0
        self._old: dict[K, V] = {}
        self._old_sizes: dict[K, int] = {}

    def get_many(self, keys: list[K]) -> list[V]:
        young = self._young
        if lacking := list(filterfalse(young.__contains__, keys)):
            rows = self._fetch(list(dict.fromkeys(lacking)))
            cost = sum([size for _, (_, size) in rows]) + len(rows) * _ENTRY_BYTES
            if self._young_bytes + cost > self._generation_bytes:
                added = {key: value for key, (value, _) in rows}
                if cost <= self._generation_bytes:
                    self._old, self._old_sizes = young, self._sizes
                    self._young, self._sizes, self._young_bytes = {}, {}, 0
                    self._keep(rows, cost)
                return [added[key] if key in added else young[key] for key in keys]
            self._keep(rows, cost)
        return list(map(young.__getitem__, keys))

    def _fetch(self, keys: list[K]) -> list[tuple[K, tuple[V, int]]]:
        rows = []
        if old := self._old:
            rows = [(key, (old[key], self._old_sizes[key])) for key in keys if key in old]
            keys = list(filterfalse(old.__contains__, keys))
        if keys:
            rows += zip(keys, self._load(keys), strict=True)
        return rows

    def _keep(self, rows: list[tuple[K, tuple[V, int]]], cost: int) -> None:
        young, sizes = self._young, self._sizes
        for key, row in rows:
            young[key], sizes[key] = row
        self._young_bytes += cost

    def forget(self, keys: Iterable[K]) -> None:
        if self._young or self._old:
            for key in keys:
                self._young.pop(key, None)
                self._old.pop(key, None)
