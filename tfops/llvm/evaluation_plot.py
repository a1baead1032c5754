"""Draws an evaluation: what each module gained or lost, by its size."""

from pathlib import Path

from matplotlib.figure import Figure

from tfops.llvm.evaluation import Evaluation

_WORST_NAMED = 3


def draw(evaluation: Evaluation, path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    points = {
        module.name: (module.baseline.total, module.percent_smaller)
        for module in evaluation.modules or evaluation.projects
        if module.baseline.total
    }
    for size, gain in points.values():
        axes.plot(size, gain, "o", color="tab:red" if gain < 0 else "tab:blue", alpha=0.6)
    for module in evaluation.worst[:_WORST_NAMED]:
        if module.name in points:
            place = {"xytext": (-6, -10), "textcoords": "offset points", "ha": "right"}
            axes.annotate(module.name, points[module.name], size=8, parse_math=False, **place)  # type: ignore[arg-type]
    total, linked = evaluation.total, evaluation.total.percent_smaller
    axes.axhline(0, color="black", linewidth=0.8)
    axes.axhline(linked, color="tab:green", linestyle="--", label=f"after linking: {linked:.2f}%")
    axes.set(xscale="log", xlabel="A module's bytes without the policy", ylabel="% smaller")
    axes.set_title(f"{total.baseline.total:,} linked bytes became {total.policy.total:,}")
    axes.legend()
    figure.savefig(path)
