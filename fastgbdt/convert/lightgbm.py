"""Read LightGBM's text format."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.convert.assembly import (
    Tree,
    build_forest,
    build_schema,
    default_classes,
    inexact,
    read_classes,
    settle_link,
)
from fastgbdt.data.schema import Schema
from fastgbdt.model.model import Model
from fastgbdt.trees.forest import codes_in

# The loss's name here, where it is the same loss and has no parameters, and the link.
_OBJECTIVES = {
    "regression": ("squared_error", "identity"),
    "regression_l1": ("absolute_error", "identity"),
    **dict.fromkeys(["huber", "fair", "quantile", "mape", "rank_xendcg", "custom"], (None, "identity")),
    "lambdarank": ("lambdarank", "identity"),
    "poisson": ("poisson", "log"),
    "gamma": ("gamma", "log"),
    "tweedie": (None, "log"),
    "binary": ("log_loss", "logit"),
    "cross_entropy": ("log_loss", "logit"),
    "multiclass": ("log_loss", "softmax"),
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads any value of at most this size as 0
_BY_CATEGORY, _DEFAULT_LEFT = 1, 2  # bits of decision_type; the next two bits say what counts as missing
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2


def from_estimator(estimator: Any) -> Model:
    if estimator.get_params().get("pred_early_stop"):
        raise inexact("it skips trees once a class seems settled (pred_early_stop); convert its booster")
    model = from_text(estimator.booster_.model_to_string(), estimator)
    return model if model.classes is None else replace(model, classes=read_classes(estimator))


def from_booster(booster: Any) -> Model:
    # Like its predictions, the text stops at the best iteration.
    return from_text(booster.model_to_string())


def from_text(text: str, estimator: Any = None) -> Model:
    body, _, footer = text.replace("\r\n", "\n").partition("\nend of trees\n")
    if not footer.rstrip().rpartition("\n")[2].startswith(("end of parameters", "pandas_categorical:")):
        raise ValueError("its end is missing")
    header, *blocks = map(_entries, re.split(r"\nTree=\d+\n", body))
    if header["version"] not in ("v2", "v3", "v4"):
        raise inexact(f"its format, {header['version']}, is not known")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(blocks):
        raise ValueError("the number of trees is not the header's")

    objective, *options = header.get("objective", "custom").split()
    if objective not in _OBJECTIVES or "sqrt" in options:
        raise inexact(f"no link matches the objective {header['objective']!r}")
    loss, link = _OBJECTIVES[objective]
    link = settle_link(link, estimator, objective)

    n_outputs = int(header["num_tree_per_iteration"])
    if not 1 <= n_outputs <= max(1, len(blocks)):
        raise ValueError("the trees do not fill one round")
    scale = next((float(option[8:]) for option in options if option.startswith("sigmoid:")), 1.0)
    if "average_output" in header:  # a random forest
        scale *= n_outputs / len(blocks)
    trees = [_read_tree(block, scale) for block in blocks]
    schema = _read_schema(header, footer)
    outputs = np.arange(len(trees)) % n_outputs
    forest = build_forest(trees, outputs, np.zeros(n_outputs), n_outputs, len(schema.features))
    loss = loss or f"LightGBM {objective}"
    return Model(schema, forest, loss, link, classes=default_classes(link, n_outputs))


def _entries(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _read_tree(block: dict[str, str], scale: float) -> Tree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    if block.get("is_linear", "0") != "0":
        raise inexact("it has linear models in its leaves (linear_tree)")
    n_splits = int(block["num_leaves"]) - 1

    def read(key: str, dtype: type, size: int = n_splits) -> NDArray[Any]:
        values: NDArray[Any] = np.array(block[key].split(), dtype)
        if len(values) != size:
            raise ValueError(f"{key} has {len(values)} entries, not {size}")
        return values

    def with_leaves(values: NDArray[Any], filler: int = 0) -> NDArray[Any]:
        return np.append(values, np.full(n_splits + 1, filler))

    def children(key: str) -> NDArray[np.int64]:
        child = read(key, np.int64)
        return with_leaves(np.where(child < 0, n_splits + ~child, child), -1)

    leaf_values = read("leaf_value", float, n_splits + 1)  # first, so that it bears out the stated size
    values = np.append(np.zeros(n_splits), leaf_values * scale)
    leaf_count = read("leaf_count", np.int64, n_splits + 1) if block["leaf_count"] else [1]
    count = np.append(read("internal_count", np.int64), leaf_count)
    decision, threshold = read("decision_type", np.int64), read("threshold", float)
    fields = {
        "feature": with_leaves(read("split_feature", np.int32)),
        "threshold": with_leaves(_around_zero(threshold)),
        "missing_left": with_leaves(_missing_left(decision, _around_zero(threshold))),
        "gain": with_leaves(read("split_gain", float)),
        "cover": count,  # as in LightGBM's own SHAP values
        "count": count,
    }
    codes_left = {}
    if n_sets := int(block["num_cat"]):
        bounds = read("cat_boundaries", np.int64, n_sets + 1)
        words = read("cat_threshold", np.uint32, bounds[-1])
    for node in np.flatnonzero(decision & _BY_CATEGORY):
        if not 0 <= (index := int(threshold[node])) < n_sets:
            raise ValueError("a split names a category set that does not exist")
        codes_left[int(node)] = codes_in(words[bounds[index] : bounds[index + 1]])
    return Tree(children("left_child"), children("right_child"), values[:, None], fields, codes_left)


def _around_zero(threshold: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move thresholds out of the band that LightGBM reads as 0, so that all of it goes the way of 0."""
    edge = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    return np.where(np.abs(threshold) <= _ZERO, edge, threshold)


