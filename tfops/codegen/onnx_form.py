"""Writes a program as an ONNX model, in standard operators, for any number of rows."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tfops
from tfops.checks.answers import Answers, Rows, Runner, by_row, row_count
from tfops.codegen import offsets, values
from tfops.codegen.program import Program
from tfops.codegen.values import Operand, Shape, Step, Unsupported, Value
from tfops.runtime.observations import as_bytes

FILE_NAME = "model.onnx"
# The tensor of a policy's scores. It is no output, but a user or a check can make it one.
_LOGITS = "/logits"

# Older than the latest, so that more runtimes open the file.
_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 2}, 8
_MOST_BYTES = 2_000_000_000
# The other element-wise steps have their own names, with a capital.
_RENAMED = {
    "arcsinh": "Asinh",
    "arctan": "Atan",
    "divide": "Div",
    "fmod": "Mod",
    "less_equal": "LessOrEqual",
    "logical_and": "And",
    "logical_not": "Not",
    "logical_or": "Or",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "power": "Pow",
    "rint": "Round",
    "subtract": "Sub",
}
_REDUCTIONS = {"add": "Sum", "maximum": "Max", "minimum": "Min", "multiply": "Prod"}
# ONNX Runtime has these for float32 alone.
_NO_FLOAT64 = ("arcsinh", "arctan", "erf")


def _output_names(program: Program) -> list[str]:
    """The signature's keys. In ONNX an output cannot have an input's name, so it gets `next_`."""
    taken = {field.key for field in program.inputs}
    names = []
    for field in program.outputs:
        name = field.key
        while name in taken:
            name = f"next_{name}"
        taken.add(name)
        names.append(name)
    return names


def write(program: Program, name: str) -> dict[str, bytes]:
    """The content of model.onnx, by its path in an export."""
    graph = _Graph(program)
    wanted = [field.value for field in program.outputs]
    wanted += [] if program.logits is None else [program.logits]
    results = values.rewritten(wanted, offsets.in_place_of_search)
    names = _output_names(program)
    for step in values.in_order(results):
        if step.op != "input":
            graph.tensors[step] = _WRITERS.get(step.op, _elementwise)(graph, step)
    for result, output in zip(results, [*names, _LOGITS], strict=False):
        graph.add("Identity", graph.for_each_row(result, result.shape), output=output)
    inputs = [_declared(field.key, field.value) for field in program.inputs]
    outputs = list(map(_declared, names, results))
    model = helper.make_model(
        helper.make_graph(graph.nodes, name, inputs, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="tfops",
        producer_version=tfops.__version__,
    )
    keys = {field.name: field.key for field in program.inputs}
    properties = {
        "classes": {field.key: field.classes for field in program.outputs if field.classes},
        "state": {keys[part]: first.tolist() for part, first in program.state.items()},
    }
    helper.set_model_props(model, {key: json.dumps(x) for key, x in properties.items() if x})
    return {FILE_NAME: model.SerializeToString()}


def runner(folder: Path, program: Program) -> Runner:
    """Runs an export's model.onnx in ONNX Runtime."""
    import onnxruntime

    model = onnx.load_from_string((folder / FILE_NAME).read_bytes())
    wanted = _output_names(program)
    has_logits = any(_LOGITS in node.output for node in model.graph.node)
    if has_logits:
        model.graph.output.add(name=_LOGITS)
        wanted.append(_LOGITS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(rows: Rows) -> Answers:
        count = row_count(rows)
        feeds = {f.key: _valid(rows[f.name]).reshape(count, *f.value.shape) for f in program.inputs}
        found = [by_row(values, count) for values in session.run(wanted, feeds)]
        outputs = {field.name: x for field, x in zip(program.outputs, found, strict=False)}
        return Answers(outputs, found[-1] if has_logits else None)

    return run


def _valid(array: np.ndarray) -> np.ndarray:
    """ONNX takes only UTF-8. A word that is not is unknown to the model, and stays so."""
    if array.dtype != object:
        return array
    return np.array([word.decode(errors="replace") for word in as_bytes(array).flat], object)


def _declared(name: str, value: Operand) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *value.shape])


