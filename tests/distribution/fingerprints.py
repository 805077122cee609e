"""Print the instruction set, and a digest of each of several models and their scores.

The data comes from integers by exact operations, so it has the same bits on every platform.
"""

import hashlib
import json

import numpy as np
from scipy import sparse

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, _dispatch

N_ROWS = 6000  # enough for rounded gradients
SHORT = {"max_iter": 4, "early_stopping": False}

random = np.random.default_rng(0)
X = random.integers(-1000, 1000, (N_ROWS, 6)) / 512
y = X[:, 0] * X[:, 1] + X[:, 2] + random.integers(-1000, 1000, N_ROWS) / 1024
grades = np.digitize(y, [-1, 1])
frame = {
    "gaps": np.where(X[:, 3] > 1, np.nan, X[:, 0]),
    "small": X[:, 1].astype(np.float32),
    "few": (X[:, 2] * 3).astype(np.int8).astype(str),
    "many": (X[:, 2] * 100).astype(int).astype(str),
}
FITS = {
    "default": (GBDTRegressor(max_iter=10), frame, y, {}),
    "sparse": (GBDTRegressor(**SHORT), sparse.csr_array(X * (X > 1.5)), y, {}),
    "wide bins": (GBDTRegressor(max_bins=1000, max_leaf_nodes=300, min_samples_leaf=3, **SHORT), X, y, {}),
    "quantile": (GBDTRegressor("quantile", quantile=[0.2, 0.7], **SHORT), X, y, {}),
    "tweedie": (GBDTRegressor("tweedie", monotonic_cst={2: 1}, **SHORT), X, grades, {}),
    "sampled": (GBDTClassifier(subsample=0.5, max_features=0.5, **SHORT), X, y > 0, {}),
    "classes": (GBDTClassifier(step="leaf_search", **SHORT), frame, grades, {"sample_weight": X[:, 4] + 2}),
    "ranking": (GBDTRanker(**SHORT), X, grades, {"groups": np.arange(N_ROWS) // 20}),
    "survival": (GBDTSurvival(**SHORT), X, y + 8, {"event": X[:, 5] > -1}),
}


def fingerprint(estimator, rows, target, arguments):
    model = estimator.fit(rows, target, **arguments).model_
    few = {name: column[:5] for name, column in rows.items()} if rows is frame else rows[:5]
    scores = [model.decision_function(rows), model.decision_function(few)]
    assert np.allclose(model.expected_value_ + model.shap_values(few).sum(axis=1), scores[1])
    arrays = [model.forest.nodes, model.forest.values, *scores]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


print(json.dumps([_dispatch.INSTRUCTION_SET, {name: fingerprint(*fit) for name, fit in FITS.items()}]))
