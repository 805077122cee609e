"""Random models over columns of every kind, with names that would do harm if they were not kept as text."""

import numpy as np
import pandas as pd
import pytest
from forests import random_forest

from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.model import Model

DAY = 86_400e6


@pytest.fixture(scope="session")
def schema():
    rng = np.random.default_rng(0)
    columns = (
        Column(r"cost $\bad{$ <script>"),
        Column("plan\x1b[2J\n", "category", np.array(["basic", r"$\bad{$", "<i>pro</i>"], object)),
        Column("town", "category", np.array([f"town {code}" for code in range(300)], object)),
        Column("zip", "category", np.array([90210, 10001, 2**60 + 1])),
        Column("joined", "timestamp"),
        Column("seen", "zoned timestamp"),
        Column("wait", "duration"),
    )
    gaps = np.where(rng.random(301) < 0.1, np.nan, rng.normal(size=301))
    towns = Feature(2, lookup=rng.normal(size=301)), Feature(2, lookup=gaps)
    return Schema(columns, (Feature(0), Feature(1, 3), *towns, Feature(3, 3), *map(Feature, (4, 5, 6))))


@pytest.fixture(scope="session")
def frame(schema):
    rng, n_rows = np.random.default_rng(1), 120
    spans = pd.to_timedelta(rng.integers(-200, 200, n_rows), "D").as_unit("us")
    cells = [
        rng.normal(size=n_rows),
        *(rng.choice(column.categories, n_rows) for column in schema.columns[1:3]),
        pd.array(rng.choice(schema.columns[3].categories, n_rows)),
        pd.Timestamp(0) + spans,
        pd.Timestamp(0, tz="Asia/Tokyo") + spans[::-1],
        spans[rng.permutation(n_rows)],
    ]
    whole = pd.DataFrame({column.name: part for column, part in zip(schema.columns, cells, strict=True)})
    return whole.mask(rng.random(whole.shape) < 0.1)


@pytest.fixture(scope="session")
def make_model(schema):
    def make(n_classes=0, **shape):
        forest = random_forest(schema, **{"n_leaves": 12, "n_outputs": n_classes or 1} | shape)
        forest.nodes["threshold"][forest.nodes["feature"] >= 5] *= 100 * DAY
        if not n_classes:
            return Model(schema, forest, "squared_error", "identity")
        classes = np.array([r"$\bad{$", "<b>", *(f"class {index}" for index in range(2, n_classes))])
        return Model(schema, forest, "log_loss", "softmax", classes=classes)

    return make


@pytest.fixture(scope="session")
def model(make_model):
    return make_model()


@pytest.fixture
def pyplot():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")
