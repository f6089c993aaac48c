"""A cached property for values that take a request to find."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Python 3.11's `cached_property` has one lock for all instances, so reads would queue."""

    def __init__(self, find: Callable[[Any], T]) -> None:
        self._find = find

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = vars(instance)[self._find.__name__] = self._find(instance)
        return value
