"""The outside world: logs, stores, sockets and files."""
