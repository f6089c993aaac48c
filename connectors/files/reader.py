"""Opens a file and hands it to the format that recognises it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from connectors.files import bluesky_feeds, jetstream, jsonl, sources
from connectors.files.avro import records as avro
from connectors.files.content import Content
from connectors.files.errors import UnknownFormat, UnreadableFile
from connectors.files.format import Format
from connectors.files.mapping.fields import narrowing
from connectors.files.mastodon import addresses, outbox, statuses
from connectors.files.options import Options
from connectors.files.sources import Source
from connectors.files.streams.archives import ARCHIVE_ERRORS
from connectors.files.streams.chunks import RawFile
from connectors.files.tables import delimited, edges, objects, parquet
from connectors.files.twitter import archive, graphql, v1, v2
from connectors.files.unsupported import binary_kind, describe_text
from connectors.read_summary import Outcomes, ReadSummary
from schemas.events import PostEdited, PostPublished
from schemas.validation import did_you_mean

# In the order in which they are tried.
_REGISTRY = (
    jsonl.FORMAT,
    avro.FORMAT,
    parquet.FORMAT,
    v1.FORMAT,
    v2.FORMAT,
    archive.FORMAT,
    statuses.FORMAT,
    outbox.FORMAT,
    addresses.FORMAT,
    jetstream.FORMAT,
    bluesky_feeds.FORMAT,
    graphql.FORMAT,
    edges.FORMAT,
    *delimited.FORMATS,
    objects.FORMAT,
)
FORMATS = tuple(dict.fromkeys(candidate.name for candidate in _REGISTRY))
_SUPPORTED = f"Supported: {', '.join(FORMATS)}, and .xlsx workbooks"
# What makes JSON a script, as in Twitter's archives before 2019. Later ones name their part in it.
_ASSIGNMENT = re.compile(
    rb"\A\W{,9}(?!window\.YTD)(?:(?:var|let|const) )?[a-zA-Z][\w.$]{,99}\s*=\s*(?=\[\s*[{\]]|\{)"
)


@dataclass
class EventFile:
    """Iterates, once, over `(line number, event or rejection)`."""

    format: str
    _raw: RawFile
    summary: ReadSummary
    _outcomes: Outcomes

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
def open_events(
    source: Source | Path | IO[bytes], options: Options | None = None
) -> Iterator[EventFile]:
    """Raises `UnreadableFile`, naming the source, on entry or not at all. A stream is left open."""
    options = options or Options()
    check_format(options.format)
    if not isinstance(source, Source):
        source = sources.of_path(source) if isinstance(source, Path) else sources.of_stream(source)
    if source.is_sheet:
        options = replace(options, format="copy", encoding="utf-8")
    with ExitStack() as stack:
        try:
            raw = RawFile(_open(source, stack))
            content = Content(raw.chunks(), source, options, stack)
            chosen = _choose(content, options.format)
            outcomes = chosen.read(content)
        except UnreadableFile as error:
            raise type(error)(f"cannot read {source.name}: {error}") from None
        if options.audience == "followers":
            outcomes = _for_followers(outcomes)
        yield EventFile("xlsx" if source.is_sheet else chosen.name, raw, content.summary, outcomes)


def _for_followers(outcomes: Outcomes) -> Outcomes:
    for number, outcome in outcomes:
        if isinstance(outcome, PostPublished | PostEdited) and outcome.audience is not None:
            narrowed = replace(outcome, audience="followers")
            yield from ((number, event) for event in (narrowed, *narrowing(narrowed)))
        else:
            yield number, outcome


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    try:
        return stack.enter_context(source.open())
    except OSError as error:
        raise UnreadableFile(str(error.strerror or error).lower()) from None
    except ARCHIVE_ERRORS as error:
        cause = "it is encrypted" if "encrypted" in str(error) else str(error)[:200]
        raise UnreadableFile(f"{cause}; unpack the archive first") from None


def _choose(content: Content, name: str | None) -> Format:
    if kind := binary_kind(content):
        raise UnknownFormat(f"it is {kind}. {_SUPPORTED}")
    for candidate in _REGISTRY:
        if candidate.magic and content.head.startswith(candidate.magic):
            if name not in (None, candidate.name):
                raise UnreadableFile(f"its format is {candidate.name}, not {name}")
            return candidate
    if re.match(rb"Grailbird\.|(?:var|let|const) |window\.", content.opening):
        content.skip_to_array(_ASSIGNMENT)
    if name is not None:
        named = [candidate for candidate in _REGISTRY if candidate.name == name]
        return (len(named) > 1 and _recognised(content, named)) or named[0]
    # One faulty tweet must not make the others rows of a table.
    if found := _recognised(content, _REGISTRY[:-1]) or _recognised(content, [objects.FORMAT]):
        return found
    # Reading it as events says what is wrong with each line, or finds that there are none.
    looks_like_json = all(line.startswith("{") for line in content.sample_lines())
    is_script = content.source.name.endswith(".js") and any(content.sample_lines())
    if looks_like_json and not (is_script or any(content.sample_objects())):
        return jsonl.FORMAT
    raise UnknownFormat(f"{describe_text(content)}. {_SUPPORTED}")


def _recognised(content: Content, formats: Sequence[Format]) -> Format | None:
    for candidate in formats:
        if candidate.recognises_text and candidate.recognises_text(content):
            return candidate
    for fields in content.sample_objects():
        for candidate in formats:
            if candidate.recognises_object and candidate.recognises_object(fields):
                return candidate
    return None
