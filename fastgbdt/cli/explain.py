"""``fastgbdt explain``."""

import argparse
import functools
from typing import Any

import numpy as np

from fastgbdt.cli import inputs, rows
from fastgbdt.cli.output import check_destination
from fastgbdt.cli.program import UsageError
from fastgbdt.cli.tables import Columns, write_table
from fastgbdt.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rows.add_arguments(parser)
    parser.add_argument(
        "--summary", action="store_true", help="write each column's mean absolute SHAP value, largest first"
    )


def run(arguments: argparse.Namespace) -> None:
    model = inputs.open_model(arguments.model)
    inputs.recall(model, arguments)
    n_results = len(model.schema.columns) * model.forest.n_outputs
    if arguments.summary:
        _summarise(model, arguments, n_results)
    else:
        rows.write_rows(model, arguments, functools.partial(_results, model, arguments), n_results)


def _shap_values(model: Model, X: Any, n_jobs: int | None) -> Any:
    shape = len(X), len(model.schema.columns), model.forest.n_outputs
    return model.shap_values(X, n_jobs=n_jobs).reshape(shape)


def _results(model: Model, arguments: argparse.Namespace, batch: rows.Batch) -> Columns:
    values, expected = _shap_values(model, batch.X, arguments.n_jobs), np.atleast_1d(model.expected_value_)
    columns = []
    for output, label in enumerate(rows.output_labels(model, arguments)):
        columns.append((f"expected_value{label}", np.full(len(values), expected[output])))
        for position, name in enumerate(model.explainer.column_names):
            columns.append((f"shap{label}_{name}", values[:, position, output]))
    return columns


def _summarise(model: Model, arguments: argparse.Namespace, n_results: int) -> None:
    if arguments.keep:
        raise UsageError("--summary has a row for each column, so it takes no --keep.")
    check_destination(arguments.out, [arguments.data, arguments.model])
    totals, n_rows = np.zeros((len(model.schema.columns), model.forest.n_outputs)), 0
    with inputs.open_data(arguments.data, arguments) as files:
        for batch in rows.read_batches(model, files, {}, n_results=n_results):
            totals += np.abs(_shap_values(model, batch.X, arguments.n_jobs)).sum(axis=0)
            n_rows += len(batch.X)
    if not n_rows:
        raise ValueError(f"{files.name} has no rows.")
    order = np.argsort(-totals.sum(axis=1), kind="stable")
    names = [f"mean_absolute_shap{label}" for label in rows.output_labels(model, arguments)]
    means = zip(names, totals[order].T / n_rows, strict=True)
    write_table(arguments.out, [[("column", [model.explainer.column_names[i] for i in order]), *means]])
