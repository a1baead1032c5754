"""LLVM's release path: compiles a SavedModel to an object file, and runs it from C++."""

import contextlib
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops.checks.answers import Answers, Rows, Runner, packed, row_count
from tfops.export import internals
from tfops.export.tensorflow_runners import SavedModel
from tfops.runtime.manifest import Manifest

_SECONDS = 600
_RUNTIME_SOURCES = (
    "tensorflow/compiler/tf2xla/allocator.cc",
    "tensorflow/compiler/tf2xla/xla_compiled_cpu_function.cc",
    "xla/backends/cpu/runtime/rng_state_lib.cc",
    "xla/executable_run_options.cc",
)
# These take long to compile, so each is added only if the model's header asks for it.
_KERNEL_SOURCES = {
    "dot_lib.h": (
        "xla/backends/cpu/runtime/dot_lib_f32.cc",
        "xla/tsl/framework/contraction/eigen_contraction_kernel.cc",
    ),
    "sort_lib.h": ("xla/backends/cpu/runtime/sort_lib.cc",),
}
# Tensors are bound by name, as LLVM binds them. The arguments are pairs of a name and a size.
_DRIVER = r"""
#include <cstdio>
#include <cstdlib>
#include <vector>
#include "model.h"

int main(int argc, char** argv) {
  Model model;
  std::vector<char> unused;
  for (;;) {
    for (int i = 1; i < argc; i += 2) {
      size_t size = std::atol(argv[i + 1]);
      if (std::string(argv[i]).rfind("fetch_", 0) == 0) continue;
      int feed = model.LookupArgIndex(argv[i]);
      unused.resize(size);
      void* buffer = feed < 0 ? unused.data() : model.arg_data(feed);
      if (std::fread(buffer, 1, size, stdin) != size) return 0;
    }
    if (!model.Run()) return 1;
    for (int i = 1; i < argc; i += 2) {
      int fetch = model.LookupResultIndex(argv[i]);
      if (fetch >= 0) std::fwrite(model.result_data(fetch), 1, std::atol(argv[i + 1]), stdout);
    }
  }
}
"""


def find_compiler() -> str:
    """The C++ compiler: $CXX, or c++."""
    name = os.environ.get("CXX", "c++")
    if path := shutil.which(name):
        return path
    raise FileNotFoundError(f"The ahead-of-time check needs a C++ compiler. {name} was not found.")


def runner(
    directory: Path, manifest: Manifest, saved: SavedModel, stack: contextlib.ExitStack
) -> Runner:
    """Builds a program, which lasts until `stack` closes."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfops-")))
    command: list[object] = [_build(directory, manifest.signature, scratch)]
    fields = []
    for name, key in manifest.input_keys.items():
        shape, dtype = saved.inputs[name]
        command += [f"feed_{key}", math.prod(shape) * dtype.itemsize]
    outputs = saved.flat.structured_outputs.outputs
    for (name, key), tensor in zip(manifest.output_keys.items(), outputs, strict=True):
        size = tensor.shape.num_elements() // saved.block
        fields.append((name, tensor.dtype.as_numpy_dtype, (size,)))
        command += [f"fetch_{key}", size * tensor.dtype.size]

    def run(rows: Rows) -> Answers:
        answer = _call(command, packed(rows, saved.inputs).tobytes())
        fetched = np.frombuffer(answer, np.dtype(fields), row_count(rows))
        return Answers({name: fetched[name] for name in manifest.output_keys})

    return run


def includes(built: Path) -> str:
    """C++ that includes the sources of TensorFlow's which the `model.h` in `built` needs.

    They are one translation unit, since most of the time goes into parsing the same headers.
    """
    header = (built / "model.h").read_text()
    kernels = [s for name, sources in _KERNEL_SOURCES.items() if name in header for s in sources]
    return "".join(f'#include "{source}"\n' for source in (*_RUNTIME_SOURCES, *kernels))


def _build(directory: Path, signature: str, scratch: Path) -> Path:
    _call(
        [
            *(sys.executable, "-m", internals.SAVED_MODEL_CLI, "aot_compile_cpu"),
            *(f"--dir={directory}", "--tag_set=serve", f"--signature_def_key={signature}"),
            *(f"--output_prefix={scratch / 'model'}", "--cpp_class=Model"),
            *(f"--target_triple={platform.machine()}-pc-linux", "--multithreading=false"),
        ],
        # It leaves a temporary folder behind.
        env={**os.environ, "TMPDIR": str(scratch)},
    )
    library = Path(tf.sysconfig.get_lib())
    (scratch / "main.cc").write_text(includes(scratch) + _DRIVER)
    _call(
        [
            *(find_compiler(), "-w", *tf.sysconfig.get_compile_flags()),
            *(f"-I{library / 'xla_aot_runtime_src'}", scratch / "main.cc", *scratch.glob("*.o")),
            *(*tf.sysconfig.get_link_flags(), f"-Wl,-rpath,{library}", "-o", scratch / "main"),
        ]
    )
    return scratch / "main"


def _call(command: list[object], stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
    done = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, env=env, timeout=_SECONDS
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        causes = [line for line in lines if "rror: " in line or "undefined reference" in line]
        raise RuntimeError((causes or lines[-1:] or [f"exit status {done.returncode}"])[0])
    return done.stdout
