"""The report as one self-contained HTML page: no scripts, and nothing to fetch."""

import html
from collections.abc import Mapping, Sequence

from tfops.vocab import plot, report
from tfops.vocab.drift import Drift
from tfops.vocab.health import ColumnHealth, DatesHealth, WordsHealth, spell_apart
from tfops.vocab.sketch import ColumnTally, Sketch
from tfops.vocab.vocabulary import Vocabulary
from tfops.vocab.words import Words

_HEAD = """<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" \
content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">"""
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #d8dee4;
  --paper: #fff; --fitted: #0969da; --new: #d1570f; --warning: #fff3cd }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9198a1; --line: #3d444d;
  --paper: #0d1117; --fitted: #58a6ff; --new: #ffa657; --warning: #473a0c } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1240px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.2em; margin-top: 1.8em } h3 { font-size: 1em; margin: 0 }
h1, h3, p, td a { overflow-wrap: anywhere } a { color: var(--fitted) }
.scroll { overflow: auto; max-height: 27em; width: fit-content; max-width: 100% }
th { position: sticky; top: 0; background: var(--paper) }
@media print { .scroll { max-height: none } }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .9em; text-align: right; white-space: nowrap;
  border-bottom: 1px solid var(--line) }
th:first-child, td:first-child { text-align: left; padding-left: 0; white-space: normal;
  min-width: 12em }
mark, .warning { background: var(--warning); color: inherit; border-radius: 4px;
  padding: .1em .4em }
.plots { display: grid; gap: 1em; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)) }
section { border: 1px solid var(--line); border-radius: 6px; padding: .8em; break-inside: avoid }
section:target { outline: 2px solid var(--fitted) }
section p { margin: .3em 0; font-size: .9em } .note { color: var(--soft) }
svg text { font-size: 11px; fill: var(--soft) } svg path, svg polyline { fill: none }
.grid { stroke: var(--line) } .edges { stroke: var(--soft); color: var(--soft) }
.fitted { stroke: var(--fitted); color: var(--fitted); stroke-width: 2 }
.new { stroke: var(--new); color: var(--new); stroke-width: 2; stroke-dasharray: 5 3 }
.bars { width: 100%; font-size: .85em; table-layout: fixed } .bars td { border: 0; padding: 0 .4em }
.bars td:first-child { min-width: 0; width: 35%; overflow-wrap: anywhere }
.bars div { display: flex; align-items: center; gap: .4em; line-height: 1.2 }
.bars i { height: .6em; background: currentcolor; flex: none }
.bars tr + tr td { padding-top: .3em }
"""
_BARS = 8


def as_text(text: str) -> str:
    """Users' text as text. Control characters are spelt out, so none can reorder a line."""
    return html.escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))


def render(
    title: str,
    vocabulary: Vocabulary,
    health: Mapping[str, ColumnHealth],
    drifts: Sequence[Drift],
    new: Sketch | None,
) -> str:
    """The page. Plots come in order of drift, or else those with warnings first."""
    by_name = {each.name: each for each in drifts}
    names = list(by_name) or sorted(health, key=lambda name: not health[name].warnings)
    anchors = {name: f"f{index}" for index, name in enumerate(names)}
    warned = {name for name, each in health.items() if each.warnings}
    body = [f"<p>Features: {len(health):,}. With warnings: {len(warned):,}.</p>"]
    key = '<b class="fitted">━ fitted data</b> &nbsp; <b class="edges">||| edges</b>'
    if drifts:
        key += ' &nbsp; <b class="new">╍ new data</b>'
        body += [
            '<h2>Drift</h2><p class="note">From 0 to 1: the largest gap between the fitted and '
            "the new cumulative distribution, or between their missing shares. For words, the "
            "share of cells that would have to change for the two to agree.</p>",
            _table(report.drift_table(drifts), anchors, set()),
        ]
    body += [
        '<h2>Health</h2><p class="note">Ties are edges that repeat the one before.</p>',
        "<br>".join(_table(t, anchors, warned) for t in report.health_tables(health.values())),
        '<h2>Distributions</h2><p class="note">The share of values up to each value, or the share '
        f"of each common word. {key}</p>",
        '<div class="plots">',
    ]
    found = {name: tally for name, tally in (new or Sketch()).tallies.items() if tally.size}
    for name in names:
        tally = found.get(name)
        are_dates = name in vocabulary.dates
        if name in vocabulary.words:
            figure = _bars(vocabulary.words[name], tally, by_name.get(name))
        else:
            feature = vocabulary.dates[name].seconds if are_dates else vocabulary[name]
            figure = plot.draw(feature, tally and tally.distribution(), are_dates=are_dates)
        body.append(_card(anchors[name], health[name], by_name.get(name), figure))
    return document(f"Vocabulary {title}", [*body, "</div>"])


