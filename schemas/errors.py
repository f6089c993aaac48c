"""The root of every error that is meant for a user's eyes."""


class FeedloomError(Exception):
    """Its message names the cause, and is shown without a traceback."""
