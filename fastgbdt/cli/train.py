"""``fastgbdt train``."""

import argparse
import contextlib
import dataclasses
import math
import sys
import time
from typing import Any

from fastgbdt.cli import evaluate, inputs
from fastgbdt.cli.output import check_destination, writing
from fastgbdt.cli.parameters import ESTIMATORS, add_parameters, given_parameters, loss_parameters
from fastgbdt.cli.program import UsageError
from fastgbdt.cli.task import guess_task, stated_task
from fastgbdt.data.files import Files
from fastgbdt.data.sources import read_column
from fastgbdt.data.stored import StoredTable
from fastgbdt.model import Model

_FIT_NAMES = {"target": "y", "weight": "sample_weight"}
_TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".gz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data(parser)
    parser.add_argument("--out", required=True, metavar="MODEL", help="the .gbdt file to write")
    parser.add_argument("--task", choices=ESTIMATORS, help="by default, worked out from the target")
    parser.add_argument("--validation", metavar="DATA", help="rows to stop on and score, never trained on")
    parser.add_argument("--init-model", metavar="MODEL", help="a model to add rounds to")
    group = parser.add_argument_group("columns; COLUMNS is a,b,c, or the option repeated")
    inputs.add_columns(group, "--target", "the column or columns to predict (required)")
    inputs.add_roles(group, *inputs.ROLES)
    inputs.add_columns(group, "--ignore", "columns to leave out, such as ids")
    inputs.add_columns(group, "--features", "the only columns to learn from (default: all others)")
    inputs.add_columns(group, "--text", "columns of CSV that hold categories, whatever they look like")
    add_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    started, parameters = time.monotonic(), given_parameters(arguments)
    arguments.n_jobs = parameters.get("n_jobs")
    start = inputs.open_model(arguments.init_model) if arguments.init_model else None
    if start:
        inputs.recall(start, arguments)
    _check_arguments(arguments)
    stated = stated_task(arguments, parameters, start)
    parameters |= loss_parameters(parameters, start)
    with contextlib.ExitStack() as stack:
        files = stack.enter_context(inputs.open_data(arguments.data, arguments))
        validation = arguments.validation and stack.enter_context(
            inputs.open_data(arguments.validation, arguments)
        )
        arguments.target = inputs.column_list(arguments.target, files)
        roles = {"target": arguments.target, **inputs.find_roles(arguments, files, *inputs.ROLES)}
        X = _features(files, arguments, roles, start)
        values = _read_roles(X, roles)
        task, reason = stated or guess_task(values["y"])
        _check_numbers(values, roles, task)
        print(f"Task: {task}, {reason}.{'' if stated else ' --task overrides.'}", file=sys.stderr)
        estimator = ESTIMATORS[task](**_in_terms_of_data(parameters, files, values["y"]))
        if validation and estimator.early_stopping:
            values |= _validation_arguments(validation, X, roles)
        model = estimator.fit(X, init_model=start, **_flat(values)).model_
        model = _remembering(model, arguments)
        with writing(arguments.out) as file:
            file.write(model.to_bytes())
            held_out = _held_out(model, estimator, validation, arguments)
    seconds, n_rows = time.monotonic() - started, len(values["y"])
    print(f"{model}\n\n{held_out}\nTrained on {n_rows:,} rows in {seconds:.1f} s. Saved {arguments.out}.")


def _check_arguments(arguments: argparse.Namespace) -> None:
    if not arguments.target:
        raise UsageError("--target is needed, to name the column to predict.")
    if arguments.out == "-":
        raise UsageError("--out must name a file, such as model.gbdt.")
    check_destination(arguments.out, [arguments.data, arguments.validation])
    if arguments.out.lower().endswith(_TABLE_ENDINGS):
        raise UsageError(f"--out {arguments.out} is the name of a table. Name a model, such as model.gbdt.")


def _features(
    files: Files, arguments: argparse.Namespace, roles: dict[str, Any], start: Model | None
) -> StoredTable:
    """The columns to learn from."""
    if files.is_columnar and (arguments.text or (arguments.missing and not start)):
        raise UsageError(
            "--text and --missing are for CSV, and Parquet has types. See --categorical-features."
        )
    named = inputs.role_columns(roles)
    chosen = inputs.column_list(arguments.features, files)
    if leaks := [name for name in chosen if name in named]:
        raise UsageError(f"The column {leaks[0]!r} has another role, so it cannot be among --features.")
    left_out = {*named, *inputs.column_list(arguments.ignore, files)}
    features = [name for name in chosen or files.names if name not in left_out]
    if not features:
        raise ValueError(f"{files.name} has no column to learn from, once {named[0]!r} is the target.")
    files = files.as_text(inputs.column_list(arguments.text, files))
    if start:
        features = files.select(features).match(start.schema.columns)
        labels = [evaluate.target_column(start, name) for name in arguments.target]
        files = files.select(features).like(start.schema.columns).like(labels)
    X = StoredTable(files, tuple(features))
    # The target is needed before the fit, and in CSV one column costs as much to read as all.
    return X if files.is_columnar else X.copied(named)


