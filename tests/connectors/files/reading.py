"""Reads bytes as `ingest` would, keeping events and rejects apart."""

from io import BytesIO
from typing import NamedTuple

import pytest

from connectors.files import Rejected, UnreadableFile, open_events


class Read(NamedTuple):
    format: str
    events: list
    rejects: dict  # Reasons by line.


def read(source, format=None):
    events, rejects = [], {}
    with open_events(BytesIO(source) if isinstance(source, bytes) else source, format) as file:
        for line, outcome in file:
            if isinstance(outcome, Rejected):
                rejects[line] = outcome.reason
            else:
                events.append(outcome)
    return Read(file.format, events, rejects)


def refusal(source, format=None):
    with pytest.raises(UnreadableFile) as caught:
        read(source, format)
    return str(caught.value)
