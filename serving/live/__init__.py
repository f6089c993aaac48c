"""Streams: following the log, waking the readers that it concerns, and what they are sent."""
