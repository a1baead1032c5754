"""A trained model's report, as one HTML page: its errors, and what each column does."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from tfops import layers, schema
from tfops.tabular.explaining import MOST_EFFECTS, Column
from tfops.tabular.fitting import Fit
from tfops.vocab import page, report
from tfops.vocab.page import as_text

ERROR_NAMES = {
    "rmse": "Root mean squared error",
    "log_loss": "Log loss",
    "error_rate": "Error rate",
}
_MOST_CLASSES = 6


def leak_warning(name: str) -> str:
    return (
        f"Column {name!r} alone gives the label away. Unless it is known when you predict, train "
        "again with it in --exclude."
    )


def render(label: str, fit: Fit, columns: Sequence[Column]) -> str:
    """The page. It has no scripts, and nothing to fetch."""
    body = [f'<p class="warning">{as_text(leak_warning(c.name))}</p>' for c in columns if c.leaks]
    if errors := fit.errors():
        rows = [
            f"<tr><td>{ERROR_NAMES[name]}</td><td>{error:,.6g}</td>"
            f"<td>{errors['constant'][name]:,.6g}</td></tr>"
            for name, error in errors["model"].items()
        ]
        header = "<tr><th></th><th>This model</th><th>A constant</th></tr>"
        body += ["<h2>Error on unseen rows</h2><table>", header, *rows, "</table>"]
    largest = max(max(column.importance for column in columns), 1e-9)
    judged = "unseen rows" if fit.test else "the training rows"
    body += [
        f'<h2>Importance</h2><p class="note">How much the loss on {judged} rises when a column '
        "is shuffled, as a share of the constant's loss. Columns that say the same thing share "
        'their importance.</p><table class="bars" style="max-width:44em">',
        *(
            f'<tr><td>{as_text(column.name)}</td><td><div class="fitted">'
            f'<i style="width:{80 * max(column.importance, 0) / largest:.1f}%"></i>'
            f"{column.importance:z.1%}</div></td></tr>"
            for column in columns
        ),
        '</table><h2>Effects</h2><p class="note">The mean prediction when every row is given each '
        f"value, for up to {MOST_EFFECTS} columns. It shows what the model does, not what causes "
        'what.</p><div class="plots">',
        *(
            f"<section><h3>{as_text(column.name)}</h3>{_plot(column, label, fit)}</section>"
            for column in columns
            if column.values is not None
        ),
        "</div>",
    ]
    return page.document(f"A model of {label}", body)


def _plot(column: Column, label: str, fit: Fit) -> str:
    assert column.values is not None and column.effect is not None
    head, values = fit.targets.head, column.values
    curves = {label: column.effect[:, 0]}
    if isinstance(head, layers.ClassHead):
        spread = np.ptp(column.effect, axis=0)
        shown = [1] if head.width == 2 else sorted(np.argsort(-spread)[:_MOST_CLASSES])
        curves = {f"P({head.classes[at]})": column.effect[:, at] for at in shown}
    figure = Figure(figsize=(4.4, 2.8), layout="constrained")
    axes = figure.subplots()
    if values.dtype == object:
        places = np.arange(len(values))[::-1]
        lines = [axes.plot(curve, places, "o")[0] for curve in curves.values()]
        axes.set_yticks(places, [report.shorten(word) for word in values], parse_math=False)
    else:
        across = values / 3600 if column.kind == schema.TIME else values
        lines = [axes.plot(across, curve, ".-")[0] for curve in curves.values()]
        axes.tick_params("x", labelrotation=30 if column.kind == schema.DATE else 0)
    axes.grid(alpha=0.3)
    # Users' text must not be read as mathematics, nor be hidden for starting with an underscore.
    legend = axes.legend(lines, [" "] * len(lines), fontsize="small")
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set(text=report.shorten(name), parse_math=False)
    figure.savefig(drawn := io.BytesIO(), format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
    return f'<img src="{source}" width="100%" alt="The effect of {as_text(column.name)}">'
