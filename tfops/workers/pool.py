"""What every pool offers."""

import abc
import dataclasses
import math
import os
import traceback
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from tfops.arguments import require_positive

_OUR_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a call on a worker returned, or why it did not.

    >>> from tfops import workers
    >>> with workers.InProcessPool(dict) as pool:
    ...     pool.map("pop", [("a", 1), ("a",)])
    [Outcome(value=1, error=None), Outcome(value=None, error="KeyError: 'a'")]

    Args:
        value: The call's result.
        error: None if the call succeeded, and otherwise the cause in one line.
    """

    value: Any = None
    error: str | None = None


# The arguments of each call.
Calls = Iterable[Sequence[object]]
Outcomes = Generator[Outcome, None, None]


class Pool(abc.ABC):
    """Workers made by one factory. Use it in a `with` block, or call `close`.

    >>> from tfops import workers
    >>> with workers.open_pool(lambda: "a-b", num_workers=0) as pool:
    ...     isinstance(pool, Pool), pool.map("split", [("-",)])[0].value
    (True, ['a', 'b'])
    """

    size = 1  # How many calls can run at once, at present.

    @abc.abstractmethod
    def map(self, method: str, arguments: Calls) -> list[Outcome]:
        """Calls `worker.method(*args)` for each tuple, on whichever worker is free.

        Outcomes are in the order of `arguments`. A call that raises, hangs or loses its
        worker fails alone, and a lost worker is replaced by a new one.
        """

    def imap(self, method: str, arguments: Calls) -> Outcomes:
        """Like `map`, but yields each outcome in its turn, so that results do not pile up.

        Workers run at most two calls each ahead of the reader. Closing the generator drops those.
        """
        for args in arguments:
            yield from self.map(method, [args])

    @abc.abstractmethod
    def close(self) -> None:
        """Ends the workers and the processes that they started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def describe(error: BaseException) -> str:
    """An error in one line, with the last place on its way that is not in tfops."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OUR_FOLDER)]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{where}"


def checked_timeout(timeout: float | None) -> float | None:
    """Seconds, or None for no limit."""
    if timeout is None or timeout == math.inf:
        return None
    require_positive("timeout", timeout)
    return timeout
