"""A seed draws a loss, a table and a setting. Whatever it draws, the same properties must hold."""

import functools
import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import onnx_session
from scipy import sparse
from tasks import TASKS

from fastgbdt import GBDTRanker, GBDTSurvival, Model
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.parallel import threads
from fastgbdt.parallel.reducer import run_shards

# Past 4,096 rows words may be narrow and cells are flushed, and past 16,384 flushes follow the crowding.
SIZES = {12: 0.1, 150: 0.3, 1500: 0.3, 5000: 0.2, 20_000: 0.1}
N_QUICK = 2 * len(TASKS)  # seeds that `make test` tries: each loss on threads, and in shards
N_CHECKED = 600  # enough rows for the batch kernel, and for more than one of its blocks
LOG_LINKED = ("poisson", "gamma", "tweedie")

# Each is set with a chance of a third, to one of its values.
OPTIONS = {
    "step": ["gradient", "line_search", "leaf_search"],
    "subsample": [0.8, 0.3, 1e-4],
    "sampling": ["uniform", "gradient"],
    "max_leaf_nodes": [2, 7, 70, 300],
    "max_depth": [1, 3, 12],
    "min_samples_leaf": [1, 3, 50],
    "min_child_weight": [1e-6, 2.0],
    "l1_regularization": [0.01, 3.0],
    "l2_regularization": [0.1, 100.0],
    "ccp_alpha": [1e-5, 1e-2],
    "max_features": [0.01, 0.6],
    "max_bins": [2, 17, 256, 3000],
    "max_category_set": [1, 4, 255],
    "max_category_pairs": [1, 5],
    "calendar_features": [True],
    "learning_rate": [0.01, 0.7],
    "memory_limit": [0],
}


def _with_gaps(random, values):
    return pd.Series(values).mask(random.random(len(values)) < random.choice([0, 0.1, 0.6]))


def _text(n_categories):
    return lambda random, n: _with_gaps(random, np.char.mod("é%d", random.integers(n_categories, size=n)))


def _times(random, n, unit):
    return _with_gaps(random, random.integers(-(10**9), 2 * 10**9, n).astype(unit))


NUMBERS = {
    "float": lambda random, n: _with_gaps(random, random.normal(size=n)),
    "float32": lambda random, n: random.lognormal(0, 3, n).astype(np.float32),
    "integer": lambda random, n: random.integers(-500, 500, n),
    "few": lambda random, n: _with_gaps(random, random.integers(-1, 3, n).astype(float)),
    "flag": lambda random, n: (random.random(n) < 0.1).astype(np.uint8),
    "rare": lambda random, n: _with_gaps(random, random.normal(size=n)).where(random.random(n) < 0.03, 0),
    "extreme": lambda random, n: random.choice([-np.inf, -1e308, -0.0, 0, 5e-324, 1, 1e308, np.inf], n),
    "constant": lambda random, n: np.ones(n),
    "missing": lambda random, n: np.full(n, np.nan),
}
OTHERS = {
    "boolean": lambda random, n: random.random(n) < 0.5,
    "plan": _text(4),
    "town": _text(40),
    "shop": _text(400),
    "code": lambda random, n: pd.Categorical(7 * random.integers(-3, 20, n)),
    "when": lambda random, n: _times(random, n, "M8[s]"),
    "zoned": lambda random, n: _times(random, n, "M8[s]").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "wait": lambda random, n: _times(random, n, "m8[ms]"),
}
MATRICES = {
    "array": lambda frame: frame.to_numpy(np.float64),
    "csr": lambda frame: sparse.csr_array(frame.to_numpy(np.float64)),
    "csc": lambda frame: sparse.csc_array(frame.to_numpy(np.float64)),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": lambda frame: pl.from_pandas(frame.astype({name: str for name in frame if "code" in name})),
}


def _pick(random, choices):
    choices = list(choices)
    return choices[random.integers(len(choices))]


def _draw_frame(random, n_rows, kinds):
    """The first column is continuous. A few tables are wider than a tile."""
    chosen = ["float", *(_pick(random, kinds) for _ in range(_pick(random, [0, 3, 6, 6, 10, 40])))]
    columns = {
        f"{kind} {number}": (NUMBERS | OTHERS)[kind](random, n_rows) for number, kind in enumerate(chosen)
    }
    return pd.DataFrame(columns)


