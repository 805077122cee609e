import numpy as np
import pytest
from fitting import fingerprint
from tasks import ESTIMATORS, table, task

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.estimators.rules import parameter_table

X, y = table(60)
ONES = np.ones(60)


def with_one(values, value):
    return np.where(np.arange(len(values)) == 7, value, values)


@pytest.mark.parametrize("estimator", [GBDTRegressor, GBDTClassifier])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": X[:, 0]}, "Reshape"),
        ({"y": None}, "y is None"),
        ({"y": ONES[1:]}, "inconsistent numbers"),
        ({"y": with_one(ONES, np.nan)}, "NaN.*row 7"),
        ({"y": with_one(ONES, np.inf)}, "infinity|continuous"),
        ({"sample_weight": with_one(ONES, -1)}, "Negative.*sample_weight.*row 7"),
        ({"sample_weight": with_one(ONES, np.nan)}, "sample_weight.*NaN"),
        ({"sample_weight": 0 * ONES}, "non-zero"),
        ({"exposure": ONES}, "log link"),
        ({"offset": X}, "offset must have 1 column"),
        ({"event": ONES}, "takes no event"),
        ({"X_val": X}, "y_val was not provided"),
        ({"sample_weight_val": ONES}, "X_val was not provided"),
        ({"X_val": X, "y_val": y > 0, "offset": ONES}, "offset_val was not provided"),
        ({"X_val": X[:, :3], "y_val": y > 0}, "3 features"),
        ({"X_val": X[:0], "y_val": y[:0] > 0}, "X_val has no rows"),
        ({"X_val": X, "y_val": y > 0, "sample_weight_val": 0 * ONES}, "sample_weight_val.*non-zero"),
        ({"X_val": X, "y_val": X > 0}, "as many columns"),
        ({"callbacks": [print]}, "Callback"),
        ({"init_model": GBDTRegressor()}, "model_"),
    ],
)
@pytest.mark.parametrize("early_stopping", ["auto", True])
def test_bad_arguments_are_named(estimator, arguments, cause, early_stopping):
    with pytest.raises((ValueError, TypeError), match=cause):
        estimator(early_stopping=early_stopping).fit(**{"X": X, "y": y > 0, **arguments})


