"""What the plots share: matplotlib, colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

from fastgbdt.extras import needs_extra

with needs_extra("plot"):
    from matplotlib import cm, colors, dates, pyplot
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

__all__ = ["Axes", "cm", "colors", "dates"]

BLUE, RED, GREY = "#3b7dbf", "#d6493e", "#9a9a9a"
# Without these, a name with two dollar signs is typeset as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is None:
        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def listing(ax: Axes | None, labels: Sequence[str]) -> Axes:
    """Axes with one row a label. Row i is at y = i, and the first is at the top."""
    ax = axes(ax, 8, 1 + 0.32 * max(len(labels), 3))
    name_ticks(ax.yaxis, labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


def name_ticks(axis: Axis, labels: Sequence[str], **style: Any) -> None:
    axis.set_ticks(range(len(labels)), labels, **LITERAL, **style)