def _read_roles(X: StoredTable, roles: dict[str, Any]) -> dict[str, Any]:
    """The arguments of ``fit`` besides the features. ``y`` is a table."""
    table = X.read(inputs.role_columns(roles))
    if not len(table):
        raise ValueError(f"{X.files.name} has no rows.")
    inputs.check_complete(table, roles, X.files)
    values = {role: table[name] if isinstance(name, str) else name for role, name in roles.items()}
    values["target"] = table.select(roles["target"])
    return {_FIT_NAMES.get(role, role): each for role, each in values.items()}


def _validation_arguments(files: Files, X: StoredTable, roles: dict[str, Any]) -> dict[str, Any]:
    """The ``_val`` twins of the arguments of ``fit``. What was text in training is text here too."""
    files.require(X.names)
    named = X.files.schema(inputs.role_columns(roles))
    X_val = StoredTable(files.as_text([field.name for field in named if field.type == "string"]), X.names)
    return {f"{name}_val": each for name, each in {"X": X_val, **_read_roles(X_val, roles)}.items()}


def _check_numbers(values: dict[str, Any], roles: dict[str, Any], task: str) -> None:
    columns = {} if task == "classification" else {name: values["y"][name] for name in roles["target"]}
    for role in ("weight", "exposure", "offset", "event"):
        if isinstance(roles.get(role), str):
            columns[roles[role]] = values[_FIT_NAMES.get(role, role)]
    for name, column in columns.items():
        if read_column(column[:1], name).kind != "number":
            raise ValueError(f"The column {name!r} must hold numbers, but starts with {str(column[0])!r}.")


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    lone = [name for name in ("y", "y_val") if name in values and values[name].num_columns == 1]
    return values | {name: values[name].column(0) for name in lone}


def _in_terms_of_data(parameters: dict[str, Any], files: Files, targets: Any) -> dict[str, Any]:
    """Check the names of columns, and give the names of classes their type."""
    parameters = parameters | {
        name: _as_spelt(value, files)
        for name in ("categorical_features", "monotonic_cst", "interaction_cst")
        if isinstance(value := parameters.get(name), list | dict)
    }
    if not isinstance(weights := parameters.get("class_weight"), dict):
        return parameters
    labels = targets.column(0).unique()
    classes = dict(zip(labels.cast("string").to_pylist(), labels.to_pylist(), strict=True))
    if unknown := [key for key in weights if key not in classes]:
        raise ValueError(f"--class-weight names {unknown[0]!r}, but the classes are {sorted(classes)[:20]}.")
    return parameters | {"class_weight": {classes[key]: weight for key, weight in weights.items()}}


def _as_spelt(value: Any, files: Files) -> Any:
    """``value``, with the names of columns in it as ``files`` spell them."""
    if isinstance(value, dict):
        return {_as_spelt(name, files): each for name, each in value.items()}
    if isinstance(value, list):
        return [_as_spelt(each, files) for each in value]
    return files.find_required(value) if isinstance(value, str) else value


def _remembering(model: Model, arguments: argparse.Namespace) -> Model:
    given = {name: value for name in inputs.RECALLED if (value := getattr(arguments, name))}
    return dataclasses.replace(model, parameters={**model.parameters, inputs.REMEMBERED: given})


def _held_out(model: Model, estimator: Any, validation: Files | None, arguments: argparse.Namespace) -> str:
    if validation:
        scores = evaluate.measure(model, validation, arguments)
        return f"Scores on {arguments.validation}:\n{evaluate.score_lines(scores)}\n"
    if arguments.init_model:
        return "The first model may have learnt from any row, so there is no score. --validation gives one."
    history = estimator.validation_score_
    if not len(history):
        return "No rows were held out, so there is no score. --validation gives one."
    # The default fit refits after its trial, for as long as the trial took to reach its best.
    first, final = history[0], history.max() if estimator.early_stopping == "auto" else history[-1]
    name = estimator.scoring or estimator._default_metric
    if name == "loss" and model.loss_name == "squared_error" and model.forest.n_outputs == 1:
        name, first, final = "root_mean_squared_error", math.sqrt(-2 * first), math.sqrt(-2 * final)
    elif name == "loss" and model.loss_name == "lambdarank":
        name, first, final = "ndcg", 1 + first, 1 + final
    elif name == "loss":
        name, first, final = model.loss_name.removesuffix("_loss") + "_loss", -first, -final
    elif name.startswith("neg_"):
        name, first, final = name.removeprefix("neg_"), -first, -final
    return f"Held-out {name}: {final:.5g}, against {first:.5g} with no trees."
