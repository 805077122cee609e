"""What must hold of every loss."""

import dataclasses
import functools
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from loss_cases import CASES, derivatives, draw_case, every_result
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

from fastgbdt._dispatch import available_instruction_sets
from fastgbdt.parallel.reducer import ALONE, run_shards

every_loss = pytest.mark.parametrize("name", CASES)
# NDCG is a staircase, and a query's weight is not a number of copies of its rows.
all_but_ranking = pytest.mark.parametrize("name", [name for name in CASES if name != "lambdarank"])
with_and_without_weights = pytest.mark.parametrize("weighted", [False, True])


def moved(scores, output, moves):
    scores = scores.copy()
    scores[output] += moves
    return scores


def assert_is_minimum(function, step):
    least = minimize_scalar(function, bounds=(step - 3, step + 4), options={"xatol": 1e-10}).fun
    assert function(step) <= least + 1e-12


@all_but_ranking
@with_and_without_weights
def test_derivatives_match_finite_differences(name, weighted):
    case = draw_case(name, 21, weighted)
    bound = case.bind()
    gradients, hessians = derivatives(bound, case.scores)
    slopes, curvatures = np.empty((2, *case.scores.shape))
    for output, row in np.ndindex(case.scores.shape):
        up, down = (moved(case.scores, output, step * np.eye(21)[row]) for step in (1e-6, -1e-6))
        slopes[output, row] = (bound.value(up) - bound.value(down)) * bound.total_weight / 2e-6
        curvatures[output, row] = (derivatives(bound, up)[0] - derivatives(bound, down)[0])[
            output, row
        ] / 2e-6
    assert_allclose(gradients, slopes, atol=1e-6)
    if name == "cox":
        assert (hessians >= curvatures).all()
    elif case.loss.has_curvature:
        assert_allclose(hessians, curvatures, atol=1e-6)
    if case.loss.unit_hessian:
        assert (hessians == bound.weigh(np.ones(21))).all()


@every_loss
def test_gradients_are_the_same_without_hessians(name):
    case = draw_case(name, 1100)
    gradients = np.empty_like(case.scores)
    case.bind().fill_gradients(case.scores, gradients, None)
    assert_array_equal(gradients, derivatives(case.bind(), case.scores)[0])


@all_but_ranking
@with_and_without_weights
def test_baseline_is_the_best_constant(name, weighted):
    bound = draw_case(name, weighted=weighted).bind()
    scores = bound.offset() + bound.baseline()[:, None]
    for output in range(len(scores)):
        assert_is_minimum(lambda step, output=output: bound.value(moved(scores, output, step)), 0)


@all_but_ranking
@with_and_without_weights
def test_no_leaf_can_do_better_than_its_search(name, weighted):
    case = draw_case(name, weighted=weighted)
    bound, output = case.bind(), case.loss.n_outputs - 1
    steps = bound.search_leaves(case.scores, output, case.leaves, 6)
    assert steps[2] == steps[5] == 0
    scores = moved(case.scores, output, steps[case.leaves])
    for leaf in (0, 1, 3, 4):
        rows = case.leaves == leaf
        assert_is_minimum(lambda step, rows=rows: bound.value(moved(scores, output, step * rows)), 0)


@all_but_ranking
@with_and_without_weights
def test_line_search_finds_the_minimum(name, weighted):
    case = draw_case(name, weighted=weighted)
    bound, output = case.bind(), case.loss.n_outputs - 1
    step = bound.search_line(case.scores, output, case.direction)
    assert step > 0
    assert_is_minimum(lambda step: bound.value(moved(case.scores, output, step * case.direction)), step)
    assert bound.search_line(case.scores, output, 1e-200 * case.direction) == pytest.approx(1e200 * step)
    assert bound.search_line(case.scores, output, -case.direction) == 0
    assert bound.search_line(case.scores, output, 0 * case.direction) == 0


@all_but_ranking
def test_weights_act_as_repeated_rows(name):
    case = draw_case(name)
    repeats = np.random.default_rng(1).integers(1, 4, case.target.n_rows)
    rows = np.repeat(np.arange(len(repeats)), repeats)
    weighted = case._replace(target=dataclasses.replace(case.target, weights=repeats * 1.0))
    repeated = case._replace(target=dataclasses.replace(case.target, weights=None)).take(rows)
    (by_row, together), (by_copy, expected) = every_result(weighted), every_result(repeated)
    assert_allclose((by_row / repeats)[:, rows], by_copy, atol=1e-12)
    assert_allclose(together, expected, atol=1e-8)


@every_loss
@with_and_without_weights
def test_shards_give_the_same_bits(name, weighted):
    case = draw_case(name, weighted=weighted)
    parts = [case.take(rows) for rows in np.split(np.arange(203), [70, 70])]
    results = run_shards([functools.partial(every_result, part) for part in parts])
    by_row, together = every_result(case)
    assert_array_equal(np.concatenate([result[0] for result in results], axis=1), by_row)
    for result in results:
        assert_array_equal(result[1], together)


@every_loss
def test_threads_give_the_same_bits(name):
    case = draw_case(name, 33_000)
    one, two = case.bind(1), case.bind(2)
    assert_array_equal(derivatives(one, case.scores), derivatives(two, case.scores))
    assert one.value(case.scores) == two.value(case.scores)


def test_instruction_sets_give_the_same_bits():
    program = """
import hashlib, loss_cases as cases
for name in cases.CASES:
    if not name.startswith("own"):
        results = cases.every_result(cases.draw_case(name, 1100))
        print(name, hashlib.sha256(b"".join(part.tobytes() for part in results)).hexdigest())
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            env={**os.environ, "FASTGBDT_ISA": name, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        for name in available_instruction_sets()
    }
    assert len(outputs) == 1


@every_loss
def test_one_row_gives_finite_results(name):
    case = draw_case(name).take(np.array([0]))
    assert all(np.isfinite(part).all() for part in every_result(case))


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("own")])
@pytest.mark.filterwarnings("error")
def test_extreme_scores_give_finite_results(name):
    case = draw_case(name)
    by_row, together = every_result(case._replace(scores=case.scores * 1000))
    assert np.isfinite(by_row).all()
    assert np.isfinite(together).all()
    assert (by_row[case.loss.n_outputs :] >= 0).all()


@every_loss
def test_a_loss_pickles_and_describes_itself(name):
    case = draw_case(name)
    copy = pickle.loads(pickle.dumps(case.loss))
    assert copy.link is case.loss.link
    assert json.loads(json.dumps(copy.parameters())) == case.loss.parameters()
    assert copy.bind(case.target, ALONE, 1).value(case.scores) == case.bind().value(case.scores)


@every_loss
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_target_that_is_not_finite_is_named(name, bad):
    case = draw_case(name)
    case.target.y[..., 7:] = bad
    with pytest.raises(ValueError, match=f"loss='{case.loss.name}' requires .*, but row 7 has"):
        case.loss.check(case.target)
