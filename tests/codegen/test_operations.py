"""Every operation of the runtime in C and ONNX, against NumPy's own functions."""

import inspect
import itertools

import numpy as np
import pytest

from tests.codegen import building
from tests.codegen.building import FORMS, Graph
from tfops.codegen.values import Unsupported
from tfops.runtime import operations
from tfops.runtime.elementwise import ELEMENTWISE

RANDOM = np.random.default_rng(0)
FLOATS = [0, 1e-9, -0.5, 0.5, 1.5, -2.5, 7, 40.25, -30, np.inf, -np.inf, np.nan]
ROWS = len(FLOATS) ** 2
ON_INTEGERS = {
    *("Abs", "Add", "ClipByValue", "Equal", "FloorDiv", "FloorMod", "Greater", "LessEqual"),
    *(
        "Maximum",
        "Minimum",
        "Mul",
        "Neg",
        "NotEqual",
        "Pow",
        "Relu",
        "SelectV2",
        "Sign",
        "Square",
        "Sub",
    ),
}
TO_BOOL = ("Equal", "Greater", "Is", "Less", "Logical", "NotEqual")
NUMBERS = ("bool", "uint8", "int16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8")


def values_of(dtype):
    if np.dtype(dtype).kind in "fb":
        return np.array(FLOATS).astype(dtype)
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    return np.r_[ends, np.array([0, 1, -1, 2, -3, 7, -8, 100]).astype(dtype)]


def elementwise():
    graph = Graph()
    for dtype in ("f4", "f8", "int8", "int32", "int64", "uint64"):
        pairs = np.array([*itertools.product(values_of(dtype), repeat=2)])
        x, y, truth = (graph.input(each) for each in (*pairs.T, RANDOM.random(ROWS) < 0.5))
        small = graph.input(np.resize(np.arange(7), ROWS).astype(dtype))
        for op, function in ELEMENTWISE.items():
            if dtype[0] != "f" and (op not in ON_INTEGERS or op == "Pow"):
                continue
            if dtype == "uint64" and op.startswith("Floor"):
                continue
            is_python = inspect.isfunction(function) and op != "LeakyRelu"
            count = function.__code__.co_argcount if is_python else getattr(function, "nin", 1)
            operands = {
                "AddN": [x, y, x],
                "ClipByValue": [x, small, y],
                "Elu": [x],
                "FloorDiv": [small if dtype[0] == "f" else x, y],
                "SelectV2": [truth, x, y],
            }.get(op, [x, y][:count])
            if (op, dtype[0]) == ("FloorDiv", "f"):
                operands[1] = graph.constant(np.array(-1.5, dtype))
            settings = {"alpha": 0.2} if op == "LeakyRelu" else {}
            result = "bool" if op.startswith(TO_BOOL) else dtype
            graph.output(graph.node(op, operands, [], result, settings=settings), f"{op}_{dtype}")
    return graph


def casts():
    graph = Graph()
    for given, wanted in itertools.permutations(NUMBERS, 2):
        rows = values_of(given)
        if given[0] == "f" and wanted[0] in "iu":  # Other numbers have no defined result.
            rows = np.abs(np.nan_to_num(rows, posinf=3, neginf=4))
        elif given[0] == "f":
            rows = np.r_[rows[6:], np.array([2049, 2051, 65519, 1e-7, 3.1e-5, -0.1001], given)]
        graph.output(graph.node("convert", [graph.input(rows)], [], wanted), f"{given}_to_{wanted}")
    return graph


