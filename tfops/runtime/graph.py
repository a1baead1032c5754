"""Evaluates a policy's nodes, in blocks of rows that stay in the processor's cache."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfops.runtime import operations
from tfops.workers import cores, threads

# A block's widest value has about this many numbers: 1 MB in float32.
_VALUES_IN_A_BLOCK = 1 << 18
# With fewer rows than the first, a matrix product is spent reading its kernel.
_LEAST_ROWS, _MOST_ROWS = 256, 8192
# Starting threads takes about as long as one block does.
_BLOCKS_FOR_THREADS = 16


class Graph:
    """The nodes of a description. They hold views of `parameters`, and so follow its changes.

    With `by_row`, a row's result is the same to the last bit in any batch.
    """

    def __init__(
        self, nodes: Sequence[operations.Node], parameters: np.ndarray, by_row: bool = False
    ) -> None:
        self._nodes = nodes
        self._operations = [
            None if node["op"] == "input" else operations.build(node, parameters, by_row)
            for node in nodes
        ]
        varies = operations.depends_on_inputs(nodes)
        sizes = [math.prod(node["shape"]) for node, v in zip(nodes, varies, strict=True) if v]
        self._block = min(max(_VALUES_IN_A_BLOCK // max([1, *sizes]), _LEAST_ROWS), _MOST_ROWS)
        self._shared = [at for at, each in enumerate(varies) if not each]
        self._own = [at for at, each in enumerate(varies) if each]

    def evaluate(
        self, arrays: Mapping[str, np.ndarray], rows: int, wanted: Sequence[operations.Node]
    ) -> list[np.ndarray]:
        """The value of each wanted `{"node": index, "shape": shape}`, as [rows, *shape]."""
        results = [np.empty((rows, *w["shape"]), self._nodes[w["node"]]["dtype"]) for w in wanted]
        arrays = {
            node["name"]: arrays[node["name"]].reshape(rows, *node["shape"])
            for node in self._nodes
            if node["op"] == "input"
        }
        shared = self._run(self._shared, {}, arrays, slice(None))

        def fill(start: int) -> None:
            part = slice(start, start + self._block)
            values = self._run(self._own, shared.copy(), arrays, part)
            for result, each in zip(results, wanted, strict=True):
                value = values[each["node"]]
                result[part] = value.reshape(len(value), *each["shape"])

        starts = range(0, rows, self._block)
        if len(starts) < _BLOCKS_FOR_THREADS or cores.usable_cores() == 1:
            for start in starts:
                fill(start)
        else:
            fill(0)  # Tables are laid out on first use.
            with products_on_one_thread() as count:
                list(threads.in_order(fill, starts[1:], min(count, cores.usable_cores())))
        return results

    def _run(
        self,
        which: Sequence[int],
        values: dict[int, np.ndarray],
        arrays: Mapping[str, np.ndarray],
        part: slice,
    ) -> dict[int, np.ndarray]:
        with np.errstate(all="ignore"):
            for at in which:
                node, operation = self._nodes[at], self._operations[at]
                if operation is None:
                    values[at] = arrays[node["name"]][part]
                    continue
                value = operation(*[values[i] for i in node["inputs"]])
                value = value.reshape(len(value), *node["shape"])
                values[at] = value.astype(node["dtype"], copy=False)
        return values


@contextlib.contextmanager
def products_on_one_thread() -> Iterator[int]:
    """Takes over the threads that NumPy's matrix products may use, and yields their number."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # With NumPy alone, the products keep their threads.
        yield 1
        return
    blas = ThreadpoolController().select(user_api="blas")
    count = min((each.num_threads for each in blas.lib_controllers), default=1)
    # The limit is the whole process's. A call that finds it lowered must not restore it later.
    with blas.limit(limits=1 if count > 1 else None):
        yield count
