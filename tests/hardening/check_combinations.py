import pytest
from combinations import N_QUICK, check_combination


@pytest.mark.parametrize("seed", range(N_QUICK, 700))
def test_combination(seed):
    check_combination(seed)
