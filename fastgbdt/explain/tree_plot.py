"""Draw one tree, with its root at the left and one leaf a line."""

from dataclasses import dataclass

import numpy as np

from fastgbdt.data.schema import Schema
from fastgbdt.explain.drawing import BLUE, GREY, LITERAL, RED, Axes, axes
from fastgbdt.explain.labels import number_text
from fastgbdt.explain.structure import Rules
from fastgbdt.trees.forest import LEAF, Forest

_VALUES_SHOWN = 3
# Lengths are in inches.
_LINE, _CHARACTER, _GAP, _FONT_SIZE = 0.34, 0.075, 0.55, 9


@dataclass
class _Box:
    text: str
    colour: str
    depth: int
    weight: float  # its share of the root's cover
    parent: _Box | None
    branch: str  # the answer that leads here
    y: float = 0.0


def draw_tree(forest: Forest, schema: Schema, index: int, max_depth: int, ax: Axes | None) -> Axes:
    boxes, n_lines = _lay_out(forest, schema, index, max_depth)
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    for box in boxes:
        widths[box.depth] = max(widths[box.depth], _CHARACTER * len(box.text) + _GAP)
    starts = np.append(0, np.cumsum(widths))
    ax = axes(ax, max(starts[-1] + 0.2, 4), _LINE * n_lines + 0.6)
    for box in boxes:
        x = starts[box.depth]
        frame = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": box.colour}
        ax.text(x, box.y, box.text, size=_FONT_SIZE, color="black", va="center", bbox=frame, **LITERAL)
        if box.parent is not None:
            bend = x - _GAP + 0.1
            path = [starts[box.depth - 1], bend, bend, x], [box.parent.y, box.parent.y, box.y, box.y]
            ax.plot(*path, color="#b8b8b8", linewidth=0.6 + 4 * box.weight, solid_capstyle="butt", zorder=1)
            place = {"xytext": (-6, 3), "textcoords": "offset points", "ha": "right"}
            ax.annotate(box.branch, (x, box.y), size=_FONT_SIZE - 2, **place)  # type: ignore[arg-type]
    ax.set(xlim=(-0.1, max(starts[-1], 3.8)), ylim=(n_lines - 0.4, -0.8))
    ax.set_title(f"Tree {index}    (missing values follow the *)", loc="left", size=_FONT_SIZE + 1)
    ax.set_axis_off()
    return ax


def _lay_out(forest: Forest, schema: Schema, index: int, max_depth: int) -> tuple[list[_Box], int]:
    """The boxes, parents first, and the number of lines that they fill."""
    root, rules = int(forest.tree_starts[index]), Rules(forest, schema)
    boxes: list[_Box] = []
    pending: list[tuple[int, _Box | None, str]] = [(root, None, "")]
    n_lines, total = 0, forest.nodes["cover"][root]
    while pending:
        position, parent, branch = pending.pop()
        node, depth = forest.nodes[position], 0 if parent is None else parent.depth + 1
        box = _Box("", GREY, depth, min(node["cover"] / total, 1) if total > 0 else 0, parent, branch)
        boxes.append(box)
        if node["feature"] != LEAF and depth < max_depth:
            box.text, missing_left = rules.condition(position)
            left = root + int(node["left"])
            pending += [
                (left + 1, box, "no" + "*" * (not missing_left)),
                (left, box, "yes" + "*" * missing_left),
            ]
            continue
        box.text, box.colour = _leaf(forest, position) if node["feature"] == LEAF else ("more splits", GREY)
        box.text += f"  ({box.weight:.1%})"
        box.y, n_lines = n_lines, n_lines + 1
    for box in reversed(boxes):
        if box.parent is not None:
            box.parent.y += box.y / 2
    return boxes, n_lines


def _leaf(forest: Forest, position: int) -> tuple[str, str]:
    values = forest.values[position]
    texts = ["+" * int(value >= 0) + number_text(value, 3) for value in values[:_VALUES_SHOWN]]
    colour = RED if values.min() >= 0 else BLUE if values.max() < 0 else GREY
    return ", ".join(texts + ["..."] * (len(values) > len(texts))), colour
