"""Plots of a ``Model`` or a fitted estimator. Each draws on ``ax``, or a new figure, and returns the axes.

``output`` picks one of several outputs, by position or by a class's text.
"""

import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.sources import open_table
from fastgbdt.explain import dots, drawing, structure
from fastgbdt.explain.drawing import BLUE, GREY, LITERAL, RED, Axes
from fastgbdt.explain.explainer import Explainer
from fastgbdt.explain.labels import number_text, printable, value_texts
from fastgbdt.explain.tree_plot import draw_tree

__all__ = ["dependence", "importance", "learning_curve", "shap_summary", "tree", "waterfall"]

_CATEGORIES_SHOWN = 20


def learning_curve(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """The training and validation scores after each round."""
    curves = {"training": "train_score_", "validation": "validation_score_"}
    scores = {name: np.asarray(getattr(estimator, attribute, ())) for name, attribute in curves.items()}
    if not any(map(len, scores.values())):
        raise ValueError("No scores were recorded: pass an estimator that was fitted with early stopping.")
    ax = drawing.axes(ax, 7, 4)
    is_loss = estimator.scoring == "loss"
    for (name, curve), colour in zip(scores.items(), (BLUE, RED), strict=True):
        if len(curve):
            ax.plot(-curve if is_loss else curve, color=colour, label=name)
    if len(scores["validation"]):
        best = int(np.argmax(scores["validation"]))
        ax.axvline(best, color=GREY, linestyle=":", label=f"best: round {best}")
    ax.locator_params("x", integer=True)
    ax.set_xlabel("round")
    ax.set_ylabel(printable(estimator.scoring) if isinstance(estimator.scoring, str) else "score", **LITERAL)
    ax.legend(frameon=False)
    return ax


def importance(
    model: Any, *, by: Literal["gain", "splits"] = "gain", top: int = 20, ax: Axes | None = None
) -> Axes:
    """The ``top`` columns, by their share of the gain or their number of splits."""
    if by not in ("gain", "splits"):
        raise ValueError(f'by must be "gain" or "splits", not {by!r}.')
    explainer = _explainer(model)
    measure = structure.importances if by == "gain" else structure.split_counts
    sizes = measure(explainer.forest, explainer.schema) * (100 if by == "gain" else 1)
    order = _largest(sizes, top)
    ax = drawing.listing(ax, [printable(explainer.column_names[column]) for column in order])
    bars = ax.barh(range(len(order)), sizes[order], 0.7, color=BLUE)
    ax.bar_label(bars, fmt="{:.1f}" if by == "gain" else "{:,.0f}", padding=3, size="small")
    ax.margins(x=0.08)
    ax.set_xlabel("share of gain (%)" if by == "gain" else "splits")
    return ax


def shap_summary(model: Any, X: Any, *, output: int | str = 0, top: int = 15, ax: Axes | None = None) -> Axes:
    """A dot for each row in each of the ``top`` columns, coloured by the rank of the row's value."""
    explainer = _explainer(model)
    values, output = _shap_values(explainer, X, output)
    order, rows = _largest(np.abs(values).mean(axis=0), top), dots.sample(len(values))
    cells = open_table(explainer.read_columns(X))
    ax = drawing.listing(ax, [printable(explainer.column_names[column]) for column in order])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for line, column in enumerate(order):
        shading = dots.by_rank(explainer.schema.columns[column], cells.column(column)[rows])
        dots.scatter(ax, values[rows, column], line + dots.swarm(values[rows, column]), shading)
    dots.colour_bar(ax, shading, "column's value")
    ax.set_xlabel(f"SHAP value: change in {explainer.score_names[output]}", **LITERAL)
    return ax


def waterfall(model: Any, row: Any, *, output: int | str = 0, top: int = 12, ax: Axes | None = None) -> Axes:
    """How the columns of one row, a dict or a table, lead from the expected raw score to its own."""
    explainer = _explainer(model)
    values, output = _shap_values(explainer, row, output)
    if len(values) != 1:
        raise ValueError(f"A waterfall explains one row, not {len(values)}.")
    order, cells = _largest(np.abs(values[0]), top), open_table(explainer.read_columns(row))
    steps, names = list(values[0, order]), []
    for column in order:
        (text,) = value_texts(explainer.schema.columns[column], cells.column(column).astype(np.float64), 4)
        names.append(f"{printable(explainer.column_names[column], 30)} = {printable(text, 30)}")
    if n_others := values.shape[1] - len(order):
        steps.append(np.delete(values[0], order).sum())
        names.append(f"{n_others:,} other column{'s' * (n_others > 1)}")
    # The sum runs upwards, so that the largest step comes last and lands at the top.
    ends = np.cumsum([np.atleast_1d(explainer.expected_value)[output], *steps[::-1]])[::-1]
    ax = drawing.listing(ax, names)
    lines = np.arange(len(steps))
    bars = ax.barh(lines, steps, 0.7, ends[1:], color=[RED if step >= 0 else BLUE for step in steps])
    ax.bar_label(
        bars, ["+" * int(step >= 0) + number_text(step, 3) for step in steps], padding=3, size="small"
    )
    ax.vlines(ends[1:-1], lines[:-1], lines[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.axvline(ends[-1], color=GREY, linestyle=":", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.14)
    ax.set_title(f"From the expected {number_text(ends[-1], 4)} to {number_text(ends[0], 4)}", size="medium")
    ax.set_xlabel(explainer.score_names[output], **LITERAL)
    return ax


def dependence(
    model: Any,
    X: Any,
    column: int | str,
    *,
    color: int | str | None = None,
    output: int | str = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each row's SHAP value against one column, with the partial dependence less the expected value.

    ``color`` is a second column, which colours the dots.
    """
    explainer = _explainer(model)
    position, second = explainer.find_columns([column, column if color is None else color])
    described = explainer.schema.columns[position]
    values, output = _shap_values(explainer, X, output)
    size = 50 if described.categories is None else _CATEGORIES_SHOWN
    grids, average = explainer.dependence_in_numbers(X, position, size, None)
    grid, curve = grids[position], average[:, output] - np.atleast_1d(explainer.expected_value)[output]
    cells, rows = open_table(explainer.read_columns(X)), dots.sample(len(values))
    x, y = cells.column(position)[rows].astype(np.float64), values[rows, position]

    ax = drawing.axes(ax, 7.5, 4.5)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    shading = None
    if color is not None:
        shade = dots.by_rank if explainer.schema.columns[second].categories is None else dots.by_category
        shading = shade(explainer.schema.columns[second], cells.column(second)[rows])
        dots.colour_bar(ax, shading, printable(explainer.column_names[second]))
    draw = dots.against_numbers if described.categories is None else dots.against_categories
    draw(ax, described, x, y, shading, grid, curve)
    ax.set_xlabel(printable(explainer.column_names[position], 80), **LITERAL)
    ax.set_ylabel(f"change in {explainer.score_names[output]}", **LITERAL)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    return ax


def tree(model: Any, index: int = 0, *, max_depth: int = 5, ax: Axes | None = None) -> Axes:
    """One tree's first levels. A leaf shows its value and its share of the training weight."""
    explainer = _explainer(model)
    if not 0 <= operator.index(index) < explainer.forest.n_trees:
        raise ValueError(f"There is no tree {index}: the model has {explainer.forest.n_trees}.")
    return draw_tree(explainer.forest, explainer.schema, index, max_depth, ax)


def _explainer(model: Any) -> Explainer:
    explainer = getattr(getattr(model, "model_", model), "explainer", None)
    if not isinstance(explainer, Explainer):
        raise TypeError(f"Plots need a fastgbdt Model or fitted estimator, not this {type(model).__name__}.")
    return explainer


def _shap_values(explainer: Explainer, X: Any, output: int | str) -> tuple[NDArray[np.float64], int]:
    """One output's SHAP values, and its position."""
    names = explainer.output_names
    if output not in (names if isinstance(output, str) else range(len(names))):
        raise ValueError(
            f"output must be a position below {len(names)} or one of {names[:20]}, not {output!r}."
        )
    output = names.index(output) if isinstance(output, str) else operator.index(output)
    values = explainer.shap_values(X)
    if not len(values):
        raise ValueError("There are no rows to plot.")
    return np.atleast_3d(values)[..., output], output


def _largest(sizes: NDArray[Any], top: int) -> list[int]:
    if operator.index(top) < 1:
        raise ValueError(f"top must be at least 1, not {top}.")
    return list(map(int, np.argsort(-sizes, kind="stable")[:top]))
