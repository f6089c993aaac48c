"""An array indexed by reader or author number, which grows as numbers are given out."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Column:
    def __init__(self, dtype: DTypeLike, default: int) -> None:
        self._default = default
        self._values: NDArray[Any] = np.full(1_024, default, dtype)

    def covering(self, size: int) -> NDArray[Any]:
        """The values, at least `size` of them. Write to them before asking again."""
        if size > len(self._values):
            grown = np.full(size + size // 2, self._default, self._values.dtype)
            grown[: len(self._values)] = self._values
            self._values = grown
        return self._values