def others():
    graph = Graph()

    def add(op, operands, shape, dtype, **settings):
        graph.output(
            graph.node(op, operands, shape, dtype, settings=settings), f"{op}{len(graph.nodes)}"
        )
        return len(graph.nodes) - 1

    def normal(*shape):
        return RANDOM.normal(size=shape).astype("f4")

    for dtype in ("f4", "f8", "int32", "int64", "uint8"):
        x = graph.input((RANDOM.random((9, 2, 3, 4)) * 3).astype(dtype))
        for op, (axes, shape) in itertools.product(
            operations.REDUCTIONS, [([1], [2, 4]), ([0, 2], [3])]
        ):
            result = "bool" if op in ("All", "Any") else dtype
            graph.output(graph.node(op, [x], shape, result, axes=axes), f"{op}{len(axes)}_{dtype}")
        graph.output(graph.node("argmax", [x], [2, 4], "int32", axis=1, first=-1))
        add("argmin", [x], [3, 4], "int64", axis=0)
    x, fixed = graph.input(normal(9, 2, 3, 4)), graph.constant(normal(2, 3, 4))
    for op in ("softmax", "log_softmax"):
        add(op, [x], [2, 3, 4], "f4")
    add("standardize", [x], [2, 3, 4], "f4", axes=[1, 2], epsilon=1e-3)
    add("concat", [x, fixed, x], [2, 9, 4], "f4", axis=1)
    add("stack", [fixed, x], [2, 3, 2, 4], "f4", axis=2)
    add("take", [x], [5], "f4", positions=np.array([23, 0, 0, 7, 2]))
    add("bucketize", [x], [2, 3, 4], "int32", boundaries=np.float32([-1, 0, 0, 0.5]))
    for operands in ([x, x], [x, fixed], [fixed, x]):
        add("matmul", operands, [2, 3, 3], "f4", transpose_x=False, transpose_y=True)
    add("matmul", [x, x], [2, 4, 4], "f4", transpose_x=True, transpose_y=False)
    graph.output(fixed)
    indices = graph.input(RANDOM.integers(4, size=(9, 2, 3)))
    weights = graph.input(normal(9, 2, 3))
    add("lookup", [graph.constant(normal(4, 2)), indices], [2, 3, 2], "f4", name="table")
    add("one_hot", [indices], [2, 3, 3], "f4", depth=3, on=np.float32(2), off=np.array(-1, "f4"))
    add("bincount", [indices], [2, 3], "int64", depth=3, binary=True, name=None)
    add("bincount", [indices, weights], [2, 3], "f4", depth=3, binary=False, name=None)
    names = np.array(["one", "größe", "?"], object)
    add("find", [indices], [2, 3], object, keys=np.array([1, 3]), values=names)
    words = graph.input(RANDOM.choice(np.array(["", "one", "on", "größe", "ones"], object), (9, 3)))
    add("find", [words], [3], "int32", keys=names[:2], values=np.int32([5, -6, 7]))
    add("Equal", [words, graph.constant(np.array("", object))], [3], "bool")
    return graph


def dense_layers():
    """Widths that take each path through the kernel, for one vector and for five."""
    graph = Graph()
    for outer, depth, units in [((), 3, 1), ((), 37, 119), ((), 16, 16), ((5,), 7, 35)]:
        x = graph.input(RANDOM.normal(size=(43, *outer, depth)).astype("f4"))
        graph.output(graph.dense(x, RANDOM.normal(size=(depth, units)) / depth, "Tanh"))
    return graph


@pytest.mark.parametrize("make", [elementwise, casts, others, dense_layers])
@pytest.mark.parametrize("form", FORMS)
def test_gives_numpys_values(make, form, tmp_path):
    with np.errstate(all="ignore"):
        building.assert_as_numpy(make(), form, tmp_path)


@pytest.mark.parametrize("option", ["-mavx2", "-U__SSE2__"])
def test_dense_layers_with_other_widths_of_vector(option, tmp_path):
    if option == "-mavx2" and not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip("it needs AVX2")
    building.assert_as_numpy(dense_layers(), "gcc", tmp_path, option)


def test_the_cases_hold_every_operation():
    tried = {node["op"] for make in (elementwise, casts, others) for node in make().nodes}
    assert {*ELEMENTWISE, *operations.REDUCTIONS, *operations.OTHERS} - tried == {"hash", "spell"}


@pytest.mark.parametrize("form", ["gcc", "ONNX"])
def test_an_index_outside_its_table_gives_nan(form, tmp_path):
    graph = Graph()
    operands = [graph.constant(np.float32([5, 6])), graph.input(np.array([1, 2, -1, 2**32]))]
    graph.output(graph.node("lookup", operands, [], "f4", settings={"name": "table"}))
    found = building.runner(form, building.traced(graph.policy()), tmp_path)(graph.rows)
    np.testing.assert_array_equal(found.outputs["y0"][:, 0], [6, np.nan, np.nan, np.nan])


def test_hashing_is_refused_with_the_reason():
    graph = Graph()
    words = graph.input(np.array(["a"], object))
    graph.output(graph.node("hash", [words], [], "int64", settings={"buckets": 3}))
    with pytest.raises(Unsupported, match="Keras' Hashing"):
        building.traced(graph.policy())
