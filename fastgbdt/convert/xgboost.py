"""Read XGBoost's model document, parsed from JSON or UBJSON."""

import json
import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.convert import ubjson
from fastgbdt.convert.assembly import Tree, build_forest, build_schema, default_classes, inexact, settle_link
from fastgbdt.data.schema import Schema
from fastgbdt.model.model import Model

# The loss's name here, where it is the same loss and has no parameters, and the link.
_OBJECTIVES = {
    **dict.fromkeys(["reg:squarederror", "reg:linear"], ("squared_error", "identity")),
    "reg:absoluteerror": ("absolute_error", "identity"),
    **dict.fromkeys(["reg:squaredlogerror", "reg:pseudohubererror", "reg:quantileerror"], (None, "identity")),
    **dict.fromkeys(["rank:pairwise", "rank:map", "binary:logitraw"], (None, "identity")),
    "rank:ndcg": ("lambdarank", "identity"),
    "count:poisson": ("poisson", "log"),
    "reg:gamma": ("gamma", "log"),
    **dict.fromkeys(["reg:tweedie", "survival:cox", "survival:aft"], (None, "log")),
    "reg:logistic": (None, "probability"),
    "binary:logistic": ("log_loss", "logit"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], ("log_loss", "softmax")),
}
# Unsigned categories are stored in signed arrays, with a number for their true type.
_UNSIGNED = {10: np.uint8, 12: np.uint16, 14: np.uint32, 16: np.uint64}
_LIMIT = 2**24  # XGBoost's own for category codes, and ample for features and outputs


def from_estimator(estimator: Any) -> Model:
    if estimator.missing is not None and not np.isnan(estimator.missing):
        raise inexact(f"it reads {estimator.missing} as a missing value (missing=)")
    return from_booster(estimator.get_booster(), estimator)


def from_booster(booster: Any, estimator: Any = None) -> Model:
    return from_document(ubjson.loads(bytes(booster.save_raw("ubj"))), estimator)


def from_document(document: dict[str, Any], estimator: Any = None) -> Model:
    learner, version = document["learner"], tuple(document["version"])
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise inexact(f"its booster is {booster['name']}, which has no trees")
    n_features = int(sizes["num_feature"])
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    model = booster.get("gbtree", booster)["model"]
    _check_sizes(n_features, n_outputs, model["trees"])
    names = learner.get("feature_names") or [None] * n_features
    if len(names) != n_features:
        raise ValueError("the feature names do not match the number of features")
    loss, link = _read_objective(document, n_outputs, estimator)

    weights = booster.get("weight_drop", model.get("weight_drop", np.ones(len(model["trees"]))))
    trees = [_read_tree(*pair) for pair in zip(model["trees"], _widened(weights), strict=True)]
    width = trees[0].values.shape[1] if trees else 1
    trees_per_round = int(model["gbtree_model_param"].get("num_parallel_tree", 1)) * n_outputs // width
    baseline = _read_baseline(sizes["base_score"], link, n_outputs, version)
    forest = build_forest(trees, model["tree_info"], baseline, trees_per_round, n_features)
    # An estimator predicts up to its best iteration, and a bare booster with every tree.
    attributes = learner["attributes"]
    if "best_iteration" in attributes and (estimator is not None or "scikit_learn" in attributes):
        forest = forest.first_rounds(int(attributes["best_iteration"]) + 1)
    schema = _read_schema(names, model, trees, version)
    return Model(schema, forest, loss, link, classes=default_classes(link, n_outputs))


def _check_sizes(n_features: int, n_outputs: int, trees: list[Any]) -> None:
    """Memory is taken for each feature and output, so the trees must bear their numbers out."""
    if not (0 < n_features < _LIMIT and 0 < n_outputs < _LIMIT):
        raise ValueError("the number of features or outputs is out of range")
    for stated in (tree["tree_param"] for tree in trees[-1:]):
        most_outputs = len(trees) * max(1, int(stated["size_leaf_vector"]))
        if int(stated["num_feature"]) not in (0, n_features) or n_outputs > most_outputs:
            raise ValueError("the trees disagree with the number of features or outputs")


def _read_objective(document: dict[str, Any], n_outputs: int, estimator: Any) -> tuple[str, str]:
    objective = document["learner"]["objective"]["name"]
    if objective not in _OBJECTIVES:
        raise inexact(f"no link matches the objective {objective!r}")
    loss, link = _OBJECTIVES[objective]
    if n_outputs > 1 and link == "logit":
        link = "independent_logits"
    if n_outputs > 1 and objective == "reg:quantileerror" and tuple(document["version"]) >= (3, 4):
        link = "sort"
    return loss or f"XGBoost {objective}", settle_link(link, estimator, objective)


