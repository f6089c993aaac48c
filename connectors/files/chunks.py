"""A file as a stream of chunks: counted, unzipped and turned into UTF-8. Nothing here seeks."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

CHUNK_BYTES = 64 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_BYTE_ORDER_MARKS = (  # The UTF-32 mark begins with the UTF-16 one, so it is tried first.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)

Chunks = Iterator[bytes]


class BrokenStream(Exception):
    """Nothing past this point can be read. Raised after every chunk that came before it."""


class RawFile:
    def __init__(self, stream: BinaryIO) -> None:
        # `read1` gives what a pipe has, where `read` would wait for a whole chunk.
        self._read = getattr(stream, "read1", stream.read)
        self.bytes_read = 0

    def chunks(self) -> Chunks:
        try:
            while chunk := self._read(CHUNK_BYTES):
                self.bytes_read += len(chunk)
                yield chunk
        except OSError as error:
            raise BrokenStream(f"reading failed: {error.strerror or error}") from None


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_stream(chunks: Chunks) -> BinaryIO:
    return io.BufferedReader(_ChunkReader(chunks), CHUNK_BYTES)


def peek(chunks: Chunks, size: int) -> tuple[bytes, Chunks]:
    """At least the first `size` bytes if there are so many, and all the chunks again."""
    head, failure = b"", None
    try:
        for chunk in chunks:
            head += chunk
            if len(head) >= size:
                break
    except BrokenStream as error:
        failure = error

    def again() -> Chunks:
        yield head
        if failure:
            raise failure
        yield from chunks

    return head, again()


def unzipped(chunks: Chunks) -> Chunks:
    head, chunks = peek(chunks, len(_GZIP_MAGIC))
    if not head.startswith(_GZIP_MAGIC):
        yield from chunks
        return
    try:
        with gzip.GzipFile(fileobj=_ChunkReader(chunks), mode="rb") as file:
            while chunk := file.read1(CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise BrokenStream("the gzip file is cut short; the rest is missing") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BrokenStream(
            f"the gzip file is damaged ({error}); earlier lines may be too, and later ones are lost"
        ) from None


def as_utf8_lines(chunks: Chunks) -> Chunks:
    """The text in UTF-8, with a line feed ending each line. A byte order mark is left in."""
    head, chunks = peek(chunks, 4)
    if encoding := _wide_encoding(head):
        chunks = _transcoded(chunks, encoding)
    seen_line_feed = False
    for chunk in chunks:
        # Old Mac programs end lines with CR alone. A final CR may be half of a CRLF.
        seen_line_feed = seen_line_feed or b"\n" in chunk
        if not seen_line_feed and b"\r" in chunk[:-1]:
            yield chunk.replace(b"\r", b"\n")
            yield from (later.replace(b"\r", b"\n") for later in chunks)
        else:
            yield chunk


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    zeros = tuple(byte == 0 for byte in head[:4])
    if zeros == (False, True, False, True):
        return "utf-16-le"
    return "utf-16-be" if zeros == (True, False, True, False) else None


def _transcoded(chunks: Chunks, encoding: str) -> Chunks:
    # A lone surrogate passes through as invalid UTF-8, which costs only its own line.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        raise BrokenStream(f"the file is not valid {encoding.upper()}: {error.reason}") from None
