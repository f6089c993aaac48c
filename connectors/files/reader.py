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

_REGISTRY = (jsonl.FORMAT, avro.FORMAT, twitter.FORMAT, edges.FORMAT)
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


def check_format(name: str | None) -> None:
    if name is not None and name not in FORMATS:
        raise UnreadableFile(f"unknown format {name!r}{did_you_mean(name, FORMATS)}. {_SUPPORTED}")


@contextmanager
def open_events(source: Path | BinaryIO, format: str | None = None) -> Iterator[EventFile]:
    """Raises `UnreadableFile`, naming the source, on entry or not at all. A stream is left open."""
    check_format(format)
    with ExitStack() as stack:
        try:
            raw = RawFile(
                stack.enter_context(_open(source)) if isinstance(source, Path) else source
            )
            content = Content(raw.chunks(), format_given=format is not None)
            chosen = _choose(content, format)
            outcomes = chosen.read(content)
        except UnreadableFile as error:
            name = source if isinstance(source, Path) else "standard input"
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
    for each in _REGISTRY:
        if each.magic and content.head.startswith(each.magic):
            if name not in (None, each.name):
                raise UnreadableFile(f"its format is {each.name}, not {name}")
            return each
    return _text_format(content) if name is None else _REGISTRY[FORMATS.index(name)]


def _text_format(content: Content) -> Format:
    for fields in content.sample_objects():
        for each in _REGISTRY:
            if each.recognises_object and each.recognises_object(fields):
                return each
    for each in _REGISTRY:
        if each.recognises_text and each.recognises_text(content):
            return each
    # Reading it as events says what is wrong with each line, or finds that there are none.
    if all(line.startswith("{") for line in content.sample_lines()) and not any(
        content.sample_objects()
    ):
        return jsonl.FORMAT
    raise UnreadableFile(f"{describe_text(content)}. {_SUPPORTED}")
