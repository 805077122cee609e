"""The estimators' whole procedure gives one model, however the rows are divided into shards."""

import functools
import itertools

import numpy as np
import pytest
from fitting import fingerprint
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import make_scorer, median_absolute_error
from tasks import TASKS, task

from fastgbdt.estimators import calibration, holdout, scoring
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.parallel.reducer import run_shards

CUTS = (0, 0, 130, 131, 400)
VALIDATION_CUTS = (0, 150, 150, 200, 200)
TRIALS = {"early_stopping": "auto", "max_iter": 4}


def fit_in_shards(estimator, arguments, validation=None):
    def pieces(arrays, cuts):
        for start, end in itertools.pairwise(cuts):
            yield Inputs(**{name: array[start:end] for name, array in arrays.items()})

    twins = pieces(validation, VALIDATION_CUTS) if validation else itertools.repeat(Inputs(None, None))
    shards = zip(pieces(arguments, CUTS), twins, strict=False)
    return run_shards([functools.partial(estimator._fit, *shard, None, None) for shard in shards])


def assert_same_in_shards(estimator, arguments, validation=None):
    twins = {f"{name}_val": array for name, array in (validation or {}).items()}
    expected = clone(estimator).fit(**arguments, **twins).model_
    for outcome in fit_in_shards(estimator, arguments, validation):
        assert fingerprint(outcome.model) == fingerprint(expected)
        assert outcome.model.to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("name", TASKS)
def test_early_stopping_under_every_loss(name):
    assert_same_in_shards(*task(name, max_iter=3, max_leaf_nodes=4, early_stopping=True, n_jobs=1))


@pytest.mark.parametrize("name", ["squared_error", "multiclass", "aft"])
@pytest.mark.parametrize("has_groups", [False, True])
def test_trials_with_sorted_targets_and_weights(name, has_groups):
    estimator, arguments = task(name, max_leaf_nodes=4, n_jobs=1, **TRIALS)
    random, order = np.random.default_rng(0), arguments["y"].argsort()
    arguments["sample_weight"] = random.uniform(size=400) * (random.uniform(size=400) > 0.1)
    arguments |= {"groups": random.integers(60, size=400)} if has_groups else {}
    assert_same_in_shards(estimator, {name: array[order] for name, array in arguments.items()})


def test_intervals_after_a_refit_in_smaller_steps(monkeypatch):
    monkeypatch.setattr(calibration, "SAMPLED_ROWS", 50)
    options = {"early_stopping": "auto", "max_iter": 80, "validation_fraction": 0.3, "n_iter_no_change": 1}
    estimator, arguments = task("squared_error", max_leaf_nodes=30, n_jobs=1, **options)
    assert clone(estimator).fit(**arguments).learning_rate_ < 0.1
    assert_same_in_shards(estimator, arguments)


def test_a_class_that_one_shard_has_is_weighed_and_guarded():
    estimator, arguments = task("multiclass", class_weight="balanced", max_leaf_nodes=4, n_jobs=1, **TRIALS)
    arguments["y"][130] = "odd"
    assert_same_in_shards(estimator, arguments)


@pytest.mark.parametrize(
    ("name", "metric"),
    [("binary", "roc_auc"), ("multiclass", "f1_macro"), ("huber", make_scorer(median_absolute_error))],
)
def test_scorers_on_validation_rows(name, metric, monkeypatch):
    monkeypatch.setattr(scoring, "MOST_TRAINING_ROWS", 100)
    estimator, arguments = task(name, scoring=metric, max_leaf_nodes=4, n_jobs=1, **TRIALS)
    assert_same_in_shards(estimator, arguments, task(name, 200, seed=1)[1])


def test_a_scorer_cannot_read_the_rows_of_other_shards():
    estimator, arguments = task("squared_error", early_stopping=True, scoring=lambda _, X, y: X[0, 0])
    with pytest.raises(TypeError, match="rows stay on their workers"):
        fit_in_shards(estimator, arguments)


def test_shards_agree_on_a_random_seed_and_on_the_time():
    estimator, arguments = task("binary", random_state=None, time_limit=0.05, n_jobs=1, **TRIALS)
    assert len({outcome.model.to_bytes() for outcome in fit_in_shards(estimator, arguments)}) == 1


def test_a_choice_of_rows_does_not_depend_on_blocks(monkeypatch):
    classes = np.random.default_rng(0).integers(3, size=500)
    expected = [holdout.choose_rows(500, n_chosen, classes, None, 1) for n_chosen in (1, 77, 300, 499)]
    monkeypatch.setattr(holdout, "BLOCK_ROWS", 7)
    chosen = [holdout.choose_rows(500, n_chosen, classes, None, 1) for n_chosen in (1, 77, 300, 499)]
    assert_array_equal(chosen, expected)
