"""One decision of a policy of the demo's shape in each runtime, and the time of `tfops verify`.

python -m benchmarks.runtime
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tfops
from benchmarks import measuring
from tfops import data, runtime, vocab
from tfops.cli import startup

ROWS = 500
NOT_FEATURES = ("inlining_decision", "inlining_default", "reward")
PEER = "SavedModel, `action` signature"
# VmHWM starts afresh at exec, unlike getrusage, which would report this process's size.
PEAK = "print(next(int(l.split()[1]) for l in open('/proc/self/status') if 'VmHWM' in l))"
FIRST_DECISION = {
    "tfops.runtime": "from tfops import runtime; p = runtime.load(folder);"
    "p({name: 0 for name in p.inputs})",
    "SavedModel": "import tensorflow as tf; m = tf.saved_model.load(folder);"
    "f = m.signatures['action']; specs = f.structured_input_signature[1];"
    "f(**{k: tf.zeros(s.shape, s.dtype) for k, s in specs.items()})",
}


def features_of(paths: Sequence[Path]) -> dict[str, np.ndarray]:
    batch = next(iter(data.read(paths, batch_size=1 << 20)))
    return {name: x[:, None] for name, x in batch.items() if name not in NOT_FEATURES}


def export_policy(folder: Path, training: dict[str, np.ndarray]) -> None:
    import tensorflow as tf

    from tfops import agents

    specs = {name: tf.TensorSpec([1], tf.int64) for name in training}
    policy = agents.make_policy(specs, 2, vocab.fit(training))
    agents.PolicySaver(policy, output_name="inlining_decision").save(folder, verify=False)


def contenders(folder: Path, rows: dict[str, np.ndarray]) -> dict[str, Callable[[], Any]]:
    """Each takes the next row, which is already in the form that suits it best."""
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    policy, loaded = runtime.load(folder), tf.saved_model.load(str(folder))
    dicts = [{name: x[at] for name, x in rows.items()} for at in range(ROWS)]
    buffers = [np.concatenate(list(row.values())).tobytes() for row in dicts]
    rest = {"step_type": tf.constant([0]), "reward": tf.zeros(1), "discount": tf.zeros(1)}
    tensors = [{**{n: tf.constant(x[None]) for n, x in row.items()}, **rest} for row in dicts]
    signature = loaded.signatures["action"]

    lite = Interpreter(str(folder / "model.tflite"), num_threads=1)
    lite.allocate_tensors()
    indices = {each["name"]: each["index"] for each in lite.get_input_details()}
    output = lite.get_output_details()[0]["index"]
    feeds = [[(indices[f"action_{n}:0"], x[None]) for n, x in row.items()] for row in dicts]

    def invoke(feed: list[tuple[int, np.ndarray]]) -> Any:
        for index, value in feed:
            lite.set_tensor(index, value)
        lite.invoke()
        return lite.get_tensor(output)

    def cycling(call: Callable[[Any], Any], inputs: Sequence[Any]) -> Callable[[], Any]:
        return map(call, itertools.cycle(inputs)).__next__

    return {
        PEER: cycling(lambda row: signature(**row)["inlining_decision"], tensors),
        "LiteRT, from Python": cycling(invoke, feeds),
        "tfops.runtime, a dict": cycling(policy, dicts),
        "tfops.runtime, a bound buffer": cycling(policy.bind(rows), buffers),
    }


def in_new_process(code: str, folder: Path) -> tuple[str, str]:
    """The wall time and the peak memory of a fresh interpreter that runs `code`."""
    start = time.perf_counter()
    command = [sys.executable, "-c", f"import sys; folder = sys.argv[1]\n{code}\n{PEAK}", folder]
    printed = subprocess.check_output(list(map(os.fspath, command)), stderr=subprocess.DEVNULL)
    return f"{time.perf_counter() - start:.2f} s", f"{int(printed.split()[-1]) / 1e3:.0f} MB"


def main() -> None:
    startup.start_tensorflow(agents=True)
    held_out = Path(tfops.__file__).parent / "traces/libjsoncpp.tfrecord.gz"
    seen = sorted(set(held_out.parent.glob("*.tfrecord.gz")) - {held_out})
    unseen = features_of([held_out])
    chosen = np.random.default_rng(0).permutation(len(unseen["edge_count"]))[:ROWS]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with startup.silenced_stderr():
            export_policy(folder, features_of(seen))
            calls = contenders(folder, {name: x[chosen] for name, x in unseen.items()})
        actions = [[np.asarray(call()).item() for _ in range(ROWS)] for call in calls.values()]
        assert all(each == actions[0] for each in actions), "The runtimes disagree."
        seconds = measuring.race(calls)
        measuring.print_table(
            ["One decision", "Time", "Against the SavedModel"],
            [(n, f"{s * 1e6:.1f} µs", f"{seconds[PEER] / s:.1f}×") for n, s in seconds.items()],
        )
        verify = "from tfops.cli.main import main; main(['verify', folder], standalone_mode=False)"
        jobs = {f"First decision, {name}": code for name, code in FIRST_DECISION.items()}
        jobs["`tfops verify`"] = verify
        measuring.print_table(
            ["In a new process", "Time", "Peak memory"],
            [(name, *in_new_process(code, folder)) for name, code in jobs.items()],
        )


if __name__ == "__main__":
    main()
