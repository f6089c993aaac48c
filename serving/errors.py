"""Why a request was not served. Each kind has its HTTP status."""

from schemas.errors import FeedloomError
from schemas.validation import Problem


class RequestError(FeedloomError):
    status = 400

    def __init__(self, detail: str, **extensions: object) -> None:
        super().__init__(detail)
        # Further members of the problem document.
        self.extensions = extensions


class BadRequest(RequestError):
    status = 400


class Unauthorized(RequestError):
    status = 401


class Forbidden(RequestError):
    status = 403


class NotFound(RequestError):
    status = 404


class TooSlow(RequestError):
    status = 408


class Busy(RequestError):
    status = 409


class Taken(RequestError):
    status = 409


class TooLarge(RequestError):
    status = 413


class UnsupportedMediaType(RequestError):
    status = 415


class Unprocessable(RequestError):
    status = 422


class TooManyRequests(RequestError):
    """Give it `retry_after_seconds`."""

    status = 429


class NotConfigured(RequestError):
    status = 501


class Unavailable(RequestError):
    status = 503


class Behind(Unavailable):
    """A projection does not have the write that the read must see. It soon may."""


class ProvesCostly(Exception):
    """What the read has found makes it costly, so it must be queued and charged again as that."""


def refusal(problems: list[Problem], outcome: str) -> Unprocessable:
    errors = [{"field": field, "detail": detail} for field, detail in problems]
    return Unprocessable("; ".join([outcome, *map(str, problems)]), errors=errors)


def is_client_error(error: Exception) -> bool:
    return isinstance(error, RequestError) and error.status < 500