def _draw_signal(random, frame):
    """It rises and falls with every column, and covers every class."""
    ranks = np.column_stack([pd.factorize(column, sort=True)[0] for _, column in frame.items()])
    waves = np.sin(ranks / (ranks.max(axis=0) + 2) * random.uniform(3, 20, ranks.shape[1]))
    signal = waves.sum(axis=1) + waves[:, 0] * waves[:, -1] + 0.3 * random.normal(size=len(frame))
    signal[:9] = [-2, 0.5, 2] * 3
    return signal


def _draw_arguments(random, name, signal):
    estimator, _, make_y = TASKS[name]
    n_rows, arguments = len(signal), {"y": make_y(signal)}
    if estimator is GBDTRanker:
        return arguments | {"groups": np.arange(n_rows) // 6}
    if estimator is GBDTSurvival:
        arguments["event"] = np.arange(n_rows) % 4 > 0
    if random.random() < 0.4:
        weights = random.lognormal(0, _pick(random, [0.3, 3]), n_rows) * _pick(random, [1e-6, 1, 1e6])
        weights[9:][random.random(n_rows - 9) < 0.1] = 0
        arguments["sample_weight"] = weights
    if name in LOG_LINKED and random.random() < 0.4:
        arguments["exposure"] = random.uniform(0.1, 2, n_rows)
    elif name != "multiclass" and random.random() < 0.2:
        arguments["offset"] = random.normal(size=n_rows)
    return arguments


def _draw_parameters(random, name, frame):
    parameters = {key: _pick(random, values) for key, values in OPTIONS.items() if random.random() < 1 / 3}
    if parameters.get("step") == "gradient" and name in LOG_LINKED and "learning_rate" in parameters:
        parameters["learning_rate"] = 0.01  # their gradients are unbounded, and divergence is refused
    n_columns = frame.shape[1]
    if name != "multiclass" and random.random() < 0.4:
        is_ordered = [label.split()[0] in (*NUMBERS, "when", "wait") for label in frame]
        parameters["monotonic_cst"] = (random.integers(-1, 2, n_columns) * is_ordered).tolist()
    if random.random() < 0.3:
        groups = [random.permutation(n_columns)[: 1 + n_columns // 2].tolist() for _ in range(2)]
        parameters["interaction_cst"] = _pick(random, [groups, groups, "pairwise", "no_interactions"])
    stoppings = [False, False, False, True] + ["auto"] * (len(frame) < 5000)
    return parameters | {"early_stopping": len(frame) > 100 and _pick(random, stoppings), "max_iter": 3}


class Combination:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.name, self.form = list(TASKS)[seed % len(TASKS)], _pick(random, [*MATRICES, *FRAMES, *FRAMES])
        kinds = NUMBERS if self.form in MATRICES else [*NUMBERS, *OTHERS, *OTHERS]
        self.frame = _draw_frame(random, random.choice(list(SIZES), p=list(SIZES.values())), kinds)
        self.arguments = _draw_arguments(random, self.name, _draw_signal(random, self.frame))
        self.parameters = TASKS[self.name][1] | _draw_parameters(random, self.name, self.frame)
        self.convert = (MATRICES | FRAMES)[self.form]

    def __str__(self):
        parts = (
            self.name,
            self.form,
            self.frame.shape,
            list(self.frame),
            list(self.arguments),
            self.parameters,
        )
        return " ".join(map(str, parts))

    def estimator(self, **parameters):
        return TASKS[self.name][0](**self.parameters | {"random_state": 1, "n_jobs": 1} | parameters)

    def fit(self, **parameters):
        return self.estimator(**parameters).fit(self.convert(self.frame), **self.arguments).model_

    def fit_in_shards(self):
        cuts = [0, *sorted(self.random.integers(len(self.frame) // 6, size=2) * 6), len(self.frame)]
        shards = [
            Inputs(
                self.convert(self.frame[start:end]), **{k: v[start:end] for k, v in self.arguments.items()}
            )
            for start, end in itertools.pairwise(cuts)
        ]
        fit, no_twins = self.estimator()._fit, Inputs(None, None)
        return run_shards([functools.partial(fit, shard, no_twins, None, None) for shard in shards])[-1].model

    def new_rows(self):
        """Rows of the training table, then rows with values that training has not seen."""
        kinds = NUMBERS | OTHERS
        unseen = pd.DataFrame({name: kinds[name.split()[0]](self.random, N_CHECKED) for name in self.frame})
        codes = {name: "category" for name in self.frame if "code" in name}
        return pd.concat([self.frame[:100], unseen], ignore_index=True).astype(codes)


def check_combination(seed):
    drawn = Combination(seed)
    print(drawn)
    model, rows = drawn.fit(), drawn.new_rows()
    X = drawn.convert(rows)
    assert np.isfinite(model.decision_function(X)).all()
    check_trees(model, drawn.estimator())
    check_monotony(model, drawn, rows)
    check_ways_of_predicting(model, X, drawn.convert(rows[-1:]))
    check_explanations(model, drawn.convert(rows[90:110]))
    with mock.patch.object(threads, "usable_cores", return_value=5):
        other = drawn.fit(n_jobs=_pick(drawn.random, [2, 3, 5])) if seed % 2 else drawn.fit_in_shards()
    assert replace(other, parameters={}).to_bytes() == replace(model, parameters={}).to_bytes()
    check_onnx(model, X, rows)  # last, since it may skip


def check_trees(model, estimator):
    forest, used = model.forest, model.parameters
    for start, end in itertools.pairwise(forest.tree_starts):
        nodes, branches, depths = forest.nodes[start:end], {0: frozenset()}, {0: 0}
        for number in np.flatnonzero(nodes["feature"] >= 0):
            left, feature = nodes["left"][number], model.schema.features[nodes["feature"][number]]
            branches[left] = branches[left + 1] = branches[number].union(model.schema.columns_of(feature))
            depths[left] = depths[left + 1] = depths[number] + 1
            assert nodes["count"][left : left + 2].sum() == nodes["count"][number]
            assert nodes["count"][left : left + 2].min() >= used["min_samples_leaf"]
        assert len(nodes) < 2 * used["max_leaf_nodes"]
        assert max(depths.values()) <= (estimator.max_depth or np.inf)
        assert all(_may_interact(columns, estimator.interaction_cst) for columns in branches.values())


def _may_interact(columns, constraint):
    if isinstance(constraint, list):
        return any(map(columns.issubset, constraint)) or all(map(columns.isdisjoint, constraint))
    return len(columns) <= {None: np.inf, "pairwise": 2, "no_interactions": 1}[constraint]


def check_monotony(model, drawn, rows):
    """Give each row another's value in one column."""
    before = model.decision_function(drawn.convert(rows)).T
    signs = zip(rows, drawn.parameters.get("monotonic_cst", ()), strict=False)
    for name, sign in [each for each in signs if each[1]][:6]:
        moved = rows.assign(**{name: np.roll(rows[name], 1)})
        direction = (moved[name] > rows[name]).to_numpy(int) - (moved[name] < rows[name]).to_numpy(int)
        assert (sign * direction * (model.decision_function(drawn.convert(moved)).T - before) >= 0).all()


def check_ways_of_predicting(model, X, last_row):
    scores, reloaded = model.decision_function(X), Model.from_bytes(model.to_bytes())
    assert_array_equal(reloaded.decision_function(X), scores)
    assert_array_equal(reloaded.decision_function(last_row), scores[-1:])
    for stage in list(model.staged_scores(X))[-1:]:
        assert_array_equal(model.decisions_from(stage), scores)
    # Left to itself, so small a forest is walked.
    by_sieve = np.empty((model.forest.n_outputs, len(scores)))
    model._predictor._sieve.run(model.reader.read(X, 1), by_sieve, True, 2)
    assert_array_equal(model.decisions_from(by_sieve.T), scores)


def check_explanations(model, X):
    values, tolerance = model.shap_values(X), 1e-11 * max(1, np.abs(model.forest.values).max(initial=0))
    assert_allclose(values.sum(axis=1) + model.expected_value_, model.decision_function(X), atol=tolerance)
    assert_allclose(model.shap_interaction_values(X).sum(axis=2), values, atol=tolerance)


def check_onnx(model, X, rows):
    session = onnx_session(model.to_onnx())
    inputs = {each.name: _onnx_input(rows, each) for each in session.get_inputs()}
    expected = model.predict(X) if model.link.kind == "values" else model.predict_proba(X)
    assert_allclose(session.run(None, inputs)[-1], expected, rtol=1e-10, atol=1e-12, strict=True)


def _onnx_input(rows, described):
    if described.name == "X":
        return np.column_stack([_as_numbers(column) for _, column in rows.items()])
    if described.type == "tensor(string)":
        return np.array([str(value) for value in rows[described.name]], object)
    return _as_numbers(rows[described.name])


def _as_numbers(column):
    """Text is read as a number only where training saw none of it."""
    if column.dtype.kind in "Mm":
        times = column.to_numpy(f"{column.dtype.kind}8[us]")
        return np.where(np.isnat(times), np.nan, times.view(np.int64))
    return pd.to_numeric(column, errors="coerce").to_numpy(np.float64)
