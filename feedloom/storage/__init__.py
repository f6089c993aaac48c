"""Snapshots, restoring, retention and purging."""