def document(title: str, body: Sequence[str]) -> str:
    """A whole page around some lines of HTML. It can run no script, and fetch nothing."""
    heading = as_text(title)
    head = f"{_HEAD}\n<title>{heading}</title><style>{_STYLE}</style></head>"
    return "\n".join([f"{head}<body>", f"<h1>{heading}</h1>", *body, "</body></html>\n"])


def _table(table: report.Table, anchors: Mapping[str, str], warned: set[str]) -> str:
    lines = ["<tr>" + "".join(f"<th>{title}</th>" for title in table.header) + "</tr>"]
    for name, *cells in table.rows:
        mark = " <mark>warning</mark>" if name in warned else ""
        first = f'<td><a href="#{anchors[name]}">{as_text(name)}</a>{mark}</td>'
        lines.append(f"<tr>{first}{''.join(f'<td>{as_text(cell)}</td>' for cell in cells)}</tr>")
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"


def _bars(words: Words, new: ColumnTally, drift: Drift | None) -> str:
    """The shares of the commonest words, of the others, and of unseen ones in the new data."""
    labels = [as_text(report.shorten(word)) for word in words.values[:_BARS]]
    shares = {"fitted": (words.counts[:_BARS] / max(words.count, 1)).tolist()}
    unseen = {"fitted": 0.0}
    if new and drift:
        shares["new"] = [new.counted[word] / new.size for word in words.values[:_BARS]]
        unseen["new"] = drift.unseen_share or 0.0
    if words.distinct > len(labels):
        labels.append("<em>other words</em>")
        shares = {k: [*each, max(1 - sum(each) - unseen[k], 0)] for k, each in shares.items()}
    if "new" in shares:
        labels.append("<em>unseen words</em>")
        shares = {kind: [*each, unseen[kind]] for kind, each in shares.items()}
    widest = max(max(each, default=0) for each in shares.values()) or 1
    rows = [
        f"<tr><td>{label}</td><td>"
        + "".join(
            f'<div class="{kind}"><i style="width:{72 * each[row] / widest:.1f}%"></i>'
            f"{as_text(report.percent(each[row]))}</div>"
            for kind, each in shares.items()
        )
        + "</td></tr>"
        for row, label in enumerate(labels)
    ]
    return f'<table class="bars">{"".join(rows)}</table>'


def _card(anchor: str, health: ColumnHealth, drift: Drift | None, figure: str) -> str:
    if isinstance(health, WordsHealth):
        facts = f"Distinct words: {report.how_many(health)}."
    elif isinstance(health, DatesHealth):
        facts = f"From {health.first} to {health.last}."
    else:
        facts = "From {} to {}.".format(*spell_apart(health.min, health.max))
    if drift:
        facts += f" Drift {drift.drift:.3f}" + ("." if drift.count else ": absent from the data.")
        facts += f" {report.unseen(drift)}" if drift.unseen_share else ""
    warnings = "".join(f'<p class="warning">{as_text(warning)}</p>' for warning in health.warnings)
    return (
        f'<section id="{anchor}"><h3>{as_text(health.name)}</h3>'
        f'<p class="note">{as_text(facts)}</p>{figure}{warnings}</section>'
    )
