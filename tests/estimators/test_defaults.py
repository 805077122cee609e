import io
import sys
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from fitting import fingerprint
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from tasks import TASKS, as_validation, table, task

from fastgbdt import GBDTClassifier, GBDTRegressor, load
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Settings
from fastgbdt.callbacks import Callback, Checkpoint
from fastgbdt.estimators import procedure, trials
from fastgbdt.estimators.defaults import PLAIN
from fastgbdt.estimators.holdout import draw_folds
from fastgbdt.losses import Target

AUTO = {"early_stopping": "auto", "max_iter": "auto"}
X, y = table()
X_new, y_new = table(2000, seed=1)


def used(estimator):
    return {name: getattr(estimator, f"{name}_") for name in PLAIN}


@pytest.mark.parametrize("name", TASKS)
def test_the_default_fit_learns_and_is_the_plain_fit_of_the_values_that_it_reports(name):
    estimator, arguments = task(name, n_rows=200, **AUTO)
    estimator.fit(**arguments)
    assert estimator.do_early_stopping_
    assert estimator.validation_score_.max() > estimator.validation_score_[0]
    assert len(estimator.train_score_) == len(estimator.validation_score_)
    assert estimator.n_iter_ == estimator.max_iter_ > 10
    again = clone(estimator).set_params(early_stopping=False, **used(estimator)).fit(**arguments)
    assert fingerprint(again.model_) == fingerprint(estimator.model_)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_otherwise_auto_is_the_plain_setting(early_stopping):
    regressor = GBDTRegressor(early_stopping=early_stopping).fit(X, y)
    plain = [0.1, 100, 31, 20, 0, 1, None, 255, 0, False, 1, "gradient", 0.1, 10]
    assert list(used(regressor).values()) == plain
    assert regressor.model_.forest.nodes["count"][0] == (360 if early_stopping else 400)
    assert early_stopping or regressor.n_iter_ == 100


def test_the_same_model_on_any_threads_and_no_parameter_changes():
    fits = [GBDTRegressor(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2)]
    assert fits[0].model_.to_bytes() == fits[1].model_.to_bytes()
    assert fits[0].get_params() == GBDTRegressor(n_jobs=1).get_params()


@pytest.mark.parametrize("n_rows", [30, 400])
def test_given_values_win(n_rows):
    given = dict(zip(PLAIN, [0.07, 40, 5, 3, 0.25, 0.9, 9, 7, 2, False, 0.7, "uniform", 0.3, 4], strict=True))
    del given["max_iter"]
    regressor = GBDTRegressor(**given).fit(X[:n_rows], y[:n_rows])
    assert given.items() <= used(regressor).items()
    assert np.diff(regressor.model_.forest.tree_starts).max() == 9


@pytest.mark.parametrize("max_iter", [1, 7, 150, 100_000])
def test_max_iter_is_a_limit(max_iter):
    regressor = GBDTRegressor(max_iter=max_iter).fit(X, y)
    assert regressor.n_iter_ == len(list(regressor.staged_predict(X))) <= min(max_iter, 2000)
    assert len(regressor.validation_score_) <= max_iter + 1
    assert max_iter > 150 or regressor.n_iter_ > 0.9 * max_iter


def test_clean_data_gets_larger_trees_than_noisy_data():
    rows = table(4000)[0]
    noise = np.random.default_rng(0).normal(size=4000)
    clean, noisy = (GBDTRegressor().fit(rows, t) for t in (np.sin(4 * rows.prod(axis=1)), rows[:, 0] + noise))
    assert clean.max_leaf_nodes_ > 3 * noisy.max_leaf_nodes_


def test_one_fold_that_improves_for_longest_does_not_set_the_rounds():
    stalled = [-1.0, -0.5, -0.4, -0.42, -0.44]
    lucky = [-1.0, -0.5, *np.linspace(-0.4, -0.3, 40)]
    assert trials._judge([stalled, stalled, lucky]).argmax() == 2
    assert trials._judge([stalled[:3], lucky]).argmax() == len(lucky) - 1  # cut short, it has not stalled


def test_validation_rows_watch_the_final_fit_and_are_not_trained_on():
    regressor = GBDTRegressor().fit(X, y, X_val=X_new, y_val=y_new)
    assert regressor.model_.forest.nodes["count"][0] == 400
    assert len(regressor.validation_score_) == regressor.n_iter_ + 1
    error = mean_squared_error(y_new, regressor.predict(X_new))
    assert regressor.validation_score_[-1] == pytest.approx(-error / 2)


