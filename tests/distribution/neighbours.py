"""Import the libraries that the arguments name, in order. Use each on two threads, then fork and fit."""

import importlib
import multiprocessing
import sys

import numpy as np

X = np.random.default_rng(0).normal(size=(40_000, 8))
y = X[:, 0] + X[:, 1] * X[:, 2]
libraries = {name: importlib.import_module(name) for name in sys.argv[1:]}


def predict():
    regressor = libraries["fastgbdt"].GBDTRegressor(max_iter=3, early_stopping=False, n_jobs=2)
    return regressor.fit(X, y).predict(X).tobytes()


expected = predict()
for booster in (
    libraries["sklearn.ensemble"].HistGradientBoostingRegressor(max_iter=2),
    libraries["lightgbm"].LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1),
):
    assert booster.fit(X, y).score(X, y) > 0.1
libraries["torch"].set_num_threads(2)
assert np.allclose(libraries["torch"].from_numpy(X).tanh(), np.tanh(X))
assert predict() == expected
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(predict).get(timeout=30) == expected
print("agreed")
