"""Gives a second core work: episodes during TensorFlow's import, and during validation."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent import futures

from tfops import training, workers
from tfops.agents.ppo_play import Play
from tfops.agents.ppo_settings import TIMEOUT
from tfops.envs import collector
from tfops.workers.cores import usable_cores

# Episodes that outlast the import by more than this are too slow to play on the chance of a use.
_QUICK_SECONDS = 3


@contextlib.contextmanager
def opened(
    play: Play,
    limits: training.Stopping,
    meet: Callable[[workers.Pool], collector.Collector],
    start_tensorflow: Callable[[], None],
) -> Iterator[None]:
    """Opens `play` and starts TensorFlow, at the same time where that is possible.

    Importing holds the interpreter's lock, so the episodes need another process. If the run has
    no workers, one is started for the purpose, provided that the environment is given by name
    and is played in several copies anyway. If its episodes are quick, it stays for the block as
    the `helper` of `play`. Who plays an episode never changes its result.
    """
    settings = play.settings
    players = play.players
    has_workers = settings.num_workers or settings.scheduler
    # A worker's limit is on a whole call, so one that was chosen for a step would be too short.
    has_time = settings.timeout is None or settings.timeout >= TIMEOUT
    may_start_one = isinstance(settings.environment_fn, str) and settings.width > 1 and has_time
    is_worth_it = "tensorflow" not in sys.modules and usable_cores() > 1
    if not (is_worth_it and (has_workers or may_start_one)) or settings.ops:
        play.open(limits)
        start_tensorflow()
        yield
        return

    def open_play() -> collector.Collector:
        play.players = used = meet(pool) if pool else players
        play.open(limits)
        play.players = players
        return used

    # After an interrupt the thread is not awaited, and closing the pool ends its episodes.
    with contextlib.ExitStack() as stack:
        thread = futures.ThreadPoolExecutor(1)
        stack.callback(thread.shutdown, wait=False)
        pool = None
        if not has_workers:
            pool = collector.open_pool(
                settings.environment_fn, num_workers=1, timeout=settings.timeout
            )
            stack.enter_context(pool)
        with _deferred_warnings():
            opening = thread.submit(open_play)
            start_tensorflow()
            is_quick = bool(futures.wait([opening], _QUICK_SECONDS).done)
            used = opening.result()
        if pool and is_quick:
            play.helper = used, thread
        elif pool:
            pool.close()
        yield
        thread.shutdown()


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
