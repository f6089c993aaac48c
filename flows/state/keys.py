"""The parts that shard keys are made of, and the hash that places an id on a shard.

All of this is stored, so a change needs a new `flows.state.checkpoint.FORMAT_VERSION`.
"""

from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

_BIAS = 1 << 63


def id_hash(identifier: str) -> int:
    return xxh3_64_intdigest(identifier.encode())


def id_hashes(identifiers: Iterable[str]) -> Iterator[int]:
    """`id_hash` of each, without a call for each."""
    return map(xxh3_64_intdigest, map(str.encode, identifiers))


def shard_of(identifier: str, shard_count: int) -> int:
    return id_hash(identifier) % shard_count


def id_part(identifier: str) -> bytes:
    """An id that more of the key follows. Ids may hold any character, so the length goes first."""
    encoded = identifier.encode()
    return len(encoded).to_bytes(2) + encoded


def id_parts(identifiers: Iterable[str]) -> list[bytes]:
    """`id_part` of each, without a call for each."""
    return [len(encoded).to_bytes(2) + encoded for encoded in map(str.encode, identifiers)]


def signed_part(number: int) -> bytes:
    """Eight bytes that sort as the number does."""
    return (number + _BIAS).to_bytes(8)


def read_signed(part: bytes) -> int:
    return int.from_bytes(part) - _BIAS
