"""Background work that no error may end, as a server would go on with a view that never moves."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)


def repeat(do: Callable[[], None], pause_seconds: float, until: threading.Event) -> None:
    def keep_doing() -> None:
        last_error = None
        while not until.wait(pause_seconds):
            try:
                do()
                last_error = None
            except Exception as error:
                if repr(error) != last_error and not until.is_set():
                    logger.exception("%s failed, and is tried again", do.__qualname__)
                last_error = repr(error)

    threading.Thread(target=keep_doing, name=do.__qualname__, daemon=True).start()
