import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp
from scipy.special import expit, softmax

from fastgbdt import _math
from fastgbdt.links import LINKS, get_link

RNG = np.random.default_rng(0)


def test_exp_and_log_are_accurate_over_their_range():
    x = np.concatenate([RNG.uniform(-745, 709.7, 50_000), RNG.normal(size=50_000), RNG.normal(0, 1e-9, 100)])
    assert_array_max_ulp(_math.exp(x), np.exp(x), 4)
    assert_array_max_ulp(_math.log(np.exp(x)), np.log(np.exp(x)), 4)


def test_special_values():
    assert_array_equal(_math.exp([0, -np.inf, -800, 800, np.inf, np.nan]), [1, 0, 0, np.inf, np.inf, np.nan])
    assert_array_equal(_math.log([1, 0, -1, np.inf, np.nan]), [0, -np.inf, np.nan, np.inf, np.nan])


def test_any_shape_and_stride():
    x = RNG.normal(size=(5, 8)).T[::2]
    assert_allclose(_math.exp(x), np.exp(x))
    assert _math.exp(0.0).shape == ()
    assert _math.softmax(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        ("identity", 3, lambda raw: raw),
        ("log", 3, np.exp),
        ("sort", 3, np.sort),
        ("probability", 1, expit),
        ("logit", 1, lambda raw: expit(raw * [-1, 1])),
        ("half_logit", 1, lambda raw: expit(raw * [-2, 2])),
        ("softmax", 3, lambda raw: softmax(raw, axis=1)),
        ("softmax", 1, np.ones_like),
        ("independent_logits", 3, expit),
    ],
)
def test_links_keep_small_probabilities_accurate(name, width, expected):
    raw = RNG.normal(0, 50, (width, 2000)).T
    assert_allclose(LINKS[name].apply(raw), expected(raw), rtol=1e-14)


def test_an_unknown_link_is_named():
    with pytest.raises(ValueError, match=r"no link named 'probit'.*logit"):
        get_link("probit")
