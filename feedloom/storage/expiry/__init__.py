"""Expires old posts and engagements, in rounds."""