@pytest.mark.parametrize(
    ("estimator", "arguments", "cause"),
    [
        (GBDTRegressor(early_stopping=False), {"X_val": X, "y_val": y}, "early_stopping is False"),
        (GBDTRegressor(early_stopping=True, validation_fraction=60), {}, "less than the number of rows"),
        (GBDTRegressor(early_stopping=True, scoring="typo"), {}, "typo"),
        (GBDTRegressor(early_stopping=True, loss=lambda y, raw: raw - y), {}, "needs the value"),
        (GBDTRegressor(loss="log_loss"), {}, "'loss' parameter"),
        (GBDTRegressor(loss="quantile"), {}, "quantile"),
        (GBDTRegressor(loss="poisson", early_stopping=True), {"y": with_one(ONES, -1)}, "poisson.*row 7"),
        (GBDTRegressor(max_features=1), {}, "max_features"),
        (GBDTRegressor(max_bins=65_536), {}, "max_bins"),
        (GBDTRegressor(n_jobs=0), {}, "n_jobs"),
        (GBDTClassifier(), {}, "continuous"),
        (GBDTClassifier(), {"y": y > 0, "X_val": X, "y_val": 2 * ONES}, "y_val holds a label"),
        (GBDTClassifier(class_weight={5: 2}), {"y": y > 0}, r"keys \[5\]"),
        (GBDTClassifier(class_weight={True: -1}), {"y": y > 0}, "not negative"),
        (GBDTClassifier(class_weight="balanced"), {"y": X > 0}, "one class a row"),
        (GBDTRanker(), {"y": y > 0}, "groups"),
        (GBDTRanker(), {"y": y > 0, "groups": ONES, "X_val": X, "y_val": y > 0}, "groups_val"),
        (GBDTSurvival(), {"y": ONES}, "event"),
    ],
)
def test_bad_combinations_are_named(estimator, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        estimator.fit(**{"X": X, "y": y, **arguments})


def test_a_wrong_column_count_is_named():
    with pytest.raises(ValueError, match=r"3 features, but .* 4"):
        GBDTRegressor(max_iter=1).fit(X, y).predict(X[:, :3])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_parameter_is_checked(estimator):
    for name in parameter_table(estimator):
        for value in (object(), np.nan, np.inf, -0.5, 1j, b"auto"):
            with pytest.raises(ValueError, match=f"The '{name}' parameter of {estimator.__name__} must be"):
                estimator(**{name: value}).fit(X, y)


@pytest.mark.parametrize("name", [name for name in parameter_table(GBDTRegressor) if name != "max_iter"])
@pytest.mark.parametrize("value", [2**31, 2**32 + 1, 10**400, -(10**400), 1e308, 5e-324, np.uint8(200)])
def test_an_extreme_parameter_is_refused_by_name_or_harmless(name, value):
    estimator, arguments = task("squared_error", max_iter=3, early_stopping=True)
    estimator.set_params(**{name: value})
    try:
        outcome = estimator.fit(**arguments).predict(arguments["X"])
    except ValueError as error:
        outcome = str(error)
    assert name in outcome if isinstance(outcome, str) else np.isfinite(outcome).all()


@pytest.mark.parametrize("name", ["max_leaf_nodes", "max_depth"])
def test_a_huge_limit_is_no_limit(name):
    options = {"max_iter": 2, "min_samples_leaf": 1, "early_stopping": False}
    huge, none = (GBDTRegressor(**options, **{name: n}).fit(X, y) for n in (2**64, None))
    np.testing.assert_allclose(huge.predict(X), none.predict(X))


def test_a_huge_max_iter_costs_nothing():
    assert GBDTRegressor(max_iter=10**400, early_stopping=True, verbose=1).fit(X, y).n_iter_ < 1000


def test_a_failed_fit_leaves_the_earlier_one():
    classifier = GBDTClassifier(max_iter=2).fit(X, y > 0)
    before, model = dict(vars(classifier)), fingerprint(classifier.model_)
    with pytest.raises(ValueError, match="features"):
        classifier.fit(X[:, :2], np.where(y > 0, "a", "b"), X_val=X, y_val=["a"] * 60)
    assert vars(classifier).keys() == before.keys()
    assert all(vars(classifier)[name] is value for name, value in before.items())
    assert fingerprint(classifier.model_) == model


def test_survival_refuses_a_loss_that_would_ignore_censoring():
    with pytest.raises(ValueError, match="must be 'cox' or 'aft'"):
        GBDTSurvival(lambda y, raw_score: raw_score - y).fit(X, ONES, event=y > 0)


def test_a_validation_target_out_of_range_is_told_from_a_training_one():
    with pytest.raises(ValueError, match=r"In the validation rows: .* non-negative y, but row 7"):
        GBDTRegressor("poisson", early_stopping=True).fit(X, ONES, X_val=X, y_val=with_one(ONES, -1))


def test_a_name_stands_only_for_a_column_of_files():
    regressor = GBDTRegressor("poisson", max_iter=1).fit(X, ONES)
    for call in (lambda: regressor.fit(X, "years"), lambda: regressor.predict(X, exposure="years")):
        with pytest.raises(ValueError, match="pass the values of 'years'"):
            call()


def test_groups_are_ids_that_rows_share():
    with pytest.raises(ValueError, match="not a size for each group"):
        GBDTRanker().fit(X, y > 0, groups=[30, 30])
    with pytest.warns(UserWarning, match="no order to learn"):
        GBDTRanker(max_iter=1).fit(X, y > 0, groups=np.arange(60))


@pytest.mark.parametrize(("first", "second"), [("cox", "aft"), ("aft", "cox")])
def test_risks_are_not_continued_as_times(first, second):
    start = GBDTSurvival(first, max_iter=1).fit(X, np.exp(y), event=True).model_
    with pytest.raises(ValueError, match="one's scores are risks"):
        GBDTSurvival(second, max_iter=2).fit(X, np.exp(y), event=True, init_model=start)
