"""Captures of Bluesky's Jetstream, in either of its versions."""

from collections.abc import Iterable

from connectors.bluesky.mapping import Mapper
from connectors.bluesky.messages import Notice, decode, is_message
from connectors.files.content import Content
from connectors.files.format import Format
from connectors.read_summary import Outcomes
from schemas.events import Event


def _read(content: Content) -> Outcomes:
    mapper = Mapper(content.record_index, content.options.selection)

    def parse(record: bytes) -> Iterable[Event]:
        if isinstance(message := decode(record), Notice):
            content.summary.skip("notices")
            return []
        return mapper.events(message, content.summary)

    return content.outcomes(parse)


FORMAT = Format("jetstream", _read, recognises_object=is_message)
