"""Signals, forks and threads."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fitting import fingerprint
from tasks import table

from fastgbdt import GBDTRegressor
from fastgbdt.callbacks import Callback


def fit_and_predict(seed=0):
    X, y = table(60_000, seed)
    regressor = GBDTRegressor(max_iter=3, n_jobs=2, early_stopping=False).fit(X, y)
    return fingerprint(regressor.model_), regressor.predict(X).tobytes()


def test_ctrl_c_ends_a_fit_and_keeps_the_earlier_model():
    class PressSoon(Callback):
        def on_start(self, training):
            self.timer = threading.Timer(0.05, self.press, [training])
            self.timer.start()

        def press(self, training):
            self.training, self.n_rounds = training, training.n_rounds
            signal.raise_signal(signal.SIGINT)

    X, y = table(20_000)
    regressor, press = GBDTRegressor(max_iter=1, early_stopping=False).fit(X, y), PressSoon()
    model = regressor.model_
    with pytest.raises(KeyboardInterrupt):
        regressor.set_params(max_iter=10**9, time_limit=30).fit(X, y, callbacks=[press])
    assert press.training.n_rounds <= press.n_rounds + 10
    assert regressor.model_ is model


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_child_forked_after_a_fit_can_fit_and_predict():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_predict).get(timeout=120) == expected
    assert fit_and_predict() == expected


def test_two_threads_can_fit_at_once():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit_and_predict, [0, 1])) == [fit_and_predict(0), fit_and_predict(1)]
