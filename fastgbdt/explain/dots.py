"""Scatter plots of SHAP values: which rows to draw, their spread and their colours."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt.aliases import Floats
from fastgbdt.data.schema import Column
from fastgbdt.explain.dependence import choose_grid
from fastgbdt.explain.drawing import BLUE, GREY, LITERAL, RED, Axes, cm, colors, dates, name_ticks
from fastgbdt.explain.labels import MISSING, TIMES, printable, user_values, value_texts

_MOST_DOTS = 3000
_SWARM_BINS = 60
_LOW_TO_HIGH = colors.LinearSegmentedColormap.from_list("low to high", [BLUE, "#a77fb5", RED])
_DISTINCT = [BLUE, RED, "#e6a52e", "#3d9e6c", "#a77fb5", "#56c1d6", "#8c5a44"]


class Shading(NamedTuple):
    """Each dot's place from 0 to 1 on a scale of colours, or NaN for grey, and the scale's labels."""

    places: Floats
    scale: colors.Colormap
    ticks: dict[float, str]

    def colours(self) -> Floats:
        return np.asarray(self.scale.with_extremes(bad=GREY)(self.places))


def sample(n_rows: int) -> NDArray[np.int64]:
    """The rows to draw, shuffled so that no part of a sorted table hides the rest."""
    return np.random.default_rng(0).permutation(n_rows)[:_MOST_DOTS]


def by_rank(column: Column, cells: NDArray[Any]) -> Shading:
    """Ranks, unlike values, keep a few outliers from using up the scale. Categories have no rank."""
    places, present = np.full(len(cells), np.nan), ~np.isnan(cells)
    if column.categories is None and present.any():
        ordered = np.sort(cells[present])
        ranks = np.searchsorted(ordered, cells[present]) + np.searchsorted(ordered, cells[present], "right")
        places[present] = (ranks - ranks.min()) / max(np.ptp(ranks), 1)
    return Shading(places, _LOW_TO_HIGH, {0: "low", 1: "high"})


def by_category(column: Column, cells: NDArray[Any]) -> Shading:
    """The commonest categories get a colour each."""
    codes = choose_grid(column, cells, len(_DISTINCT))
    middles = [(index + 0.5) / len(codes) for index in range(len(codes))]
    places = np.select([cells == code for code in codes], middles, np.nan)
    ticks = dict(zip(middles, (printable(text, 20) for text in value_texts(column, codes)), strict=True))
    return Shading(places, colors.ListedColormap(_DISTINCT[: len(codes)]), ticks)


def colour_bar(ax: Axes, shading: Shading, label: str) -> None:
    bar = ax.figure.colorbar(cm.ScalarMappable(cmap=shading.scale), ax=ax, aspect=40, pad=0.02)
    bar.set_ticks(list(shading.ticks), labels=list(shading.ticks.values()), **LITERAL)
    bar.set_label(label, **LITERAL)
    bar.outline.set_visible(False)


def swarm(values: Floats) -> Floats:
    """Offsets of up to 0.4 either way, which spread dots wider where more of them lie together."""
    if not len(values):
        return values
    bins = np.rint(_SWARM_BINS * (values - values.min()) / (np.ptp(values) or 1)).astype(np.intp)
    crowding = np.sqrt(np.bincount(bins)[bins] - 1)
    return np.asarray(
        np.random.default_rng(0).uniform(-0.4, 0.4, len(bins)) * crowding / (crowding.max() or 1)
    )


def scatter(ax: Axes, x: NDArray[Any], y: Floats, shading: Shading | None) -> None:
    colours: Any = BLUE if shading is None else shading.colours()
    area = 9 if len(y) > 300 else 20
    ax.scatter(x, y, s=area, color=colours, alpha=0.7, linewidths=0, rasterized=True, label="SHAP value")


def against_numbers(
    ax: Axes, column: Column, x: Floats, y: Floats, shading: Shading | None, grid: Floats, curve: Floats
) -> None:
    """Rows whose value is missing are marks on the left edge."""

    def placed(numbers: Floats) -> NDArray[Any]:
        return numbers / 1e6 if column.kind == "duration" else user_values(column, numbers)

    scatter(ax, placed(x), y, shading)
    ax.plot(placed(grid), curve, color="black", linewidth=1.5, label="partial dependence")
    if (missing := y[np.isnan(x)]).size:
        edge = ax.get_yaxis_transform()
        ax.plot(np.zeros(len(missing)), missing, "_", color=GREY, ms=16, transform=edge, label="missing")
    if column.kind == "duration":
        ax.xaxis.set_major_formatter("{x:g} s")
    elif column.kind in TIMES:
        concise = dates.ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(concise)


def against_categories(
    ax: Axes, column: Column, x: Floats, y: Floats, shading: Shading | None, grid: Floats, curve: Floats
) -> None:
    """Categories go in order of their effect, then the rarer ones together, then missing values."""
    order = np.argsort(curve)[: np.isfinite(grid).sum()]
    names = [printable(text, 20) for text in value_texts(column, grid[order])]
    groups = [x == code for code in grid[order]]
    for name, members in {"(others)": ~np.isin(x, grid) & ~np.isnan(x), MISSING: np.isnan(x)}.items():
        if members.any():
            names.append(name)
            groups.append(members)
    places = np.empty(len(x))
    for place, members in enumerate(groups):
        places[members] = place + swarm(y[members])
    scatter(ax, places, y, shading)
    middles = np.arange(len(order))
    ax.hlines(curve[order], middles - 0.4, middles + 0.4, color="black", label="partial dependence")
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, names, **(slanted if max(map(len, names)) * len(names) > 60 else {}))