def _encoded(words: np.ndarray) -> list[bytes]:
    try:
        return [word.encode() for word in words.flat]
    except UnicodeEncodeError as error:
        raise Unsupported(f"the word {error.object!r} is not UTF-8") from error


# A tensor's name, and its shape behind the axis of rows.
Tensor = tuple[str, Shape]


class _Graph:
    """The operators so far. A step's tensor has an axis for the rows, and a constant has none."""

    def __init__(self, program: Program) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.tensors: dict[Step, Tensor] = {
            field.value.step: (field.key, field.value.shape)
            for field in program.inputs
            if isinstance(field.value, Value)
        }
        self._first_input = program.inputs[0].key
        self._constants: dict[tuple[object, ...], str] = {}
        self._bytes = 0
        self._reshaped: dict[Tensor, str] = {}

    def add(
        self, operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any
    ) -> str:
        """Adds an operator, and returns its output. No key of a signature starts with a slash."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = output or f"/{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        content = tuple(_encoded(array)) if array.dtype == object else array.tobytes()
        key = array.dtype, array.shape, content
        if key not in self._constants:
            self._bytes += array.nbytes
            if self._bytes > _MOST_BYTES:
                raise Unsupported("its tables do not fit in a protocol buffer of 2 GB")
            self._constants[key] = f"/constant{len(self._constants)}"
            self.initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def cast(self, tensor: str | np.ndarray, dtype: np.typing.DTypeLike) -> str:
        return self.add("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def tensor(self, x: Operand, shape: Shape) -> str | np.ndarray:
        """`x` in `shape`, behind the axis of rows unless it is a constant."""
        return x.reshape(shape) if isinstance(x, np.ndarray) else self._shaped(x, shape)

    def _shaped(self, x: Value, shape: Shape) -> str:
        name, present = self.tensors[x.step]
        if present != shape and (name, shape) not in self._reshaped:
            # A 0 keeps the number of rows, even where that is 0.
            self._reshaped[name, shape] = self.add("Reshape", name, _integers(0, *shape))
        return name if present == shape else self._reshaped[name, shape]

    def for_each_row(self, x: Operand, shape: Shape) -> str:
        """As `tensor`, but a constant is repeated for each row."""
        if isinstance(x, Value):
            return self._shaped(x, shape)
        rows = self.add("Shape", self._first_input, end=1)
        whole = self.add("Concat", rows, _integers(*shape), axis=0)
        return self.add("Expand", x.reshape(shape), whole)


def _integers(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


def _squeezed(shape: Sequence[int]) -> Shape:
    return tuple(length for length in shape if length != 1)


def _elementwise(graph: _Graph, step: Step) -> Tensor:
    """Axes of length 1 are left out, which lets ONNX Runtime fuse a dense layer's operators."""
    operands = []
    for x in step.operands:
        aligned = zip((1,) * (len(step.shape) - x.ndim) + x.shape, step.shape, strict=True)
        shape = tuple(own for own, length in aligned if length != 1)
        operands.append(graph.tensor(x, () if isinstance(x, np.ndarray) and x.size == 1 else shape))
    last = operands[-1]
    operator = _RENAMED.get(step.op, step.op.capitalize())
    if step.op == "cast":
        result = graph.cast(last, step.dtype)
    elif step.op in _NO_FLOAT64 and step.dtype == np.float64:
        result = graph.cast(graph.add(operator, graph.cast(last, "f4")), step.dtype)
    elif step.op == "maximum" and step.dtype == np.float32 and np.array_equal(last, 0):
        result = graph.add("Relu", operands[0])
    else:
        attributes: dict[str, Any] = {"fmod": 1} if step.op == "fmod" else {}
        result = graph.add(operator, *operands, **attributes)
    return result, _squeezed(step.shape)


