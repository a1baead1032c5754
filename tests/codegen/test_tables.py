"""The encoder in C and ONNX: exact buckets in each type, and the same sums when it is folded."""

import numpy as np
import pytest

from tests.codegen import building
from tests.codegen.building import FORMS, Graph
from tfops.codegen.c import source
from tfops.encodings import Piecewise, Quantile, Raw, Stored, Table, calendar, table, transform

RANDOM = np.random.default_rng(0)
# Edges, and values that a narrower type could not tell from them. Each reaches one more edge.
BUCKETS = {
    "int64": ([-(2**63) + 1, 2**53 + 1, 2**63 - 1], [-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
    "uint64": ([1, 2**63, 2**64 - 1], [0, 2**63 - 1, 2**64 - 2, 2**64 - 1]),
    "int32": ([-0.5, 2**24 + 1, 2**31 - 1], [-1, 2**24, 2**24 + 1, 2**31 - 1]),
    "uint8": ([1, 2.5, 255], [0, 2, 254, 255]),
    "float64": ([5e-324, 1 + 2**-52, np.inf], [-0.0, 1, 1e308, np.inf]),
    "float32": ([1e-45, 0.7, 3e38], [0, 0.7, 0.70000005, np.inf]),  # In float32, 0.7 is less.
    "float16": ([0.1, 2049, 65504], [0.1, 2048, 2050, 65504]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_value_is_compared_with_the_edges_in_its_own_type(form, tmp_path):
    graph = Graph()
    for dtype, (edges, values) in BUCKETS.items():
        edges = np.array(edges, dtype if dtype.endswith("int64") else "f8")
        ranks = Quantile(edges, with_sqrt=False, with_z_score=False)
        graph.output(graph.encode((graph.input(np.array(values, dtype)), ranks)), dtype)
    found = building.runner(form, building.traced(graph.policy()), tmp_path)(graph.rows).outputs
    reached = {dtype: np.rint(columns[:, 0] * 3).tolist() for dtype, columns in found.items()}
    assert reached == {dtype: [0, 1, 2, 3] for dtype in BUCKETS}


def around(edges, dtype):
    """120 values on and beside the edges, with the type's extremes."""
    on = edges.astype(dtype)
    if on.dtype.kind == "f":
        odd = [np.nan, np.inf, -np.inf, 0, -1, np.finfo(dtype).max]
        beside = [np.nextafter(on, np.inf), np.nextafter(on, -np.inf), on[1:] / 2 + on[:-1] / 2]
    else:
        odd, beside = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0], [on - 1, on + 1, on + 77]
    return RANDOM.permutation(np.resize(np.concatenate([np.array(odd, dtype), on, *beside]), 120))


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_runtimes_columns(form, tmp_path):
    graph, usual = Graph(), np.array([0, 0, 0.3, 2, 2, 5, 40.5])
    dates = np.array([1.6e9, 1.65e9, 1.7e9])
    open_ended = Table(["a", "b"], np.float32([[0, 5], [1, 6]]), usual[3:4], np.eye(2))
    cases = [
        (usual, Quantile(usual, ties="mid", with_missing=True)),
        (usual, Quantile(usual, preprocessing="log1p")),
        (usual, Quantile(usual, preprocessing="square")),
        (usual, Piecewise(usual, with_missing=True)),
        (usual, transform.Transform(usual, "centred")),
        (usual, Stored([open_ended])),
        (usual, Raw()),
        (dates, calendar.Calendar(dates, ["year", "week", "day"])),
    ]
    for dtype in ("float32", "float64", "int64"):
        graph.output(graph.encode(*((graph.input(around(e, dtype)), each) for e, each in cases)))
    for huge in (2**62 + np.arange(0, 90, 10), np.uint64(2**63) + np.arange(0, 90, 10, np.uint64)):
        x = graph.input(around(huge, huge.dtype))
        steps = Table(["part"], np.zeros((10, 1), "f4"), huge, np.r_[0, [0.1] * 8, 0][:, None])
        graph.output(graph.encode((x, Quantile(huge)), (x, Stored([steps]))))
    building.assert_as_numpy(graph, form, tmp_path, rtol=1e-5)


def learned_rows(graph, x, knots, activation=None):
    """As LearnedBins does it: a position among the knots, then a line between two of 8 rows."""
    positions = table.through(["position"], knots, np.arange(len(knots)), missing=np.float32([9]))
    position, rows = (
        graph.encode((x, Stored([positions]))),
        graph.constant(RANDOM.normal(size=(11, 8)).astype("f4")),
    )
    whole = graph.node("convert", [position], [], "int32")
    following = graph.node("Add", [whole, graph.constant(np.array(1, "int32"))], [], "int32")
    below, above = (
        graph.node("lookup", [rows, i], [8], "f4", settings={"name": ""})
        for i in (whole, following)
    )
    part = graph.node("Sub", [position, graph.node("convert", [whole], [], "f4")], [1], "f4")
    rise = graph.node("Mul", [part, graph.node("Sub", [above, below], [8], "f4")], [8], "f4")
    line = graph.node("Add", [below, rise], [8], "f4")
    return graph.node(activation, [line], [8], "f4") if activation else line


@pytest.mark.parametrize("form", ["gcc", "g++, optimized"])
def test_the_folded_and_the_small_form_give_the_same_sums(form, tmp_path):
    graph, edges = Graph(), np.array([-3.0, 0, 1, 2, 5, 11, 20, 90, 400])
    ranks = Quantile(edges, with_z_score=False, with_missing=True)
    parts = [
        learned_rows(graph, graph.input(around(edges, "f4")), edges),
        learned_rows(graph, graph.input(around(edges, "int64")), edges),
        learned_rows(graph, graph.input(around(edges, "f4")), edges, "Tanh"),  # This is no line.
        graph.encode((graph.input(around(edges, "f8")), Piecewise(edges))),
        graph.encode((graph.input(around(edges, "f4")), ranks)),
    ]
    joined = graph.node("concat", parts, [36], "f4", settings={"axis": 0})
    graph.output(graph.dense(joined, RANDOM.normal(size=(36, 150)) / 6))
    for option in ("-DTFOPS_SMALL=0", "-DTFOPS_SMALL=1"):
        building.assert_as_numpy(graph, form, tmp_path, option, atol=5e-6)
    folded = (
        (tmp_path / "c/model.c")
        .read_text()
        .partition(source.SMALL_FORM)[2]
        .partition("#else /*")[2]
    )
    # Three lines take two rows each and the ranks one. The tanh and the flag stay with the kernel.
    assert ", 7, c" in folded
    assert ", 9, 150);" in folded
