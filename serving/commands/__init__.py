"""The write path. A command is decided on a `World`, and committed with its events' outbox rows."""
