"""What every pool offers."""

import abc
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a call returned, or in `error` why it did not."""

    value: Any = None
    error: str | None = None


class Pool(abc.ABC):
    """Workers made by one factory. Use it in a `with` block, or call `close`."""

    @abc.abstractmethod
    def map(self, method: str, arguments: Iterable[Sequence[Any]]) -> list[Outcome]:
        """Calls `worker.method(*args)` for each tuple, on whichever worker is free.

        Outcomes are in the order of `arguments`. A call that raises, hangs or loses its
        worker fails alone, and a lost worker is replaced by a new one.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Ends the workers and the processes that they started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def checked_timeout(timeout: float | None) -> float | None:
    """Seconds, or None for no limit."""
    if timeout is None or timeout == math.inf:
        return None
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ValueError(f"`timeout` must be a positive number of seconds. Received {timeout!r}.")
    return timeout