def _missing_left(decision: NDArray[np.int64], threshold: NDArray[np.float64]) -> NDArray[np.bool_]:
    """NaN goes right of a category set, and with 0 unless the split saw NaN in training."""
    by_threshold, missing = decision & _BY_CATEGORY == 0, decision >> 2 & 3
    default_left, zero_left = decision & _DEFAULT_LEFT != 0, threshold >= 0
    if (by_threshold & (missing == _ZERO_IS_MISSING) & (default_left != zero_left)).any():
        raise inexact("it sends zeros apart from the values around them (zero_as_missing)")
    return np.asarray(by_threshold & np.where(missing == _NAN_IS_MISSING, default_left, zero_left))


def _read_schema(header: dict[str, str], footer: str) -> Schema:
    names: Sequence[str | None] = header["feature_names"].split(" ")
    # "[least:greatest]" for a number, the codes between colons for a category, "none" for an unused column.
    ranges = header["feature_infos"].split(" ")
    if not len(names) == len(ranges) == int(header["max_feature_idx"]) + 1:
        raise ValueError("the header disagrees with itself on the number of features")
    n_codes = {
        column: max(0, *map(int, codes.split(":"))) + 1
        for column, codes in enumerate(ranges)
        if codes != "none" and not codes.startswith("[")
    }
    if list(names) == [f"Column_{column}" for column in range(len(names))]:
        names = [None] * len(names)
    found = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    lists = (found and json.loads(found[1])) or []
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    categorical = sorted(map(int, declared[1].split(",")) if declared else n_codes)
    return build_schema(names, _place_categories(lists, ranges, categorical), n_codes)


def _place_categories(
    lists: list[list[Any]], ranges: list[str], categorical: list[int]
) -> dict[int, list[Any]]:
    """LightGBM lists the categories of a dataframe's category columns, in order, but not which those are.

    As a rule they are its categorical features. An ordered category, though, is split as a number, and a
    column of integers may be declared categorical. The columns' ranges must then leave only one choice.
    """

    def fits(column: int, categories: list[Any]) -> bool:
        values = [] if ranges[column] == "none" else map(float, ranges[column].strip("[]").split(":"))
        least = 0 if ranges[column].startswith("[") else -1
        return all(value.is_integer() and least <= value < len(categories) for value in values)

    def earliest(columns: Sequence[int], wanted: list[list[Any]]) -> list[int]:
        remaining = iter(columns)
        return [next((column for column in remaining if fits(column, each)), -1) for each in wanted]

    places = earliest(categorical, lists)
    if lists and places != categorical:
        places = earliest(range(len(ranges)), lists)
        if -1 in places or places[::-1] != earliest(range(len(ranges))[::-1], lists[::-1]):
            raise inexact(
                "LightGBM does not record which columns were pandas categories, and with ordered categories "
                "or an explicit categorical_feature, several could be. Train it on their codes instead"
            )
    return dict(zip(places, lists, strict=True))
