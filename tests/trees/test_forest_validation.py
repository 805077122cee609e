from dataclasses import replace

import numpy as np
import pytest
from forests import random_forest, random_schema

from fastgbdt.trees.validation import check_forest


def forest():
    return random_forest(random_schema(3, {0: 40, 1: 40, 2: 40}), n_rounds=2, n_leaves=4, n_outputs=2)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"feature": 3}, "feature that does not exist"),
        ({"feature": -2}, "feature that does not exist"),
        ({"feature": -1}, "no parent"),
        ({"left": 0}, "out of place"),
        ({"left": -1}, "out of place"),
        ({"left": 6}, "out of place"),
        ({"left": 2**31 - 1}, "out of place"),
        ({"left": 3}, "no parent, or several"),
        ({"missing_left": 2}, "missing_left"),
        ({"category_start": -1}, "category set"),
        ({"category_start": 2**31 - 1}, "category set"),
        ({"category_size": -1}, "category set"),
        ({"category_size": 1000}, "category set"),
        ({"category_size": 0, "threshold": np.nan}, "NaN"),
    ],
)
def test_faulty_splits(changes, fault):
    faulty = forest()
    check_forest(faulty, 3)
    for name, value in changes.items():
        faulty.nodes[name][7] = value
    with pytest.raises(ValueError, match=fault):
        check_forest(faulty, 3)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("baseline", np.zeros(2, np.float32), "wrong type"),
        ("baseline", np.zeros(1), "output that does not exist"),
        ("baseline", np.array([0, np.nan]), "not finite"),
        ("values", np.zeros(28), "wrong type or shape"),
        ("values", np.zeros((27, 1)), "nodes and values differ"),
        ("values", np.zeros((28, 0)), "output that does not exist"),
        ("values", np.zeros((28, 2)), "output that does not exist"),
        ("values", np.full((28, 1), np.inf), "not finite"),
        ("tree_starts", np.array([], np.int64), "divide the nodes"),
        ("tree_starts", np.array([0, 7, 7, 21, 28]), "divide the nodes"),
        ("tree_starts", np.array([0, 7, 14, 21, 29]), "divide the nodes"),
        ("tree_outputs", np.array([0, 1, 0, -1], np.int32), "output that does not exist"),
        ("trees_per_round", 0, "whole rounds"),
        ("trees_per_round", 3, "whole rounds"),
        ("trees_per_round", 2**70, "whole rounds"),
    ],
)
def test_faulty_arrays(name, value, fault):
    with pytest.raises(ValueError, match=fault):
        check_forest(replace(forest(), **{name: value}), 3)
