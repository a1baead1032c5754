"""The table of everything that writes, each with the least work that fills its folder."""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import gin
import pytest
from click.testing import CliRunner

from tests.llvm import policies, programs
from tfops import data, runtime, vocab
from tfops.cli import startup
from tfops.cli.main import main
from tfops.llvm import corpus
from tfops.llvm.wrapper.driver import SHIPPED
from tfops.training import runs

TESTDATA = Path(__file__).parents[2] / "testdata"
OLD_EXPORT = TESTDATA / "export-v2"
READ_ONLY = {"verify"}
ONCE = "static int once(int x) { return x + 1; }\nint entry(int x) { return once(x); }\n"


@dataclasses.dataclass(frozen=True)
class Writer:
    """One row. Its functions take the output folder, and run among the files of `make_inputs`.

    Attributes:
        write: Writes the new output, or raises.
        earlier: Writes an older output that differs from it.
        parts: How to load each subfolder that must be old or new as a whole. None if only people
            read it.
        slow: Whether it runs to the end only once, and is otherwise stopped as its work begins.
        is_run: Whether the folder also holds a checkpoint and a curve, which grow step by step.
        named: The output is this one file, which the user has named and so wants replaced.
        adds_to: A sample of the folder that it needs, if it makes none of its own.
    """

    write: Callable
    earlier: Callable
    parts: Mapping
    slow: bool = False
    is_run: bool = False
    named: str | None = None
    clang: bool = False
    adds_to: Path | None = None


def tfops(line, *bindings, then=""):
    """The command, in this process. The output folder is its last word, followed by `then`."""

    def run(out):
        words = [*line.split(), f"{out}{then}", *(f"--gin-binding={each}" for each in bindings)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(startup, "start_tensorflow", lambda **_: __import__("tfops.agents"))
            try:
                result = CliRunner().invoke(main, words, catch_exceptions=False)
            finally:
                gin.clear_config()
        if result.exit_code:
            raise RuntimeError(result.stderr.splitlines()[-1])

    return run


def make_inputs(folder, *, clang):
    (folder / "old.csv").write_text("a,b,city\n1,2,Oslo\n3,4,Lima\n")
    (folder / "new.csv").write_text("a,c,action\n" + "5,6,0\n7,8,1\n" * 10)
    vocab.fit_table(folder / "old.csv", 4).save(folder / "vocab")
    policies.saved(policies.inline_if_above("a", 2), folder / "model")
    if clang:
        programs.write_corpus(folder / "old", alone=programs.NO_CALLS, once=ONCE)
        programs.write_corpus(folder / "new", calls=programs.CALLS)
        programs.build(folder, "once.c", ONCE, "-flto")


def released_policy(out, subfolder="policy"):
    shutil.copytree(SHIPPED, out / subfolder, dirs_exist_ok=True)


def released_demo(out):
    released_policy(out)
    shutil.copytree(TESTDATA / "vocab/version1", out / "vocab")
    (out / "curve.png").write_bytes(b"\x89PNG")


def demo(out):
    from tfops.agents import gin_names

    small = [path for path in gin_names.shipped_traces() if path.name[:4] in ("libj", "tiny")]
    unused = next(iter(data.episodes(small[0]))).keys() - {"edge_count", "inlining_decision"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gin_names, "shipped_traces", lambda: small)
        patch.setattr("tfops.agents.traces.COMPILERS_ANSWERS", tuple(unused))
        gin.bind_parameter("tfops.agents.clone.epochs", 1)
        tfops("demo --out")(out)


def tune(out):
    link = "clang-22 -flto -fuse-ld=lld -shared -nostdlib once.o"
    tfops(f"tune --rounds 0 -j 0 --out {out} -- {link} -o")("once.so")


def earlier_tuning(out):
    out.mkdir(parents=True)
    (out / "link.rsp").write_text("-Wl,-mllvm,-disable-lsr\n")
    (out / "result.json").write_text('{"tuned_bytes": 1}')


def export_save(out):
    import tensorflow as tf

    from tfops import export

    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    export.save(model, out, verify=False)


def earlier_conversion(out):
    shutil.copytree(OLD_EXPORT, out)
    tfops("convert --name old")(out)


_RUN = {"earlier": released_policy, "slow": True, "is_run": True}
_POLICY = {"policy": runtime.load}

WRITERS = {
    "fit": Writer(tfops("fit new.csv --out"), tfops("fit old.csv --out"), {"": vocab.load}),
    "inspect": Writer(
        tfops("inspect vocab --against old.csv --html", then="/page.html"),
        tfops("inspect vocab --html", then="/page.html"),
        {"": None},
        named="page.html",
    ),
    "predict": Writer(
        tfops("predict model new.csv --out", then="/predictions.csv"),
        tfops("predict model old.csv --out", then="/predictions.csv"),
        {"": None},
        named="predictions.csv",
    ),
    "train": Writer(
        tfops(
            "train --out",
            *("train.method = @clone", "clone.traces = 'new.csv'", "clone.action = 'action'"),
            *("clone.epochs = 1", "clone.hidden = (2,)", "clone.num_quantiles = 4"),
        ),
        parts={**_POLICY, "vocab": vocab.load},
        **_RUN,
    ),
    "train by PPO": Writer(
        tfops(
            "train --env tests.envs.games:Drift --steps 11 --out",
            *("train_ppo.min_steps = 1", "train_ppo.episodes_per_round = 1"),
            *("train_ppo.hidden = ()", "train_ppo.validation_episodes = 1"),
        ),
        parts={**_POLICY, "vocab": vocab.load},
        **_RUN,
    ),
    "es": Writer(tfops("es --gin-file mock_es --steps 1 --workers 0 --out"), parts=_POLICY, **_RUN),
    "corpus": Writer(
        tfops("corpus new --out"), tfops("corpus old --out"), {"": corpus.Corpus}, clang=True
    ),
    "record": Writer(
        tfops("record new --out"),
        tfops("record old --out"),
        {"": lambda out: list(data.episodes(out / "traces.tfrecord.gz"))},
        clang=True,
    ),
    "evaluate": Writer(
        tfops("evaluate default new --out"),
        tfops("evaluate default old --out"),
        {"": None},
        slow=True,
        clang=True,
    ),
    "optimize": Writer(
        tfops("optimize new --rounds 0 -j 1 --out", "Learning.steps = 1", "Learning.hidden = (2,)"),
        parts={**_POLICY, "vocab": vocab.load},
        clang=True,
        **_RUN,
    ),
    "tune": Writer(tune, earlier_tuning, {"link.rsp": None}, slow=True, is_run=True, clang=True),
    "demo": Writer(demo, released_demo, {**_POLICY, "vocab": vocab.load}, slow=True),
    "convert": Writer(
        tfops("convert --name new"), earlier_conversion, {"": runtime.load}, adds_to=OLD_EXPORT
    ),
    "export.save": Writer(
        export_save, functools.partial(released_policy, subfolder=""), {"": runtime.load}, slow=True
    ),
}


def resumable(out):
    """Reads what a resumed run reads, and so raises if that is damaged."""
    saved = runs.read_checkpoint(out)
    return len(runs.read_curve(out)) >= (saved.curve_rows if saved else 0)