def test_a_warm_start_adds_to_the_final_model():
    regressor = GBDTRegressor(warm_start=True).fit(X, y)
    first, history, before = regressor.model_, regressor.validation_score_, used(regressor)
    n_rounds = regressor.n_iter_
    regressor.set_params(max_iter=n_rounds + 5).fit(X, y)
    assert used(regressor) == before | {"max_iter": n_rounds + 5}
    assert fingerprint(regressor.model_.first_rounds(n_rounds)) == fingerprint(first)
    assert_array_equal(regressor.validation_score_, history)


def test_a_continued_model_that_tried_every_threshold_still_does():
    first = GBDTRegressor(early_stopping=False, max_iter=3).fit(X, y)
    assert GBDTRegressor(max_leaf_nodes=4).fit(X, y, init_model=first.model_).max_thresholds_ is None


def test_new_rows_decide_how_many_rounds_to_add():
    first = GBDTRegressor().fit(X, y)
    shifted = y_new + 2 * X_new[:, 3]
    second = GBDTRegressor().fit(X_new[:1000], shifted[:1000], init_model=first.model_)
    assert fingerprint(second.model_.first_rounds(first.n_iter_)) == fingerprint(first.model_)
    assert second.score(X_new[1000:], shifted[1000:]) > first.score(X_new[1000:], shifted[1000:]) + 0.2


class Interrupt(Callback):
    def on_round(self, training):
        if training.n_rounds == 25:
            raise KeyboardInterrupt


@pytest.mark.parametrize("has_validation", [False, True])
@pytest.mark.parametrize("name", ["squared_error", "cox"])
def test_a_checkpoint_resumes_without_new_trials(name, has_validation, tmp_path, monkeypatch):
    estimator, arguments = task(name, **AUTO)
    arguments["X"] = pd.DataFrame(X).assign(many=(X[:, 0] * 20).round().astype(str)).rename(columns=str)
    arguments |= as_validation(arguments | {"y": arguments["y"] + 0.1}) if has_validation else {}
    unbroken, checkpoint = clone(estimator).fit(**arguments), Checkpoint(tmp_path / "model.gbdt")
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(**arguments, init_model=checkpoint, callbacks=[checkpoint, Interrupt()])
    monkeypatch.delattr(procedure, "Trials")
    for _ in range(2):
        estimator.fit(**arguments, init_model=checkpoint, callbacks=[checkpoint])
        assert fingerprint(estimator.model_) == fingerprint(unbroken.model_)
        np.testing.assert_equal(dict(estimator.model_.extras), dict(unbroken.model_.extras))
        assert (used(estimator), estimator.tol_) == (used(unbroken), unbroken.tol_)
    assert fingerprint(load(checkpoint.path)) == fingerprint(unbroken.model_)


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_the_scale_of_the_weights_and_of_counts_does_not_matter(scale):
    weights, counts = np.random.default_rng(0).uniform(0.5, 2, 400), np.exp(y / 2)
    usual = GBDTRegressor("poisson", max_iter=50).fit(X, counts, weights).predict(X)
    assert_allclose(GBDTRegressor("poisson", max_iter=50).fit(X, counts, weights * scale).predict(X), usual)
    scaled = GBDTRegressor("poisson", max_iter=50).fit(X, counts * scale, weights).predict(X)
    assert np.corrcoef(scaled, usual)[0, 1] > 0.99


