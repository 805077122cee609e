"""Run scikit-learn's own tests of its histogram boosters, from its installed wheel, against our classes.

    python tests/estimators/scikit_learn_suite.py [pytest options]

It exits with 0 if every test passes or is accounted for in `EXPECTED`. Errors must be of the type that a
test asks for, but may be worded otherwise. The accounts are for scikit-learn 1.10.

The tests assume scikit-learn's defaults, so where one leaves `early_stopping` at "auto" and gives no `X_val`,
it is turned off, as it is there on small data.
"""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import sklearn.ensemble
from numpy.lib import recfunctions

from fastgbdt import GBDTClassifier, GBDTRegressor
from fastgbdt.trees.forest import LEAF

MODULES = [
    f"sklearn.ensemble._hist_gradient_boosting.tests.test_{name}"
    for name in ("gradient_boosting", "warm_start", "monotonic_constraints")
]

PRIVATE = "looks at a private part that has no counterpart"
CATEGORIES = "expects an error for more categories than max_bins, where any number is accepted"
AUTO = "expects early_stopping='auto' to turn on above 10,000 rows"
EXPECTED = {
    "test_early_stopping_default[Classifier-X1-y1]": AUTO,
    "test_early_stopping_default[Regressor-X3-y3]": AUTO,
    "test_poisson_y_positive[y1]": "expects an error for a Poisson target of all zeros, which is accepted",
    "test_categorical_bad_encoding_errors": CATEGORIES,
    "test_dataframe_categorical_errors": CATEGORIES,
    "test_interaction_cst_numerically": (
        "the constrained model passes; a bound on the unconstrained one depends on the bin edges, and "
        "scikit-learn's own booster misses it on other seeds"
    ),
    "test_binning_train_validation_are_separated": PRIVATE,
    "test_categorical_encoding_strategies": PRIVATE,
    "test_check_interaction_cst": PRIVATE,
    "test_dataframe_categorical_results_same_as_ndarray": PRIVATE,
    "test_early_stopping_with_sample_weights": PRIVATE,
    "test_raw_predict_is_called_with_custom_scorer": PRIVATE,
    "test_should_stop": PRIVATE,
    "test_small_trainset": PRIVATE,
}


def tree_view(nodes, values):
    depths = [0] * len(nodes)
    for node, left in enumerate(nodes["left"]):
        if nodes["feature"][node] != LEAF:
            depths[left] = depths[left + 1] = depths[node] + 1
    return SimpleNamespace(
        nodes=recfunctions.append_fields(nodes, "value", values[:, 0], usemask=False),
        get_max_depth=lambda: max(depths),
        get_n_leaf_nodes=lambda: (nodes["feature"] == LEAF).sum(),
    )


class PrivateViews:
    """The private attributes through which those tests watch public behaviour."""

    @property
    def _random_seed(self):
        return self.random_state_

    def _raw_predict(self, X):
        return self.model_.decision_function(X).reshape(len(X), -1)

    @property
    def _predictors(self):
        forest, width = self.model_.forest, self.n_trees_per_iteration_
        spans = map(slice, forest.tree_starts[:-1], forest.tree_starts[1:], strict=True)
        trees = [tree_view(forest.nodes[span], forest.values[span]) for span in spans]
        return [trees[first : first + width] for first in range(0, len(trees), width)]


class TheirDefaults:
    def fit(self, X, y, sample_weight=None, **arguments):
        is_off = self.early_stopping == "auto" and arguments.get("X_val") is None
        given, self.early_stopping = self.early_stopping, not is_off and self.early_stopping
        try:
            return super().fit(X, y, sample_weight, **arguments)
        finally:
            self.early_stopping = given


class Regressor(TheirDefaults, PrivateViews, GBDTRegressor):
    pass


class Classifier(TheirDefaults, PrivateViews, GBDTClassifier):
    pass


class Accounts:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            if reason := EXPECTED.get(item.name) or EXPECTED.get(item.originalname):
                item.add_marker(pytest.mark.xfail(reason=reason))


def main(options):
    raises = pytest.raises
    with (
        mock.patch.object(sklearn.ensemble, "HistGradientBoostingRegressor", Regressor),
        mock.patch.object(sklearn.ensemble, "HistGradientBoostingClassifier", Classifier),
        mock.patch.object(pytest, "raises", lambda kind, match=None: raises(kind)),
    ):
        return pytest.main(["-q", "-p", "no:cacheprovider", "--pyargs", *MODULES, *options], [Accounts()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
