"""Bluesky's Jetstream: its messages as events, and its live WebSocket."""
