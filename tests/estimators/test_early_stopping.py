import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from fitting import fingerprint
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import check_scoring, make_scorer, mean_absolute_error
from tasks import as_validation, table, task

from fastgbdt import GBDTClassifier, GBDTRegressor, Model
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Settings
from fastgbdt.estimators.holdout import choose_rows, hold_out
from fastgbdt.losses import Target


def error_on_flipped_rows(estimator, X, y, sample_weight=None):
    return -mean_absolute_error(y[::-1], estimator.predict(X[::-1]), sample_weight=sample_weight[::-1])


@pytest.mark.parametrize(
    ("name", "scoring"),
    [
        ("squared_error", None),
        ("squared_error", "neg_median_absolute_error"),
        ("squared_error", error_on_flipped_rows),
        ("poisson", "neg_mean_poisson_deviance"),
        ("targets", "r2"),
        ("targets", make_scorer(mean_absolute_error, greater_is_better=False)),
        ("binary", "roc_auc"),
        ("binary", "average_precision"),
        ("exponential", "neg_brier_score"),
        ("multiclass", "neg_log_loss"),
        ("multiclass", "f1_macro"),
        ("multiclass", "roc_auc_ovr"),
        ("multilabel", "f1_micro"),
    ],
)
def test_the_history_is_what_the_scorer_says_of_each_stage(name, scoring):
    estimator, arguments = task(name, scoring=scoring, early_stopping=True, max_iter=4)
    held = task(name, seed=1)[1]
    for rows in (arguments, held):
        rows["sample_weight"] = np.arange(400) % 3.0
    estimator.fit(**arguments, **as_validation(held))
    scorer = check_scoring(estimator, scoring)
    for history, rows in ((estimator.train_score_, arguments), (estimator.validation_score_, held)):
        assert len(history) == 5
        for n_rounds in (1, 4):
            stage = clone(estimator)
            stage._adopt(estimator.model_.first_rounds(n_rounds))
            expected = scorer(stage, rows["X"], rows["y"], sample_weight=rows["sample_weight"])
            assert history[n_rounds] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lambdarank", "cox"])
def test_scoring_none_is_the_score_method(name):
    estimator, arguments = task(name, scoring=None, early_stopping=True)
    held = task(name, seed=1)[1]
    assert estimator.fit(**arguments, **as_validation(held)).validation_score_[-1] == estimator.score(**held)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame, scipy.sparse.coo_array])
def test_a_function_sees_its_own_rows_and_needs_no_prediction(container, monkeypatch):
    X, y = table()

    def scoring(estimator, rows, targets):
        rows_seen = rows.toarray() if scipy.sparse.issparse(rows) else np.asarray(rows)
        assert_array_equal(rows_seen, X[np.isin(y, targets)])
        return estimator.score(rows, targets)

    monkeypatch.delattr(Model, "predict")
    fits = [
        GBDTRegressor(max_iter=3, early_stopping=True, scoring=s).fit(container(X), y)
        for s in (scoring, "r2")
    ]
    assert_allclose(fits[0].validation_score_, fits[1].validation_score_)


def test_the_training_score_takes_a_sample_of_many_rows():
    sizes = set()
    X, y = table(12_000)
    regressor = GBDTRegressor(max_iter=1, early_stopping=True, scoring=lambda _, X, y: sizes.add(len(y)) or 0)
    regressor.fit(X, y)
    assert sizes == {10_000, 1200}


@pytest.mark.parametrize(
    ("scores", "tol", "n_iter"),
    [
        ([1, 1, 1, 1, 9], 0, 3),
        ([1, 2, 1, 1, 2.1, 3, 3, 3, 3, 9], 0, 8),
        ([1, 1.2, 1.4, 1.6, 1.6, 9], 0.5, 4),
        ([-np.inf, 1, 2, 2, 2, 2, 9], "auto", 5),
        ([np.nan, 1, 2, 3, 4, 4, 4, 4, 9], "auto", 7),
    ],
)
def test_the_stopping_rule(scores, tol, n_iter):
    regressor = GBDTRegressor(early_stopping=True, validation_fraction=None, n_iter_no_change=3, tol=tol)
    regressor.set_params(scoring=lambda estimator, X, y: scores[estimator.n_iter_]).fit(*table())
    assert regressor.n_iter_ == n_iter
    assert_array_equal(regressor.train_score_, scores[: n_iter + 1])
    assert regressor.validation_score_.size == 0


