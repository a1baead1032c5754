"""Calls native code in a loop that is itself native, so that Python's cost is left out."""

import ctypes
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

CALLS = 2000
FAST = ("-O3", "-march=native")

# A call runs `CALLS` rows.
Contender = Callable[[], object]

_REPEAT = """
typedef void *(*function)(void *, void *, void *, void *, void *, void *, void *, void *);
void repeat(function f, void **a, int calls) {
  while (calls--) if (f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7])) __builtin_trap();
}
"""
_AHEAD_OF_TIME = """
#include <cstring>
#include "model.h"
static Model model;
extern "C" void feed(const char *name, const void *value, size_t size) {
  if (int at = model.LookupArgIndex(name); at >= 0) std::memcpy(model.arg_data(at), value, size);
}
extern "C" long repeat(int calls) {
  while (calls--) model.Run();
  return *static_cast<const long *>(model.result_data(0));
}
"""
_CATBOOST = """
#include "model.cpp"
static std::vector<std::vector<float>> numbers;
static std::vector<std::vector<std::string>> words;
extern "C" void add(const float *x, int x_count, const char **w, int w_count) {
  numbers.emplace_back(x, x + x_count);
  words.emplace_back(w, w + w_count);
}
extern "C" void each(double *y) {
  for (size_t r = 0; r < numbers.size(); r++) y[r] = ApplyCatboostModel(numbers[r], words[r]);
}
"""
# The wheel has ONNX Runtime's C library and no header. These are places in its table `OrtApi`.
_ORT_FUNCTIONS = {
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
}


def library(path: Path, code: str, command: Sequence[object]) -> ctypes.CDLL:
    """Compiles `code`, which it saves at `path`, unless that was done before."""
    built = path.with_suffix(".so")
    if not built.exists():
        path.write_text(code)
        whole = [command[0], path, *command[1:], "-shared", "-fPIC", "-o", built]
        subprocess.run(list(map(str, whole)), check=True)
    return ctypes.CDLL(str(built))


def address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def onnx_runtime(export: Path, row: Mapping[str, np.ndarray], result: np.ndarray) -> Contender:
    """One row through the C API on one thread, with all tensors made beforehand."""
    (file,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    pointers = ctypes.POINTER(ctypes.c_void_p)
    base = ctypes.CFUNCTYPE(pointers)(("OrtGetApiBase", ctypes.CDLL(str(file))))()
    table = ctypes.CFUNCTYPE(pointers, ctypes.c_uint32)(base[0])(14)

    def call(name: str, *arguments: object) -> None:
        signature = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        if signature(table[_ORT_FUNCTIONS[name]])(*arguments):
            raise RuntimeError(f"ONNX Runtime's {name} failed.")

    def create(name: str, *arguments: object) -> int | None:
        made = ctypes.c_void_p()
        call(name, *arguments, ctypes.byref(made))
        return made.value

    def tensor(x: np.ndarray) -> int | None:
        shape, kind = np.array(x.shape), onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        described = address(x), x.nbytes, address(shape), x.ndim, kind
        return create("CreateTensorWithDataAsOrtValue", memory, *described)

    environment, options = create("CreateEnv", 3, b"benchmark"), create("CreateSessionOptions")
    call("SetIntraOpNumThreads", options, 1)
    session = create("CreateSession", environment, bytes(export / "model.onnx"), options)
    memory = create("CreateCpuMemoryInfo", 1, 0)
    output = onnx.load(export / "model.onnx").graph.output[0].name
    names, outputs = ((ctypes.c_char_p * len(n))(*map(str.encode, n)) for n in (row, [output]))
    given, wanted = ((ctypes.c_void_p * len(x))(*map(tensor, x)) for x in (row.values(), [result]))
    kept = [names, given, outputs, wanted]
    at = [ctypes.addressof(each) for each in kept]
    arguments = (ctypes.c_void_p * 8)(session, None, at[0], at[1], len(row), at[2], 1, at[3])
    repeat = library(export.parent / "repeat.c", _REPEAT, ["cc", "-O2"]).repeat
    run = ctypes.c_void_p(table[_ORT_FUNCTIONS["Run"]])
    return lambda: (repeat(run, arguments, CALLS), kept, row)


def ahead_of_time(export: Path, row: Mapping[str, np.ndarray]) -> Contender:
    """TensorFlow's own build of a policy, for this processor. A call returns the action."""
    import tensorflow as tf

    from tfops.export import ahead_of_time as release_path
    from tfops.export import internals

    folder, home = export.parent / "aot", Path(tf.sysconfig.get_lib())
    if not folder.exists():
        told = subprocess.getoutput("clang-22 -march=native -### -c -xc /dev/null")
        processor = re.findall(r'"-target-cpu" "(.+?)"', told)[0]
        command = [
            *(sys.executable, "-m", internals.SAVED_MODEL_CLI, "aot_compile_cpu"),
            *(f"--dir={export}", "--tag_set=serve", "--signature_def_key=action"),
            *(f"--output_prefix={folder / 'model'}", "--cpp_class=Model", "--multithreading=false"),
            *(f"--target_triple={platform.machine()}-pc-linux", f"--target_cpu={processor}"),
        ]
        subprocess.run(command, check=True, capture_output=True)
    command = [
        *("c++", *FAST, "-DNDEBUG", "-w", *tf.sysconfig.get_compile_flags()),
        *(f"-I{home / 'xla_aot_runtime_src'}", *folder.glob("*.o"), *tf.sysconfig.get_link_flags()),
    ]
    built = library(folder / "loop.cc", release_path.includes(folder) + _AHEAD_OF_TIME, command)
    for name, value in row.items():
        built.feed(f"feed_{name}".encode(), address(value), ctypes.c_size_t(value.nbytes))
    return lambda: built.repeat(CALLS)


def catboost_export(
    folder: Path, numbers: np.ndarray, words: np.ndarray, y: np.ndarray
) -> Contender:
    """CatBoost's model.cpp in `folder`, on rows that are already its vectors. A call fills `y`."""
    built = library(folder / "loop.cc", _CATBOOST, ["c++", *FAST, "-w"])
    for x, w in zip(numbers, words, strict=True):
        texts = (ctypes.c_char_p * len(w))(*map(str.encode, w))
        built.add(address(x), len(x), texts, len(w))
    return lambda: built.each(address(y))