@pytest.mark.parametrize("n_rows", [20, 60, 300])
def test_small_tables_beat_scikit_learn(n_rows):
    ratios = []
    for loader in (load_diabetes, load_breast_cancer, load_wine):
        rows, targets = loader(return_X_y=True)
        is_regression = loader is load_diabetes
        rows, new_rows, targets, new_targets = train_test_split(
            rows, targets, train_size=min(n_rows, len(rows) * 2 // 3), random_state=0
        )
        if is_regression:
            fits = [kind().fit(rows, targets) for kind in (GBDTRegressor, HistGradientBoostingRegressor)]
            ours, theirs = (mean_squared_error(new_targets, fit.predict(new_rows)) for fit in fits)
        else:
            fits = [kind().fit(rows, targets) for kind in (GBDTClassifier, HistGradientBoostingClassifier)]
            ours, theirs = (log_loss(new_targets, fit.predict_proba(new_rows)) for fit in fits)
        ratios.append(ours / theirs)
    assert np.prod(ratios) < 1


@pytest.mark.parametrize("n_rows", [100, 1000, 12_000])
def test_pure_noise_stays_at_the_baseline(n_rows):
    random = np.random.default_rng(0)
    rows, noise = random.normal(size=(n_rows, 4)), random.normal(size=n_rows)
    assert GBDTRegressor().fit(rows, noise).predict(X_new).std() < 0.15
    assert GBDTClassifier().fit(rows, noise > 0).predict_proba(X_new)[:, 1].std() < 0.07


def test_twenty_rows_of_noise_cost_little():
    random = np.random.default_rng(0)
    fits = [GBDTRegressor().fit(random.normal(size=(20, 4)), random.normal(size=20)) for _ in range(10)]
    assert np.mean([fit.predict(X_new).var() for fit in fits]) < 0.1


@pytest.mark.parametrize(("n_rows", "n_rare"), [(30, 1), (400, 1), (400, 2), (400, 5)])
@pytest.mark.parametrize("n_common", [1, 2])
def test_rare_classes_get_modest_probabilities(n_rows, n_rare, n_common):
    labels = (y > 0) * (n_common - 1)
    labels[:n_rare] = 2
    classifier = GBDTClassifier().fit(X[:n_rows], labels[:n_rows])
    chances = classifier.predict_proba(X_new)[:, -1]
    assert classifier.classes_[-1] == 2
    assert chances.min() > 1e-5
    assert np.quantile(chances, 0.99) < 0.2


def test_with_nothing_to_hold_out_or_to_score_the_rounds_are_fixed():
    one_group = GBDTRegressor().fit(X, y, groups=np.zeros(400))
    no_value = GBDTRegressor(lambda y, raw: raw - y).fit(X, y)
    for regressor in (one_group, no_value):
        assert (regressor.n_iter_, regressor.do_early_stopping_) == (100, False)
        assert regressor.score(X_new, y_new) > 0.6


@pytest.mark.parametrize("has_groups", [False, True])
def test_folds_are_disjoint_and_keep_classes_and_groups(has_groups):
    classes = np.repeat([0, 1, 2, 3], [150, 47, 2, 1])
    groups = np.random.default_rng(0).integers(40, size=200, dtype=np.int32) if has_groups else None
    folds = draw_folds(Dataset(None, Target(classes * 1.0, groups=groups)), classes, 0.15, 6, Settings())
    assert len(folds) == 6
    assert np.bincount(np.concatenate([held.rows for _, held in folds])).max() == 1
    for kept, held in folds:
        assert sorted([*kept.rows, *held.rows]) == list(range(200))
        assert set(classes[kept.rows]) == {0, 1, 2, 3}
        assert not has_groups or set(groups[kept.rows]).isdisjoint(groups[held.rows])


def test_a_time_limit_shortens_the_trials_and_the_refit_to_fit():
    class Clock:  # a round takes a second
        now = 0.0

    def boost_once(training, boost=procedure.Refit._boost_once):
        Clock.now += 1
        boost(training)

    with (
        mock.patch.object(time, "monotonic", side_effect=lambda: Clock.now),
        mock.patch.object(procedure.Refit, "_boost_once", boost_once),
    ):
        regressor = GBDTRegressor(time_limit=100).fit(X, y)
    assert 70 < Clock.now <= 100
    assert regressor.n_iter_ == regressor.max_iter_
    assert regressor.score(X_new, y_new) > 0.7
    assert GBDTRegressor(time_limit=1e-9).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    ("is_terminal", "is_slow", "verbose", "is_shown"),
    [
        (True, True, "auto", True),
        (False, True, "auto", False),
        (True, False, "auto", False),
        (True, True, 0, False),
    ],
)
def test_progress_shows_in_a_slow_fit_on_a_terminal(is_terminal, is_slow, verbose, is_shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(procedure, "QUIET_SECONDS", 0 if is_slow else 1e9)
    GBDTRegressor(max_iter=3, verbose=verbose).fit(X, y)
    text = stream.getvalue()
    assert "Trial" in text and "Boosting" in text if is_shown else text == ""
