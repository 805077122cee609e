"""Run a job under each of many limits on address space, each in a forked child. Print how each ended."""

import collections
import json
import os
import sys
import traceback

import numpy as np
from limits import address_space
from scipy import sparse

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, Model
from fastgbdt.parallel import threads

N_ROWS = 60_000
SETTINGS = {"max_iter": 2, "early_stopping": False}

random = np.random.default_rng(0)
X = random.normal(size=(N_ROWS, 8))
y = X[:, 0] + X[:, 1] * X[:, 2]
classes = np.digitize(y, [-1, 1])
columns = {"size": X[:, 0], "shop": (X[:, 1] * 100).astype(int).astype(str)}
stored = sparse.csr_array(X * (X > 1.5))
model = GBDTRegressor(max_iter=20, early_stopping=False, n_jobs=1).fit(X[:2000], y[:2000]).model_


def fit(estimator, *arguments, **keywords):
    return estimator.fit(*arguments, **keywords).model_.forest.values


JOBS = {
    "multiclass": lambda n: fit(GBDTClassifier(**SETTINGS, n_jobs=n), X, classes),
    "text": lambda n: fit(GBDTRegressor("absolute_error", **SETTINGS, subsample=0.5, n_jobs=n), columns, y),
    "sparse": lambda n: fit(GBDTRegressor(max_iter=2, early_stopping=True, n_jobs=n), stored, y),
    "mapped": lambda n: fit(GBDTRegressor(**SETTINGS, memory_limit=0, n_jobs=n), X, y),
    "ranking": lambda n: fit(GBDTRanker(**SETTINGS, n_jobs=n), X, classes, groups=np.arange(N_ROWS) // 9),
    "survival": lambda n: fit(GBDTSurvival(**SETTINGS, n_jobs=n), X, np.exp(y), event=classes > 0),
    "predict": lambda n: Model.from_bytes(model.to_bytes()).apply(X, n_jobs=n),
    "explain": lambda n: Model.from_bytes(model.to_bytes()).shap_values(X[:20_000], n_jobs=n),
}


def attempt(job, n_threads, room, expected):
    """0 for the right result. 10 for a MemoryError, and the right result once the limit is lifted."""
    try:
        with address_space(room):
            result, status = job(n_threads), 0
    except MemoryError:
        result, status = job(1), 10
    assert np.array_equal(result, expected)
    return status


def main(name, n_threads):
    # Without a limit first, which also imports all that the job needs. One thread leaves no stack to reuse.
    threads.usable_cores = lambda: int(n_threads)
    expected, endings = JOBS[name](1), collections.Counter()
    for room in np.geomspace(100e3, 150e6, 30).astype(int).tolist():
        if (child := os.fork()) == 0:
            try:
                os._exit(attempt(JOBS[name], int(n_threads), room, expected))
            finally:
                traceback.print_exc()
                os._exit(20)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        endings[{0: "done", 10: "MemoryError"}.get(status, f"status {status}")] += 1
    print(json.dumps(endings))


if __name__ == "__main__":
    main(*sys.argv[1:])
