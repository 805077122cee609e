import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgbdt._gradients import StoredGradients
from fastgbdt.losses.totals import DerivativeTotals
from fastgbdt.parallel.reducer import ALONE


@pytest.mark.parametrize("n_rows", [0, 1, 129, 20_000])
def test_totals_follow_terms_whose_size_changes(n_rows):
    random = np.random.default_rng(0)
    terms, labels = np.empty((2, 1, n_rows)), random.integers(5, size=n_rows, dtype=np.int32)
    totals = DerivativeTotals(StoredGradients(*terms), labels, 5, ALONE, n_threads=2)
    for sizes in [(1, 1), (1e-200, 1e200), (1e30, 0), (3, 1e-9)]:
        terms[:] = random.lognormal(size=terms.shape) * np.reshape(sizes, (2, 1, 1))
        assert_allclose(totals.take(), [np.bincount(labels, values, 5) for (values,) in terms], rtol=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_term_that_is_not_finite_spoils_only_its_own_kind(value):
    source = StoredGradients(np.array([[1.0, value]]), np.array([[1.0, 2.0]]))
    gradient, hessian = DerivativeTotals(source, None, 1, ALONE, n_threads=1).take()
    assert np.isnan(gradient).all()
    assert hessian.tolist() == [3]
