import numpy as np
import pandas as pd
import pytest

N_ROWS = 600
# LightGBM reads values up to 1e-35, as a float32, as 0.
ODD_VALUES = (np.nan, 0.0, 1e-35, -1e-35, float(np.float32(-1e-35)), -1e-40, 1e30, -1e30)


@pytest.fixture
def numbers():
    """A matrix with gaps, zeros and whole numbers, and a target that depends on each of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 4))
    X[rng.random(N_ROWS) < 0.3, 1] = 0
    X[:, 2] = rng.integers(0, 40, N_ROWS)
    X[rng.random(N_ROWS) < 0.2, 3] = np.nan
    y = X[:, 0] + 2 * np.sign(X[:, 1]) + np.sin(X[:, 2] * 5) * 2 + np.nan_to_num(X[:, 3], nan=3)
    return X, y + rng.normal(size=N_ROWS) / 4


@pytest.fixture
def table():
    """A dataframe whose text and integer categories come after a number, unsorted and with gaps."""
    rng = np.random.default_rng(0)
    cities = ["Oslo", "Evora", "x=y", "a b", *(f"town{number}" for number in range(36))]
    city, code = rng.integers(-1, len(cities), N_ROWS), rng.integers(-1, 5, N_ROWS)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=N_ROWS),
            "city": pd.Categorical.from_codes(city, cities),
            "age": rng.normal(size=N_ROWS),
            "code": pd.Categorical.from_codes(code, [70, -3, 5, 1000, 2]),
        }
    )
    return frame, frame["size"] + 2 * np.sin(city * 5) + 2 * np.cos(code * 4) + frame["age"] ** 2


@pytest.fixture
def around_thresholds():
    """Makes rows that hold each threshold of a model, its neighbours in both precisions, and odd values."""

    def rows(model, X, odd=ODD_VALUES):
        rng, nodes = np.random.default_rng(0), model.forest.nodes
        X = np.tile(X, (8, 1))
        for column, values in enumerate(X.T):
            at = nodes["threshold"][(nodes["feature"] == column) & (nodes["category_size"] == 0)]
            at = np.unique(at[np.abs(at) < 1e30])
            near = [
                np.nextafter(at.astype(dtype), dtype(towards))
                for dtype in (np.float32, np.float64)
                for towards in (-np.inf, np.inf)
            ]
            chosen = rng.random(len(X)) < 0.7
            values[chosen] = rng.choice(np.concatenate([at, at.astype(np.float32), *near, odd]), chosen.sum())
        return X

    return rows
