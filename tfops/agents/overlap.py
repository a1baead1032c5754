"""Hides a run's slow imports behind other work."""

import contextlib
import importlib
import logging
from collections.abc import Callable, Iterator
from concurrent import futures

from tfops.envs import collector
from tfops.workers import Pool


def during(play: Callable[[], None], pool: Pool, start_tensorflow: Callable[[], None]) -> None:
    """Calls both at once. `play` should wait for `pool`, as importing holds Python's lock."""
    with _deferred_warnings(), futures.ThreadPoolExecutor(1) as thread:
        playing = thread.submit(play)
        try:
            start_tensorflow()
            futures.wait([playing])
        except BaseException:
            pool.close()  # This ends the episodes, so that an interrupt need not wait for them.
            raise
    playing.result()


@contextlib.contextmanager
def importing_plots() -> Iterator[None]:
    """Imports Matplotlib while the block waits for XLA, which lets go of Python's lock."""
    with futures.ThreadPoolExecutor(1) as thread:
        thread.submit(importlib.import_module, "matplotlib.figure")
        yield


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
