"""Plays a run's first episodes while this process imports TensorFlow."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent import futures

from tfops import training, workers
from tfops.agents.ppo_play import Play
from tfops.envs import collector
from tfops.workers.cores import usable_cores


@contextlib.contextmanager
def beside_import(
    play: Play, limits: training.Stopping, meet: Callable[[workers.Pool], collector.Collector]
) -> Iterator[None]:
    """Opens `play` while the block imports TensorFlow, or else before the block.

    Importing holds the interpreter's lock, so the episodes need another process. If the run has
    no workers, one is started for the purpose, provided that the environment is given by name
    and is played in several copies anyway. Who plays an episode never changes its result.
    """
    settings, players = play.settings, play.players
    has_workers = settings.num_workers or settings.scheduler
    may_start_one = isinstance(settings.environment_fn, str) and settings.width > 1
    is_worth_it = "tensorflow" not in sys.modules and usable_cores() > 1
    if not (is_worth_it and (has_workers or may_start_one)) or settings.ops:
        play.open(limits)
        yield
        return

    def open_play() -> None:
        play.players = meet(pool) if pool else players
        play.open(limits)
        play.players = players

    # The pool closes before the thread is awaited, so that an interrupt ends the episodes.
    with _deferred_warnings(), contextlib.ExitStack() as stack:
        stack.callback((thread := futures.ThreadPoolExecutor(1)).shutdown, wait=False)
        pool = None
        if not has_workers:
            pool = collector.open_pool(
                settings.environment_fn, num_workers=1, timeout=settings.timeout
            )
            stack.enter_context(pool)
        opening = thread.submit(open_play)
        yield
        opening.result()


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