def _widened(values: Any) -> NDArray[np.float64]:
    """JSON holds the shortest decimal of each float32, which is another number when read as a float64."""
    return np.asarray(values, np.float32).astype(np.float64)


def _read_baseline(text: str, link: str, n_outputs: int, version: tuple[int, ...]) -> NDArray[np.float64]:
    """The base score is on the scale of the predictions, except for softmax."""
    score = np.broadcast_to(_widened(json.loads(text)), n_outputs)
    if link in ("logit", "independent_logits", "probability"):
        # As XGBoost does it: near 1, rounding to float32 moves the logit by up to 0.07.
        share, margin = score.astype(np.float32), np.float32(1e-6 if version >= (3, 2) else 0)
        return -np.log(_widened(1 / share.clip(margin, 1 - margin) - 1))
    return np.log(score) if link == "log" else score


def _read_tree(tree: dict[str, Any], weight: float) -> Tree:
    left, right = np.array(tree["left_children"], np.int64), np.array(tree["right_children"], np.int64)
    condition, is_leaf = _widened(tree["split_conditions"]), left < 0
    values = np.where(is_leaf, condition, 0)[:, None]
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "sum_hessian" not in tree:
            raise inexact("its multi_output_tree trees are from an XGBoost that stores no covers for them")
        values = _widened(tree["leaf_weights"]).reshape(-1, width)[np.where(is_leaf, right, 0)]

    codes, sets = np.array(tree.get("categories", []), np.int64), {}
    if ((codes < 0) | (codes >= _LIMIT)).any():
        raise ValueError("a category code is out of range")
    segments = (tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*segments, strict=True):
        sets[int(node)] = codes[start : start + size]
    # Two splits swap their children: a set's members go right, and `x < -inf` is the reverse of `x <= inf`.
    swap = ~is_leaf & (condition == -np.inf)
    threshold = np.where(swap, np.inf, _last_value_below(condition))
    swap[list(sets)] = ~is_leaf[list(sets)]
    fields = {
        "feature": np.array(tree["split_indices"], np.int32),
        "threshold": threshold,
        "missing_left": np.array(tree["default_left"], bool) ^ swap,
        "gain": _widened(tree["loss_changes"]),
        "cover": _widened(tree["sum_hessian"]),  # as in XGBoost's own SHAP values; it keeps no counts
    }
    return Tree(np.where(swap, right, left), np.where(swap, left, right), values * weight, fields, sets)


def _last_value_below(condition: NDArray[np.float64]) -> NDArray[np.float64]:
    """XGBoost rounds an input to float32 and tests ``<``. This is the greatest float64 that passes."""
    with np.errstate(over="ignore", invalid="ignore"):
        previous = np.nextafter(condition.astype(np.float32), np.float32(-np.inf)).astype(np.float64)
        # Rounding treats infinity as if it were the next power of two.
        midpoint = (np.maximum(previous, -(2.0**128)) + np.minimum(condition, 2.0**128)) / 2
        passes = midpoint.astype(np.float32) < condition
        return np.asarray(np.where(passes, midpoint, np.nextafter(midpoint, -np.inf)), np.float64)


def _read_schema(
    names: list[Any], model: dict[str, Any], trees: list[Tree], version: tuple[int, ...]
) -> Schema:
    encodings = enumerate(model.get("cats", {}).get("enc", []))
    categories = {
        column: _read_categories(each, version) for column, each in encodings if len(each["values"])
    }
    n_codes = {column: len(values) for column, values in categories.items()}
    for tree in trees:
        for node, codes in tree.codes_left.items():
            column = int(tree.fields["feature"][node])
            n_codes[column] = max(n_codes.get(column, 0), int(codes.max(initial=0)) + 1)
    if version < (3, 1) and (coded := [names[column] for column in sorted(n_codes) if names[column]]):
        message = f"XGBoost before 3.1 stores no categories: give {coded} as the codes they had in training."
        warnings.warn(message, stacklevel=2)
    return replace(build_schema(names, categories, n_codes), absent_is_missing=True)


def _read_categories(encoding: dict[str, Any], version: tuple[int, ...]) -> list[Any]:
    values = np.asarray(encoding["values"], np.int64)
    if "offsets" not in encoding:
        return list(values.astype(_UNSIGNED.get(encoding["type"], np.int64)).tolist())
    text = values.astype(np.uint8).tobytes()
    if version < (3, 4) and not text.isascii():
        raise inexact("XGBoost before 3.4 cuts short the categories of a column that is not all ASCII")
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
