"""Streams events out of files, plain or gzipped, telling the format from the content."""

from connectors.files.format import Rejected, UnreadableFile
from connectors.files.reader import FORMATS, EventFile, check_format, open_events

__all__ = ["FORMATS", "EventFile", "Rejected", "UnreadableFile", "check_format", "open_events"]
