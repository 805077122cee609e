"""``fastgbdt demo``."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import numpy as np

from fastgbdt.cli.program import run_command
from fastgbdt.cli.tables import Columns, write_table

_STEPS = (
    "train customers.csv --target churned --ignore id --out churn.gbdt",
    "evaluate churn.gbdt later.csv",
    "predict churn.gbdt new.csv --keep id",
    "explain churn.gbdt later.csv --summary",
)
_ROWS = {"customers.csv": range(5000), "later.csv": range(5000, 6000), "new.csv": range(6000, 6005)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="FOLDER", help="a new folder in which to keep the data and the model"
    )


def run(arguments: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(arguments.out or stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ValueError(f"The folder {folder} is not empty. Name a new one.")
        stack.enter_context(contextlib.chdir(folder))
        for name, ids in _ROWS.items():
            write_table(name, [_customers(ids)[: -1 if name == "new.csv" else None]])
        print(f"Made-up customers are in {', '.join(_ROWS)}.")
        for step in _STEPS:
            print(f"\n$ fastgbdt {step}", flush=True)
            run_command(step.split())


def _customers(ids: range) -> Columns:
    random, n_rows = np.random.default_rng(ids.start), len(ids)
    plan = random.choice(["basic", "plus", "family"], n_rows, p=[0.5, 0.3, 0.2])
    age, calls = random.integers(18, 80, n_rows), random.poisson(1.5, n_rows)
    hours, days = random.gamma(2.0, 6.0, n_rows).round(1), random.integers(0, 1500, n_rows)
    log_odds = 2.0 * ((plan == "basic") & (age < 35)) + 0.8 * calls - 0.15 * hours + 1.5 * (days > 1200) - 1.8
    return [
        ("id", [f"C{number:05}" for number in ids]),
        ("plan", plan),
        ("age", np.ma.masked_where(random.random(n_rows) < 0.05, age)),
        ("joined", np.datetime64("2021-01-01") + days),
        ("hours", hours),
        ("support_calls", calls),
        ("churned", np.where(random.logistic(size=n_rows) < log_odds, "yes", "no")),
    ]
