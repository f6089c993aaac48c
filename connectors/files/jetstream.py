"""Captures of Bluesky's Jetstream, in either of its versions."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from connectors.bluesky.mapping import Mapper
from connectors.bluesky.memory import Memory
from connectors.bluesky.messages import Notice, decode, is_message
from connectors.files.content import Content
from connectors.files.format import Format, Outcomes
from schemas.events import Event


def _read(content: Content) -> Outcomes:
    if content.options.memory is not None:
        memory = content.options.memory()
    else:
        memory = Memory(Path(content.stack.enter_context(TemporaryDirectory()), "memory.sqlite"))
    mapper = Mapper(content.stack.enter_context(closing(memory)), content.options.selection)

    def parse(record: bytes) -> list[Event]:
        if isinstance(message := decode(record), Notice):
            content.tally.skip("notices")
            return []
        return content.tally.row(mapper.events(message))

    return content.outcomes(parse)


FORMAT = Format("jetstream", _read, recognises_object=is_message)
