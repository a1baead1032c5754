"""Small graphs made by hand, and every way to run their C and ONNX."""

import os
import shutil

import numpy as np
import onnx
import pytest

from tfops import runtime
from tfops.codegen import converting, onnx_form, program
from tfops.codegen.c import header, running, source
from tfops.runtime import features

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZED = [
    *STRICT,
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]
COMPILERS = {
    "gcc": ["gcc", "-std=c99", *SANITIZED],
    "clang": ["clang-22", "-std=c99", *SANITIZED],
    "g++, optimized": ["g++", "-xc++", "-std=c++11", "-O2", "-march=native", *STRICT],
}
FORMS = [*COMPILERS, "ONNX"]


def require(*tools):
    for tool in tools:
        if not shutil.which(tool) and not os.environ.get("TFOPS_REQUIRE_CLANG"):
            pytest.skip(f"it needs {tool}")


class Graph:
    """Collects the runtime's nodes, and the rows for its inputs. Methods return a node's index."""

    def __init__(self):
        self.nodes, self.rows, self.outputs, self.parameters = [], {}, [], []

    def node(self, op, inputs, shape, dtype, **details):
        dtype = np.dtype(dtype).name
        self.nodes.append(
            {"op": op, "inputs": inputs, "shape": [*shape], "dtype": dtype, **details}
        )
        return len(self.nodes) - 1

    def input(self, rows, name=None):
        name = name or f"x{len(self.rows)}"
        self.rows[name] = rows
        return self.node("input", [], rows.shape[1:], rows.dtype, name=name)

    def constant(self, value):
        return self.node("constant", [], value.shape, value.dtype, value=value)

    def encode(self, *pairs):
        """Each pair is a node of single numbers and its encoding."""
        described = [
            {"name": str(at), "operand": at, **features.describe(encoding)}
            for at, (_, encoding) in enumerate(pairs)
        ]
        width = sum(len(encoding.names) for _, encoding in pairs)
        return self.node(
            "encode", [x for x, _ in pairs], [width], "f4", groups=1, features=described
        )

    def dense(self, x, kernel, activation=None):
        start = len(self.parameters)
        self.parameters += kernel.ravel().tolist()
        shape = [*self.nodes[x]["shape"][:-1], kernel.shape[1]]
        details = {"fan_in": len(kernel), "kernel": start, "bias": None, "activation": activation}
        return self.node("dense", [x], shape, "f4", **details)

    def output(self, x, name=None, **meaning):
        form = {key: self.nodes[x][key] for key in ("shape", "dtype")}
        self.outputs.append({"name": name or f"y{len(self.outputs)}", "node": x, **form, **meaning})

    def policy(self, **more):
        inputs = [
            {key: n[key] for key in ("name", "shape", "dtype")}
            for n in self.nodes
            if n["op"] == "input"
        ]
        described = {"inputs": inputs, "nodes": self.nodes, "outputs": self.outputs, "logits": None}
        return runtime.Policy(
            {**described, "structure": "dict", "parameters": self.parameters, **more}
        )

    def in_numpy(self):
        found = self.policy().evaluate(self.rows, self.outputs)
        return {
            each["name"]: x.reshape(len(x), -1) for each, x in zip(self.outputs, found, strict=True)
        }


def traced(policy):
    return program.trace(policy, converting.described(policy))


def write_c(steps, folder, name="model"):
    (folder / "c").mkdir(parents=True, exist_ok=True)
    for path, content in source.write(steps, name).items():
        (folder / path).write_bytes(content)


def runner(form, steps, folder, *options):
    """A function from rows to answers."""
    if form == "ONNX":
        ((path, content),) = onnx_form.write(steps, "model").items()
        onnx.checker.check_model(content, full_check=True)
        (folder / path).write_bytes(content)
        return onnx_form.runner(folder, steps)
    require(COMPILERS[form][0])
    write_c(steps, folder)
    compiler = [*COMPILERS[form], *options]
    return running.Build(header.Interface(steps, "model"), folder / "c", compiler)


def assert_as_numpy(graph, form, folder, *options, rtol=2e-6, atol=1e-6):
    found = runner(form, traced(graph.policy()), folder, *options)(graph.rows).outputs
    wrong = {}
    for name, expected in graph.in_numpy().items():
        if expected.dtype.kind == "f":
            agrees = np.isclose(found[name], expected, rtol, atol, equal_nan=True)
        else:
            agrees = found[name] == expected
        if not agrees.all():
            wrong[name] = np.argwhere(~agrees)[0], found[name][~agrees][:3], expected[~agrees][:3]
    assert not wrong, "\n".join(map(str, wrong.items()))
