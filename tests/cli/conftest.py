import io
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastgbdt.cli import main


class Result(NamedTuple):
    out: str
    err: str

    def table(self, **options):
        # pandas' own parser may change a float's last digit.
        exact = {} if "dtype" in options else {"engine": "pyarrow"}
        return pd.read_csv(io.BytesIO(self.out.encode()), **exact, **options)


@pytest.fixture
def run(capsys):
    """Run a command line in this process, and check its status."""

    def run(line, status=0):
        actual = main(shlex.split(line))
        result = Result(*capsys.readouterr())
        assert actual == status, result.err
        return result

    return run


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """A table with a target for every task, saved as data.csv and data.parquet in the working folder."""
    monkeypatch.chdir(tmp_path)
    random, n_rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "x": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
            "code": random.choice(["007", "7", "08"], n_rows),
            "flag": random.random(n_rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, n_rows), "D"),
        }
    )
    signal = frame["x"].fillna(0) + (frame["code"] == "007") + frame["flag"] + random.normal(0, 0.3, n_rows)
    frame = frame.assign(
        id=[f"{number:04}" for number in range(n_rows)],
        amount=np.exp(signal / 2),
        label=np.where(signal > 1, "yes", "no"),
        grade=np.digitize(signal, [0, 1, 2]),
        high=signal > 1,
        odd=np.arange(n_rows) % 2,
        weight=random.integers(0, 4, n_rows),
        years=random.uniform(0.5, 2, n_rows),
        query=np.arange(n_rows) // 10,
        died=random.random(n_rows) < 0.5,
    )
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    return frame


@pytest.fixture
def train(run, frame):
    """Train model.gbdt quickly on the four features."""

    def train(options, data="data.csv", status=0):
        return run(f"train {data} --features x,code,flag,day --out model.gbdt --max-iter 8 {options}", status)

    return train