def test_the_default_tolerance_follows_the_scale():
    X, y = table()
    fits = [GBDTRegressor(early_stopping=True, learning_rate=0.5).fit(X, y * 2.0**e) for e in (-30, 0, 30)]
    assert 10 < fits[0].n_iter_ == fits[1].n_iter_ == fits[2].n_iter_ < 100
    assert fits[1].tol_ == -1e-7 * fits[1].validation_score_[0]


def test_validation_rows_are_not_trained_on():
    estimator, arguments = task("squared_error")
    plain = clone(estimator).fit(**arguments)
    estimator.set_params(early_stopping=True).fit(
        **arguments, **as_validation(task("squared_error", seed=1)[1])
    )
    assert fingerprint(estimator.model_) == fingerprint(plain.model_)


def test_the_loss_and_the_held_out_rows_are_those_of_scikit_learn():
    X, y = table()
    ours, theirs = (
        kind(max_iter=5, early_stopping=True, random_state=3).fit(X.round(1), y)
        for kind in (GBDTRegressor, HistGradientBoostingRegressor)
    )
    assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-5)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("size", [1, 0.1, 0.5, 0.99])
def test_a_split_keeps_every_class_in_training_and_every_group_whole(has_groups, size):
    for seed in range(25):
        random = np.random.default_rng(seed)
        classes = random.permutation(np.repeat(np.arange(5), [60, 9, *random.integers(3, size=3)]))
        groups = random.integers(2 + seed, size=len(classes), dtype=np.int32) if has_groups else None
        data = Dataset(None, Target(classes.astype(float), groups=groups))
        kept, held = hold_out(data, classes, size, Settings(seed=seed))
        if held is None:
            assert has_groups
            continue
        assert sorted([*kept.rows, *held.rows]) == list(range(len(classes)))
        assert set(classes[kept.rows]) == set(classes)
        assert not has_groups or set(groups[kept.rows]).isdisjoint(groups[held.rows])


def test_rows_are_chosen_evenly_and_in_proportion():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [150, 49, 1]))
    choices = np.array([choose_rows(200, 40, classes, None, key) for key in range(400)])
    assert {tuple(np.bincount(classes[choice])) for choice in choices} == {(30, 10)}
    assert_allclose(choices.mean(axis=0)[classes < 2], 0.2, atol=0.12)


@pytest.mark.parametrize("scoring", ["loss", "accuracy", "neg_log_loss", "roc_auc", "f1"])
@pytest.mark.filterwarnings("ignore:The score is NaN", "ignore:F-score", "ignore:Only one class")
def test_a_class_of_one_row_is_learnt(scoring):
    X, y = table()
    classifier = GBDTClassifier(max_iter=5, early_stopping=True, scoring=scoring).fit(X, y == y.max())
    assert classifier.predict_proba(X)[y.argmax(), 1] > 1 / 400


def test_a_score_of_nan_stops_nothing_and_is_reported():
    with pytest.warns(UserWarning, match="NaN"):
        regressor = GBDTRegressor(max_iter=15, early_stopping=True, scoring=lambda *_: np.nan).fit(*table())
    assert regressor.n_iter_ == 15


def test_one_group_cannot_be_split():
    X, y = table()
    with pytest.warns(UserWarning, match="watches the training rows"):
        classifier = GBDTClassifier(max_iter=2, early_stopping=True).fit(X, y > 0, groups=np.zeros(400))
    assert (len(classifier.train_score_), len(classifier.validation_score_)) == (3, 0)


def test_a_spent_time_limit_gives_one_round():
    estimator, arguments = task("cox", time_limit=1e-9)
    assert estimator.fit(**arguments).n_iter_ == 1
    assert estimator.set_params(time_limit=1e9).fit(**arguments).n_iter_ == 10
