import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fitting import fingerprint
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from tasks import TASKS, table, task

import fastgbdt
from fastgbdt import GBDTClassifier, GBDTRegressor, load
from fastgbdt.callbacks import Callback, Checkpoint

RANDOM = {"subsample": 0.7, "max_features": 0.6, "early_stopping": True}


class Interrupt(Callback):
    def __init__(self, n_rounds):
        self.n_rounds = n_rounds

    def on_round(self, training):
        if training.n_rounds == self.n_rounds:
            raise KeyboardInterrupt


def assert_same_fit(estimator, expected):
    assert fingerprint(estimator.model_) == fingerprint(expected.model_)
    np.testing.assert_equal(dict(estimator.model_.extras), dict(expected.model_.extras))
    assert_array_equal(estimator.train_score_, expected.train_score_)
    assert_array_equal(estimator.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("name", TASKS)
def test_a_warm_start_equals_an_unbroken_fit(name):
    estimator, arguments = task(name, warm_start=True, max_iter=4, random_state=None, **RANDOM)
    estimator.fit(**arguments).set_params(max_iter=8).fit(**arguments)
    assert_same_fit(
        estimator, clone(estimator).set_params(random_state=estimator.random_state_).fit(**arguments)
    )


@pytest.mark.parametrize("name", ["squared_error", "quantiles", "multiclass", "lambdarank", "cox"])
def test_a_checkpoint_resumes_to_the_same_stop(name, tmp_path):
    estimator, arguments = task(name, max_iter=200, learning_rate=0.5, n_iter_no_change=4, **RANDOM)
    unbroken = clone(estimator).fit(**arguments)
    assert unbroken.n_iter_ < 200
    for last_round in (1, unbroken.n_iter_ - 2, unbroken.n_iter_):
        checkpoint = Checkpoint(tmp_path / f"{last_round}.gbdt", every=last_round)
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(**arguments, init_model=checkpoint, callbacks=[checkpoint, Interrupt(last_round)])
        assert load(checkpoint.path).forest.n_rounds == last_round
        assert_same_fit(estimator.fit(**arguments, init_model=checkpoint), unbroken)


def test_a_resumed_fit_of_many_rows_and_categories_is_the_same(tmp_path):
    X, y = table(12_000)
    frame = pd.DataFrame(X).rename(columns=str).assign(few=(X[:, 0] * 3).round().astype(str))
    frame["many"] = (X[:, 1] * 900).round().astype(str)
    y[::50] *= 1000
    regressor, checkpoint = GBDTRegressor(max_iter=6, **RANDOM), Checkpoint(tmp_path / "model.gbdt", every=4)
    unbroken = clone(regressor).fit(frame, y)
    with pytest.raises(KeyboardInterrupt):
        regressor.fit(frame, y, callbacks=[checkpoint, Interrupt(5)])
    assert_same_fit(regressor.fit(frame, y, init_model=checkpoint.path, callbacks=[checkpoint]), unbroken)
    assert fingerprint(checkpoint.load()) == fingerprint(unbroken.model_)


KILLED_FIT = """
import os, signal, sys
from tasks import task
from fastgbdt.callbacks import Callback, Checkpoint

class Kill(Callback):
    def on_round(self, training):
        if training.n_rounds == 7:
            os.kill(os.getpid(), signal.SIGTERM)

estimator, arguments = task("binary", subsample=0.5)
estimator.fit(**arguments, callbacks=[Checkpoint(sys.argv[1], every=3), Kill()])
"""


def test_a_killed_process_leaves_a_checkpoint_to_resume(tmp_path):
    path, folders = (
        tmp_path / "model.gbdt",
        [os.path.dirname(fastgbdt.__path__[0]), os.path.dirname(__file__)],
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    status = subprocess.run([sys.executable, "-c", KILLED_FIT, path], env=environment).returncode
    assert (abs(status), load(path).forest.n_rounds) == (signal.SIGTERM, 6)
    estimator, arguments = task("binary", subsample=0.5)
    assert_same_fit(estimator.fit(**arguments, init_model=path), clone(estimator).fit(**arguments))


def test_the_checkpoint_of_another_fit_is_refused(tmp_path):
    (X, y), checkpoint = table(), Checkpoint(tmp_path / "model.gbdt")
    options = {"callbacks": [checkpoint], "init_model": checkpoint}
    regressor = GBDTRegressor(max_iter=3, early_stopping=False).fit(X, y, **options)
    changes = [
        {"learning_rate": 0.2},
        {"max_leaf_nodes": None, "max_depth": 31},
        {"monotonic_cst": {0: -1}},
        {"interaction_cst": [[0]]},
    ]
    for other, arguments in (({}, (X, y[::-1])), ({}, (-X, y)), *((change, (X, y)) for change in changes)):
        with pytest.raises(ValueError, match="other data or parameters"):
            clone(regressor).set_params(**other).fit(*arguments, **options)
    assert checkpoint.load().forest.n_rounds == 3
    assert regressor.set_params(max_iter=5).fit(X, y, **options).n_iter_ == 5


def test_scores_of_other_rows_do_not_stop_a_continued_fit():
    X, y = table()
    regressor = GBDTRegressor(early_stopping=True, learning_rate=0.5, max_iter=500, warm_start=True)
    n_first = regressor.fit(X, y).n_iter_
    assert regressor.fit(X, 50 - y).n_iter_ > n_first + 10
    assert len(regressor.validation_score_) == regressor.n_iter_ + 1


def test_rounds_that_were_not_scored_have_no_score():
    estimator, arguments = task("binary", max_iter=3, warm_start=True)
    estimator.fit(**arguments).set_params(max_iter=5, early_stopping=True).fit(**arguments)
    assert np.isnan(estimator.validation_score_).tolist() == [True] * 3 + [False] * 3


def test_a_continued_classifier_keeps_its_classes():
    estimator, arguments = task("multiclass")
    X, y = arguments.values()
    model = estimator.fit(X, y).model_
    more = GBDTClassifier(max_iter=12, early_stopping=False).fit(
        X[y != "low"], y[y != "low"], init_model=model
    )
    assert more.classes_.tolist() == ["low", "mid", "top"]
    assert fingerprint(more.model_.first_rounds(10)) == fingerprint(model)
    with pytest.raises(ValueError, match="label that training did not have"):
        more.fit(X, np.char.upper(y), init_model=model)
    with pytest.raises(ValueError, match="Cannot continue"):
        GBDTRegressor().fit(X, X[:, 0], init_model=model)


def test_a_converted_model_is_continued():
    X, y = task("multiclass")[1].values()
    theirs = HistGradientBoostingClassifier(max_iter=3).fit(X, y)
    ours = GBDTClassifier(max_iter=9, early_stopping=False).fit(X, y, init_model=fastgbdt.convert(theirs))
    np.testing.assert_allclose(list(ours.staged_predict_proba(X))[2], theirs.predict_proba(X))
    assert ours.score(X, y) > theirs.score(X, y)


def test_max_iter_counts_the_rounds_of_the_first_model():
    estimator, arguments = task("squared_error")
    model = estimator.fit(**arguments).model_
    with pytest.warns(UserWarning, match="none is added"):
        estimator.fit(**arguments, init_model=model)
    with pytest.raises(ValueError, match=r"max_iter=9 must be .* n_iter_=10"):
        estimator.set_params(max_iter=9).fit(**arguments, init_model=model)


def test_callbacks_see_every_round_and_may_stop():
    calls = []

    class Watcher(Callback):
        def on_start(self, training):
            calls.append("start")

        def on_round(self, training):
            calls.append((training.model().forest.n_rounds, len(training.history["validation_score"])))
            return training.n_rounds == 2

        def on_end(self, training):
            calls.append("end")

    estimator, arguments = task("binary", early_stopping=True)
    assert estimator.fit(**arguments, callbacks=[Watcher()]).n_iter_ == 2
    assert calls == ["start", (1, 2), (2, 3), "end"]


def test_a_checkpoint_that_cannot_be_written_fails_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        GBDTRegressor().fit(*table(), callbacks=[Checkpoint(tmp_path / "absent" / "m.gbdt"), Interrupt(1)])
    with pytest.raises(ValueError, match="every"):
        Checkpoint("m.gbdt", every=0)
