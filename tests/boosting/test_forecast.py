"""Under squared error the next root is worked out from the last tree, which changes no model."""

import numpy as np
import pytest
from fitting import fingerprint, fit, fit_in_shards, mixed_table, start
from scipy import sparse

from fastgbdt.boosting import growth
from fastgbdt.boosting.training import Callback

X, Y = mixed_table(20_000)


class Watch(Callback):
    def __init__(self):
        self.forecasts = []

    def on_round(self, training):
        self.forecasts.append(training._grower.grower.was_forecast)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_threads": 3, "learning_rate": 1.0},
        {"max_depth": 3, "l1_regularization": 5.0, "l2_regularization": 50.0},
        {"min_samples_leaf": 3000, "max_features": 0.3},
        {"max_bins": 600},
    ],
)
@pytest.mark.parametrize("shift", [0, 1e4])
def test_forecast_roots_give_the_model_that_built_ones_do(options, shift, monkeypatch):
    forecast = start(X, Y + shift, max_iter=30, **options).run([watch := Watch()])
    assert sum(watch.forecasts) > 15
    monkeypatch.setattr(growth, "FORECAST_ROWS_A_NODE", 10**9)
    built = start(X, Y + shift, max_iter=30, **options).run([watch := Watch()])
    assert not any(watch.forecasts)
    assert fingerprint(forecast) == fingerprint(built)


def test_leaves_that_lose_their_histograms_still_count(monkeypatch):
    expected = fingerprint(fit(X, Y, max_iter=10))
    monkeypatch.setattr(growth, "POOL_BYTES", 0)
    assert fingerprint(start(X, Y, max_iter=10).run([watch := Watch()])) == expected
    assert any(watch.forecasts)


def test_one_row_that_is_not_as_expected_voids_the_forecast():
    class Nudge(Watch):
        def on_round(self, training):
            super().on_round(training)
            training.shard.scores[0, -1] += 1e-6

    start(X, Y, max_iter=5).run([watch := Nudge()])
    assert not any(watch.forecasts)


def test_shards_continued_fits_and_sparse_storage_agree():
    dense = np.nan_to_num(X)
    expected = fingerprint(fit(dense, Y, max_iter=12))
    assert {*map(fingerprint, fit_in_shards(dense, Y, [0, 7001], max_iter=12))} == {expected}
    assert fingerprint(fit(dense, Y, max_iter=12, init_model=fit(dense, Y, max_iter=5))) == expected
    padded = sparse.hstack([dense, sparse.eye_array(len(Y), 2)]).tocsr()
    assert fingerprint(fit(padded, Y, max_iter=12)) == expected
