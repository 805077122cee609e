"""``fastgbdt predict``."""

import argparse
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from fastgbdt.cli import inputs, rows
from fastgbdt.cli.program import UsageError
from fastgbdt.cli.tables import Columns
from fastgbdt.explain.labels import number_text
from fastgbdt.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rows.add_arguments(parser)
    inputs.add_roles(parser, "exposure", "offset")
    parser.add_argument("--raw", action="store_true", help="add the raw score, before the link")
    parser.add_argument(
        "--interval",
        type=float,
        metavar="SHARE",
        help="add bounds that hold this share of targets, such as 0.9",
    )
    parser.add_argument(
        "--times",
        type=times,
        default=[],
        help="for survival, add the chance of outliving each, such as 30,365",
    )


def times(word: str) -> list[float]:
    return list(dict.fromkeys(map(float, word.split(","))))


def run(arguments: argparse.Namespace) -> None:
    model = inputs.open_model(arguments.model)
    inputs.recall(model, arguments)
    if arguments.interval is not None and not 0 < arguments.interval < 1:
        raise UsageError(f"--interval must be between 0 and 1, such as 0.9, not {arguments.interval:g}.")
    n_results = 2 * model.forest.n_outputs + len(arguments.times)
    results = functools.partial(_results, model, arguments)
    rows.write_rows(model, arguments, results, n_results, ("exposure", "offset"))


def _results(model: Model, arguments: argparse.Namespace, batch: rows.Batch) -> Columns:
    X, options = batch.X, {"n_jobs": arguments.n_jobs, **batch.shifts}
    scores = model.decision_function(X, **options).reshape(len(X), model.forest.n_outputs)
    outputs = rows.output_labels(model, arguments)
    if model.link.kind == "classes":
        columns = _classes(model, scores)
    else:
        stem = "quantile" if model.link_name == "sort" else "prediction"
        columns = _named(stem, outputs, model.predictions_from(scores))
    if model.link.kind == "labels":
        columns += _named("probability", outputs, model.probabilities_from(scores))
    if arguments.interval is not None:
        columns += _named("", ["lower", "upper"], model.predict_interval(X, arguments.interval, **options))
    if arguments.times:
        curves = model.predict_survival(
            X, arguments.times, offset=options.get("offset"), n_jobs=arguments.n_jobs
        )
        columns += _named("survival_", [number_text(time, 15) for time in arguments.times], curves)
    return columns + (_named("raw_score", outputs, scores) if arguments.raw else [])


def _classes(model: Model, scores: Any) -> list[tuple[str, Any]]:
    probabilities = model.probabilities_from(scores)
    classes = np.arange(probabilities.shape[1]) if model.classes is None else model.classes
    labels = (
        pa.array(classes).cast(pa.string()).to_pylist() if classes.dtype.kind != "m" else classes.tolist()
    )
    predictions = pa.array(model.predictions_from(scores), pa.array(classes).type)
    return [("prediction", predictions), *_named("probability_", labels, probabilities[:, : len(labels)])]


def _named(stem: str, labels: list[Any], values: Any) -> list[tuple[str, Any]]:
    columns = values.reshape(len(values), len(labels)).T
    return [(f"{stem}{label}", column) for label, column in zip(labels, columns, strict=True)]
