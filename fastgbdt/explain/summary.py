"""A fitted model in a few lines, for a terminal and for a notebook."""

import html
from collections import Counter

import numpy as np

from fastgbdt.explain.labels import Fitted, column_names, printable
from fastgbdt.explain.structure import importances, split_counts

_COLUMNS_SHOWN = 10
_CLASSES_SHOWN = 6
_BAR_CHARACTERS = 20


def summary_text(model: Fitted) -> str:
    """Names come last on their lines, so that wide characters spoil no alignment."""
    lines = ["fastgbdt model", *(f"  {label:<9}{text}" for label, text in _facts(model).items())]
    if leaders := _leaders(model):
        lines += ["", f"  {'Gain':>6}  {'':{_BAR_CHARACTERS}}  {'Splits':>7}  Column"]
    for name, share, length, n_splits in leaders:
        bar = "#" * round(length * _BAR_CHARACTERS)
        lines.append(f"  {share:6.1%}  {bar:{_BAR_CHARACTERS}}  {n_splits:7,}  {name}")
    return "\n".join(lines)


def summary_html(model: Fitted) -> str:
    """Styles are inline and leave text colours alone, to suit any notebook's theme."""

    def row(*cells: tuple[str, str], tag: str = "td") -> str:
        style = "padding:2px 10px;white-space:pre-wrap;text-align:"
        return (
            "<tr>" + "".join(f'<{tag} style="{style}{side}">{cell}</{tag}>' for side, cell in cells) + "</tr>"
        )

    def text(words: str) -> tuple[str, str]:
        # Notebooks typeset what lies between dollar signs as mathematics, except in these elements.
        return "left", f'<span class="tex2jax_ignore mathjax_ignore">{html.escape(words)}</span>'

    tables = [
        "".join(row(("left", f"<b>{label}</b>"), text(words)) for label, words in _facts(model).items())
    ]
    if leaders := _leaders(model):
        rows = [row(("left", "Column"), ("right", "Gain"), ("left", ""), ("right", "Splits"), tag="th")]
        for name, share, length, n_splits in leaders:
            bar = f'<div style="width:{length * 10:.2f}em;height:0.8em;background:#3b7dbf"></div>'
            rows.append(row(text(name), ("right", f"{share:.1%}"), ("left", bar), ("right", f"{n_splits:,}")))
        tables.append("".join(rows))
    body = "".join(f'<table style="margin:0.5em 0">{table}</table>' for table in tables)
    return f"<div><b>fastgbdt model</b>{body}</div>"


def _facts(model: Fitted) -> dict[str, str]:
    forest, columns = model.forest, model.schema.columns
    settings = [printable(f"{name}={value}") for name, value in model.loss_parameters.items()]
    facts = {"Loss": printable(model.loss_name) + (f" ({', '.join(settings)})" if settings else "")}
    if model.classes is not None:
        labels = [printable(label, 20) for label in model.classes[:_CLASSES_SHOWN]]
        rest = len(model.classes) - len(labels)
        facts["Classes"] = ", ".join(labels) + (f" and {rest:,} more" if rest else "")
    elif forest.n_outputs > 1:
        facts["Outputs"] = f"{forest.n_outputs:,}"
    facts["Trees"] = f"{forest.n_trees:,}"
    if forest.n_trees:
        leaves = np.diff(forest.tree_starts) // 2 + 1
        rounds = f" ({forest.trees_per_round:,} a round)" if forest.trees_per_round > 1 else ""
        span = f"{leaves.min():,} to " if leaves.min() < leaves.max() else ""
        facts["Trees"] += f"{rounds}, of {span}{leaves.max():,} {'leaves' if leaves.max() > 1 else 'leaf'}"
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(c.kind for c in columns).most_common())
    n_used = np.count_nonzero(split_counts(forest, model.schema))
    facts["Columns"] = f"{len(columns):,} ({kinds}), {n_used:,} used"
    return facts


def _leaders(model: Fitted) -> list[tuple[str, float, float, int]]:
    """The columns with most gain: name, share of the gain, share of the first one's gain, and splits."""
    shares, counts = importances(model.forest, model.schema), split_counts(model.forest, model.schema)
    order = np.argsort(-shares, kind="stable")[:_COLUMNS_SHOWN]
    names = column_names(model.schema)
    return [
        (printable(names[i]), shares[i], shares[i] / shares[order[0]], counts[i])
        for i in order
        if shares[i] > 0
    ]
