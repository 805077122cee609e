"""Read the fitted attributes of scikit-learn's HistGradientBoosting estimators."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.convert.assembly import Tree, build_forest, build_schema, inexact, read_classes, settle_link
from fastgbdt.model.model import Model
from fastgbdt.trees.forest import codes_in

_LINKS = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "half_logit",
    "MultinomialLogit": "softmax",
}


def from_estimator(estimator: Any) -> Model:
    link_class = type(estimator._loss.link).__name__
    if link_class not in _LINKS:
        raise inexact(f"its link is a {link_class}")
    classes = read_classes(estimator) if hasattr(estimator, "classes_") else None
    link = settle_link(_LINKS[link_class], estimator, link_class)

    n_features, n_outputs = estimator.n_features_in_, estimator.n_trees_per_iteration_
    categories = _read_categories(estimator)
    names = list(getattr(estimator, "feature_names_in_", [None] * n_features))
    schema = build_schema(names, categories, {column: len(values) for column, values in categories.items()})
    # Its trees number the categorical columns first.
    columns = np.argsort([column not in categories for column in range(n_features)], kind="stable")
    trees = [_read_tree(tree, columns) for one_round in estimator._predictors for tree in one_round]
    outputs, baseline = np.arange(len(trees)) % n_outputs, estimator._baseline_prediction.ravel()
    forest = build_forest(trees, outputs, baseline, n_outputs, n_features)
    loss = estimator.loss if isinstance(estimator.loss, str) else type(estimator.loss).__name__
    parameters = {"quantile": float(estimator.quantile)} if loss == "quantile" else {}
    return Model(schema, forest, loss, link, classes=classes, loss_parameters=parameters)


def _read_categories(estimator: Any) -> dict[int, list[Any]]:
    if estimator.is_categorical_ is None:
        return {}
    columns = np.flatnonzero(estimator.is_categorical_).tolist()
    lists = estimator._preprocessor.named_transformers_["encoder"].categories_
    categories = {}
    for column, values in zip(columns, lists, strict=True):
        categories[column] = [value for value in values.tolist() if value == value]  # NaN comes last
        if None in categories[column]:
            raise inexact(f"it treats None in column {column} as a category, apart from missing values")
    return categories


def _read_tree(tree: Any, columns: NDArray[np.intp]) -> Tree:
    nodes = tree.nodes
    is_split = nodes["is_leaf"] == 0
    fields = {
        "feature": columns[nodes["feature_idx"]],
        "threshold": nodes["num_threshold"],
        "missing_left": nodes["missing_go_to_left"],
        "gain": nodes["gain"],
        "cover": nodes["count"],
        "count": nodes["count"],
    }
    by_category = np.flatnonzero(is_split & (nodes["is_categorical"] == 1)).tolist()
    codes_left = {
        node: codes_in(tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]]) for node in by_category
    }
    left, right = (np.where(is_split, nodes[side].astype(np.int64), -1) for side in ("left", "right"))
    return Tree(left, right, nodes["value"][:, None], fields, codes_left)
