"""Compares encoders, and a random forest, on the labels of one `tfops optimize` run.

    python -m benchmarks.inlining_encoders RUN HELD_OUT_CORPUS

Every model gets the same labels, and every network the same shape and number of steps.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from benchmarks import measuring
from tfops import vocab
from tfops.cli import startup
from tfops.formats import logformat
from tfops.llvm import advisors, compiling, linking, sizes
from tfops.llvm.advisor_types import Advisor
from tfops.llvm.corpus import Corpus
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.settings import Learning
from tfops.training import runs
from tfops.workers import threads


def forest(experience: Experience, names: list[str]) -> Advisor:
    """40 trees predict what leaving clang's choice saves, clipped to 200 bytes."""
    default = names.index("inlining_default")
    saving = experience.costs * np.where(experience.observations[:, default], 1, -1)
    model = RandomForestRegressor(40, min_samples_leaf=3, max_features=0.33, random_state=0)
    model.fit(experience.observations, np.clip(saving, -200, 200))
    trees = [each.tree_ for each in model.estimators_]

    def advisor(header: logformat.Header) -> Callable[[bytes], int]:
        order = [list(header.features).index(name) for name in names]

        def decide(observation: bytes) -> int:
            row = np.frombuffer(observation, np.int64)[None, order].astype(np.float32)
            return int(row[0, default]) ^ (sum(tree.predict(row).item() for tree in trees) > 0)

        return decide

    return advisor


def contenders(run: Path) -> Iterator[tuple[str, Advisor]]:
    from tfops.llvm.optimize.learning import Learner  # It loads TensorFlow.

    saved = runs.read_checkpoint(run)
    assert saved is not None, f"{run} holds no run"
    experience, names = Experience.from_arrays(saved.arrays), saved.state["names"]
    for encoding in ("raw", "zscore", "quantile", "piecewise"):
        learner = Learner(names, vocab.load(run / "vocab"), Learning(encoding=encoding), 0)
        learner.fit(experience, 0)
        yield encoding, lambda header, p=learner.runtime: advisors.from_policy(p.copy())(header)
    yield "random forest", forest(experience, names)


def linked(corpus: Corpus, advisor: Advisor | None) -> dict[str, sizes.Size]:
    objects = threads.commands_in_order(
        lambda module: compiling.compile_module(module, advisor, flags=linking.SECTION_FLAGS),
        corpus,
    )
    names = [spec.name for spec in corpus.module_specs]
    return linking.linked_sizes(dict(zip(names, objects, strict=True)), projects=True)


def main() -> None:
    startup.start_tensorflow(agents=True)
    corpus = Corpus(sys.argv[2])
    before, rows = linked(corpus, None), []
    for name, advisor in contenders(Path(sys.argv[1])):
        after = linked(corpus, advisor)
        pairs = [(before[project].total, after[project].total) for project in before]
        gains = [sizes.percent_smaller(*pair) for pair in (np.sum(pairs, axis=0), *pairs)]
        rows.append((name, *(f"{gain:.2f}%" for gain in gains)))
    measuring.print_table(("Model", "All", *before), rows)


if __name__ == "__main__":
    main()
