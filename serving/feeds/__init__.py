"""Feeds: timelines that a document defines, on the sources of the others and of search."""
