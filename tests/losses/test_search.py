import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from fastgbdt.losses import Target, make_loss
from fastgbdt.losses.search import BOUNDED_STEP, FIRST_REACH, LAST_REACH, find_minima
from fastgbdt.parallel.reducer import ALONE


def search_logistic(shares, has_curvature=True):
    """The steps, and the passes that they took."""
    passes = []

    def slopes(steps):
        passes.append(steps.copy())
        above, below = expit(steps), expit(-steps)
        return above * (1 - shares) - below * shares, above * below if has_curvature else None

    return find_minima(slopes, len(shares), FIRST_REACH, LAST_REACH), len(passes)


@pytest.mark.parametrize("has_curvature", [True, False])
def test_near_far_and_absent_minima_are_found_together(has_curvature):
    shares = np.array([0.5, 0.51, 0.2, 0.99, 1e-12, 0.0, 1.0, np.nan])
    expected = [*logit(shares[:5]), -BOUNDED_STEP, BOUNDED_STEP, np.nan]
    assert_allclose(search_logistic(shares, has_curvature)[0], expected, rtol=1e-9)


def test_a_step_does_not_depend_on_the_other_functions():
    shares = np.random.default_rng(0).beta(0.2, 0.2, 40)
    alone = [search_logistic(shares[i : i + 1])[0][0] for i in range(len(shares))]
    assert_array_equal(search_logistic(shares)[0], alone)


@pytest.mark.parametrize("has_hessian", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_leaf_that_is_probed_far_off_does_not_swamp_the_others(seed, has_hessian):
    def gamma(y, raw_score):
        ratio = y * np.exp(-raw_score)
        return (1 - ratio, ratio) if has_hessian else 1 - ratio

    means = 10 ** np.random.default_rng(seed).uniform(-12, 0, 6)
    leaves = np.repeat(np.arange(6, dtype=np.int32), 50)
    bound = make_loss(gamma).bind(Target(means[leaves]), ALONE, 1)
    assert_allclose(bound.search_leaves(np.zeros((1, 300)), 0, leaves, 6), np.log(means), rtol=1e-9)


def test_near_minima_need_no_probe():
    assert search_logistic(np.array([0.45, 0.5, 0.6]))[1] <= 4


@pytest.mark.parametrize("error", [0.01, 0.4, 0.7, 1.5, 3, 100])
def test_a_wrong_curvature_does_not_move_the_minimum(error):
    minima = np.array([-30, -0.3, 1e-3, 2])
    found = find_minima(lambda steps: (steps - minima, np.full(4, float(error))), 4, FIRST_REACH, LAST_REACH)
    assert_allclose(found, minima, rtol=1e-7)


def test_derivatives_of_another_length_are_refused():
    with pytest.raises(ValueError, match="each function"):
        find_minima(lambda steps: (steps[1:], None), 3, FIRST_REACH, LAST_REACH)