def _take(graph: _Graph, step: Step) -> Tensor:
    parts = [graph.for_each_row(x, (x.size,)) for x in step.operands]
    joined = graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    positions = step.settings["positions"].astype(np.int64)
    if (np.diff(positions) != 1).any():
        joined = graph.add("Gather", joined, positions, axis=1)
    elif step.size < sum(x.size for x in step.operands):
        joined = graph.add("Slice", joined, positions[:1], positions[-1:] + 1, _integers(1))
    return joined, (step.size,)


def _lookup(graph: _Graph, step: Step) -> Tensor:
    (indices,), table = step.operands, step.settings["table"]
    rows = table.reshape(len(table), *_squeezed(table.shape[1:]))
    found = graph.add("Gather", rows, graph.tensor(indices, _squeezed(indices.shape)))
    return found, _squeezed(step.shape)


def _search(graph: _Graph, step: Step) -> Tensor:
    shape, cuts = (step.size,), step.settings["cuts"]
    x = graph.tensor(step.operands[0], shape)
    at = graph.for_each_row(step.settings["starts"], shape)
    for strides in step.settings["strides"]:
        # GatherElements is several times faster than Gather for single numbers.
        probe = graph.add("Reshape", graph.add("Add", at, strides), _integers(-1))
        met = graph.add("Reshape", graph.add("GatherElements", cuts, probe), _integers(-1, *shape))
        is_reached = graph.cast(graph.add("LessOrEqual", met, x), np.int32)
        at = graph.add("Add", at, graph.add("Mul", is_reached, strides))
    return at, shape


def _find(graph: _Graph, step: Step) -> Tensor:
    shape = _squeezed(step.shape)
    results = step.settings["results"].tolist()
    # The operator needs at least one key.
    known = dict(zip(_encoded(step.settings["words"]), results, strict=False)) or {b"": results[-1]}
    found = graph.add(
        "LabelEncoder",
        graph.tensor(step.operands[0], shape),
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=results[-1],
    )
    return found, shape


def _reduce(graph: _Graph, step: Step) -> Tensor:
    (x,) = step.operands
    operator = "Reduce" + _REDUCTIONS[step.settings["function"]]
    return graph.add(operator, graph.tensor(x, x.shape), _integers(2), keepdims=0), x.shape[::2]


def _argmax(graph: _Graph, step: Step) -> Tensor:
    (x,) = step.operands
    return graph.add("ArgMax", graph.tensor(x, x.shape), axis=2, keepdims=0), x.shape[::2]


def _dense(graph: _Graph, step: Step) -> Tensor:
    (x,) = step.operands
    outer = _squeezed(x.shape[:1])
    product = graph.add("MatMul", graph.tensor(x, (*outer, x.shape[1])), step.settings["kernel"])
    return product, (*outer, step.shape[1])


def _matmul(graph: _Graph, step: Step) -> Tensor:
    x, y = step.operands
    product = graph.add("MatMul", graph.tensor(x, x.shape), graph.tensor(y, y.shape))
    return product, (*x.shape[:2], y.shape[2])


def _scatter(graph: _Graph, step: Step) -> Tensor:
    zeros = graph.for_each_row(np.zeros(step.shape, step.dtype), step.shape)
    indices, weights = (graph.for_each_row(x, x.shape) for x in step.operands)
    sums = graph.add("ScatterElements", zeros, indices, weights, axis=2, reduction="add")
    return sums, step.shape


_WRITERS: dict[str, Callable[[_Graph, Step], Tensor]] = {
    "argmax": _argmax,
    "dense": _dense,
    "find": _find,
    "lookup": _lookup,
    "matmul": _matmul,
    "reduce": _reduce,
    "scatter": _scatter,
    "search": _search,
    "take": _take,
}
