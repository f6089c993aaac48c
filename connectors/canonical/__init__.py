"""The canonical store: what commands have settled, and the outbox that takes it to the log."""
