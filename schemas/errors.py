"""The root of every error that is meant for a user's eyes."""


class FeedloomError(Exception):
    """Its message names the cause, and is shown without a traceback."""


def refuse_later_format(what: object, found: int, newest_known: int) -> None:
    """Call before anything stored is read: a later release's bytes may mean something else."""
    if found > newest_known:
        raise FeedloomError(
            f"{what} has format {found}, but this release reads up to {newest_known}:"
            " upgrade Feedloom"
        )
