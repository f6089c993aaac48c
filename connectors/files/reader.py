"""Opens a file and hands it to the format that recognises it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from connectors.files import avro, edges, jsonl, twitter
from connectors.files.chunks import RawFile
from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, UnreadableFile
from connectors.files.unsupported import binary_kind, describe_text
from schemas.validation import did_you_mean

# In the order of asking: binary formats first, since sampling text uses up the stream, and edge
# lists last, since they have the least to be known by.
_REGISTRY = (
    avro.FORMAT,
    jsonl.FORMAT,
    twitter.FORMAT,
    edges.FORMAT,
)
FORMATS = tuple(each.name for each in _REGISTRY)
_SUPPORTED = "Supported, plain or gzipped: " + ", ".join(
    f"{each.name} ({each.description})" for each in _REGISTRY
)


class EventFile:
    """Iterates, once, over `(line number, event or rejection)`."""

    def __init__(self, format: str, raw: RawFile, outcomes: Outcomes) -> None:
        self.format = format
        self._raw = raw
        self._outcomes = outcomes

    @property
    def bytes_read(self) -> int:
        """Of the file as it is stored, so that it ends at the file's size."""
        return self._raw.bytes_read

    def __iter__(self) -> Outcomes:
        return self._outcomes


@contextmanager
def open_events(source: Path | BinaryIO, format: str | None = None) -> Iterator[EventFile]:
    """Raises `UnreadableFile`, naming the source, on entry or not at all. A stream is left open."""
    if format is not None and format not in FORMATS:
        hint = did_you_mean(format, FORMATS)
        raise UnreadableFile(f"unknown format {format!r}{hint}. {_SUPPORTED}")
    with ExitStack() as stack:
        try:
            raw = RawFile(
                stack.enter_context(_open(source)) if isinstance(source, Path) else source
            )
            content = Content(raw.chunks(), format_given=format is not None)
            chosen = _choose(content, format)
            outcomes = chosen.read(content)
        except UnreadableFile as error:
            name = source if isinstance(source, Path) else "the input"
            raise UnreadableFile(f"cannot read {name}: {error}") from None
        yield EventFile(chosen.name, raw, outcomes)


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except IsADirectoryError:
        raise UnreadableFile("it is a folder; name the files in it") from None
    except OSError as error:
        raise UnreadableFile(str(error.strerror).lower()) from None


def _choose(content: Content, name: str | None) -> Format:
    if kind := binary_kind(content):
        raise UnreadableFile(f"it is {kind}. {_SUPPORTED}")
    if name is not None:
        if name != avro.FORMAT.name and avro.FORMAT.recognises(content):
            raise UnreadableFile(f"it is an Avro file, not {name}")
        return _REGISTRY[FORMATS.index(name)]
    for each in _REGISTRY:
        if each.recognises(content):
            return each
    raise UnreadableFile(f"{describe_text(content)}. {_SUPPORTED}")
