"""Has other processes play a run's first episodes while this one imports TensorFlow."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent import futures

from tfops.envs import collector


def during(play: Callable[[], None], start_tensorflow: Callable[[], None]) -> None:
    """Calls both at once. `play` should wait for workers, as importing holds Python's lock."""
    thread = futures.ThreadPoolExecutor(1)
    try:
        with _deferred_warnings():
            playing = thread.submit(play)
            start_tensorflow()
            playing.result()
    finally:
        # After an interrupt the thread is not awaited, and closing the pool ends its episodes.
        thread.shutdown(wait=False)


@contextlib.contextmanager
def _deferred_warnings() -> Iterator[None]:
    """A command silences standard error during the import, which would hide these."""
    logger = logging.getLogger(collector.__name__)
    held = list[logging.LogRecord]()

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    logger.addFilter(hold)
    try:
        yield
    finally:
        logger.removeFilter(hold)
        for record in held:
            logger.handle(record)
