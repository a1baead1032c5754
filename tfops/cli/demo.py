"""`tfops demo`: real compiler traces in, a checked TFLite policy out."""

import dataclasses
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from tfops.cli import console, startup, verify
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.vocab import folder

if TYPE_CHECKING:
    from tf_agents.policies import TFPolicy

_HELD_OUT = "libjsoncpp"
_ACTION = "inlining_decision"
# Clang compares a sum of costs with a threshold. Straight lines keep that sum, and ranks do not.
_ENCODING = "piecewise"
_PLOT = "curve.png"
_PARTS = {"vocab": folder.OUTPUT, "policy": manifest.POLICY_OUTPUT}


def _recognise(out: Path) -> list[str]:
    """An earlier demo's files. A folder that also holds a checkpoint is a user's own run."""
    found = [f"{at}/{name}" for at, part in _PARTS.items() for name in part.recognise(out / at)]
    records = (f"{at}/{atomic.RECORD}" for at in _PARTS)
    return [] if (out / "checkpoint.npz").exists() else [*found, *records, _PLOT]


_NAMES = (_PLOT, *(f"{at}/{name}" for at, part in _PARTS.items() for name in part.names))
_OUTPUT = atomic.Output("demo", _NAMES, _recognise)


@click.command()
@click.option(
    "--out",
    default="tfops-demo",
    show_default=True,
    type=click.Path(path_type=Path),
    help="The folder to write to.",
)
def command(out: Path) -> None:
    """Fit, train, export and check a policy on real compiler traces.

    The policy learns clang's -Oz inlining decisions on six projects. Its TFLite file is
    then run on a seventh.
    """
    # Each run trains afresh in a scratch folder, so that no earlier one is resumed.
    with tempfile.TemporaryDirectory() as scratch, atomic.new_directory(out, _OUTPUT) as staged:
        with console.progress("Starting TensorFlow"):
            startup.start_tensorflow(agents=True)
        _demonstrate(Path(scratch), staged, out)
    console.say(f"Vocabulary: {out / 'vocab'}")
    console.say(f"Learning curve: {out / _PLOT}")
    console.say(f"Policy: {out / 'policy'} (SavedModel, model.tflite, output_spec.json)")


def _demonstrate(scratch: Path, staged: Path, out: Path) -> None:
    from tfops import agents
    from tfops.agents import gin_names
    from tfops.agents import traces as reading

    projects = {path.name.split(".tfrecord")[0]: path for path in gin_names.shipped_traces()}
    roles = reading.Roles(_ACTION, ignore=["reward", *reading.COMPILERS_ANSWERS])
    held_out = reading.read(projects.pop(_HELD_OUT), roles)
    traces = list(projects.values())
    policy = _clone("Fitting quantiles and training", traces, scratch / "ours", _ENCODING)
    raw_policy = _clone("Training on raw features, to compare", traces, scratch / "raw", "raw")
    for name in ("vocab", _PLOT):
        shutil.move(scratch / "ours" / name, staged)
    with console.progress("Exporting, and checking every runtime"), startup.silenced_stderr():
        report = agents.PolicySaver(policy).save(staged / "policy", data=held_out.features)
        from_lite = _lite_actions(staged / "policy", held_out.features)
    assert report is not None

    taught = reading.read(traces, roles).actions
    console.say(f"Learnt from {len(taught):,} of clang's -Oz decisions: {', '.join(projects)}.")
    console.say(f"Held out: {len(held_out):,} decisions on {_HELD_OUT}.")
    answers = {
        "Piecewise-linear encoder, in TFLite": from_lite,
        "Same network on raw features": _actions(raw_policy, held_out.features),
        "Majority class": np.bincount(held_out.actions).argmax(),
    }
    console.table(
        ["Policy", "Held-out agreement with clang"],
        [[name, f"{np.mean(given == held_out.actions):.2%}"] for name, given in answers.items()],
    )
    same = int(np.sum(from_lite == _actions(policy, held_out.features)))
    console.say(f"TFLite takes the trained policy's action on {same:,} of {len(held_out):,}.")
    verify.show(dataclasses.replace(report, directory=str(out / "policy")))


def _clone(title: str, traces: list[Path], out: Path, encoding: str) -> "TFPolicy":
    from tfops import agents

    with console.progress(title, total=1) as update:

        def progress(epoch: int, epochs: int, row: Mapping[str, float]) -> None:
            update(epoch / epochs, f"validation agreement {row['validation_agreement']:.1%}")

        return agents.clone(traces, out, encoding=encoding, export=False, progress=progress).policy


def _actions(policy: "TFPolicy", features: Mapping[str, np.ndarray]) -> np.ndarray:
    import tensorflow as tf
    from tf_agents import trajectories

    observation = {name: tf.constant(values) for name, values in features.items()}
    rows = len(next(iter(features.values())))
    return np.asarray(policy.action(trajectories.restart(observation, rows)).action)


def _lite_actions(directory: Path, features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Runs model.tflite as LLVM does: one decision at a time, with inputs bound by name."""
    from tfops.export import lite

    interpreter = lite.interpreter(directory)
    inputs = {each["name"]: each for each in interpreter.get_input_details()}
    for each in inputs.values():
        interpreter.set_tensor(each["index"], np.zeros(each["shape"], each["dtype"]))
    indices = [inputs[f"action_{name}:0"]["index"] for name in features]
    (output,) = interpreter.get_output_details()
    actions = []
    for row in zip(*features.values(), strict=True):
        for index, value in zip(indices, row, strict=True):
            interpreter.set_tensor(index, value[None])
        interpreter.invoke()
        actions.append(interpreter.get_tensor(output["index"]).item())
    return np.array(actions)
