"""``fastgbdt evaluate``."""

import argparse
import json
import math
import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from fastgbdt.cli import inputs, rows
from fastgbdt.cli.program import UsageError
from fastgbdt.data import targets
from fastgbdt.data.files import Files
from fastgbdt.data.schema import Column
from fastgbdt.losses import LOSS_NAMES, Loss, Target, make_loss
from fastgbdt.metrics import METRICS
from fastgbdt.model import Model
from fastgbdt.parallel.reducer import ALONE
from fastgbdt.parallel.threads import count_threads

_READERS: dict[str, Any] = {
    "weight": targets.read_weights,
    "groups": targets.read_groups,
    "event": targets.read_event,
}
_SHOWN = (
    "accuracy",
    "roc_auc",
    "neg_log_loss",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "r2",
)
_TASK_NEEDS = {
    "lambdarank": ("groups", "ndcg"),
    "cox": ("event", "concordance"),
    "aft": ("event", "concordance"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model(parser)
    inputs.add_data(parser)
    group = parser.add_argument_group("columns, by default those that `train` was given")
    inputs.add_columns(group, "--target", "the column or columns of true values")
    inputs.add_roles(group, *inputs.ROLES)
    parser.add_argument("--json", action="store_true", help="write the scores as JSON")
    inputs.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    model = inputs.open_model(arguments.model)
    inputs.recall(model, arguments)
    if not arguments.target:
        raise UsageError("The model does not name its target, so --target is needed.")
    with inputs.open_data(arguments.data, arguments) as files:
        scores = measure(model, files, arguments)
    finite = {name: value if math.isfinite(value) else None for name, value in scores.items()}
    print(json.dumps(finite) if arguments.json else score_lines(scores))


def score_lines(scores: dict[str, float]) -> str:
    return "\n".join(
        f"{name:<25}{value:{',' if name == 'rows' else '.6g'}}" for name, value in scores.items()
    )


def measure(model: Model, files: Files, arguments: argparse.Namespace) -> dict[str, float]:
    """The metrics that suit the model. Only the rows' scores and targets are held in memory."""
    needed, metric = _TASK_NEEDS.get(model.loss_name, (None, None))
    if needed and getattr(arguments, needed) is None:
        raise UsageError(f"A model with the loss {model.loss_name} needs --{needed} to be scored.")
    raw, target = _read(model, files, arguments, ["weight", *filter(None, [needed])])
    loss, n_threads = _loss_of(model, len(np.atleast_2d(target.y))), count_threads(arguments.n_jobs)
    scores: dict[str, float] = {"rows": target.n_rows}
    if target.weights is not None:
        counted = np.flatnonzero(target.weights).astype(np.int32)
        raw, target = raw[counted], target.take(counted)
    if not target.n_rows:
        raise ValueError(f"Every row of {files.name} has the weight 0.")
    loss.check(target)
    raw = np.ascontiguousarray(raw.T)
    for name in [metric] if metric else [name for name in _SHOWN if METRICS[name].suits(loss)]:
        if name == "roc_auc" and (target.y.min(axis=-1) == target.y.max(axis=-1)).any():
            warnings.warn("There is no roc_auc, since the rows are all of one class.", stacklevel=1)
            continue
        value = METRICS[name].bind(target, loss, ALONE, n_threads)(raw)
        scores[name.removeprefix("neg_")] = -value if name.startswith("neg_") else value
    if type(loss) is not Loss and loss.name in ("huber", "quantile", "poisson", "gamma", "tweedie"):
        scores[f"{loss.name}_loss"] = loss.bind(target, ALONE, n_threads).value(raw)
    return scores


def _read(model: Model, files: Files, arguments: argparse.Namespace, roles: list[str]) -> tuple[Any, Target]:
    """The rows' raw scores, shaped (rows, outputs), and what they are to be compared with."""
    names, found = inputs.column_list(arguments.target, files), inputs.find_roles(arguments, files, *roles)
    n_targets = 1 if model.link.kind == "classes" or model.link_name == "sort" else model.forest.n_outputs
    if len(names) != n_targets:
        raise UsageError(f"The model has {n_targets} target(s), but --target names {len(names)}.")
    classes = model.classes if model.link.kind == "classes" else None
    files = files.like([target_column(model, name) for name in names])
    if "groups" in found:  # ids are only compared, and as text none is too long or looks like a slip
        files = files.as_text([str(found["groups"])])
    others = inputs.role_columns({"target": names, **found})
    shifts, scores, tables = inputs.find_roles(arguments, files, "exposure", "offset"), [], []
    for batch in rows.read_batches(model, files, shifts, others):
        scores.append(model.decision_function(batch.X, n_jobs=arguments.n_jobs, **batch.shifts))
        tables.append(batch.others.select(others))
    table = pa.concat_tables(tables)
    if not len(table):
        raise ValueError(f"{files.name} has no rows.")
    raw = np.concatenate(scores).reshape(len(table), -1)
    inputs.check_complete(table, {"target": names, **found}, files)
    y, label = table[names[0]] if n_targets == 1 else table.select(names), f"the target {names[0]!r}"
    if model.link.kind == "values":
        y = targets.read_numbers(y, raw, label)
    else:
        y = targets.read_labels(y, raw, label, classes=classes)[1]
    values = {
        role: _READERS[role](table[name] if isinstance(name, str) else name, raw, f"--{role}")
        for role, name in found.items()
    }
    return raw, Target(y, values.pop("weight", None), **values)


def target_column(model: Model, name: str) -> Column:
    """A column of the type that the model's target had."""
    classes = model.classes
    if classes is not None and classes.dtype.kind in "mM":
        return Column(name, "duration" if classes.dtype.kind == "m" else "timestamp")
    return Column(name, categories=classes)


def _loss_of(model: Model, n_targets: int) -> Loss:
    """The model's loss. If it cannot be rebuilt, a stand-in with its link, which is all metrics need."""
    name, options = model.loss_name, {k: v for k, v in model.loss_parameters.items() if k != "scale"}
    is_complete = options or name not in ("huber", "quantile", "tweedie")
    if is_complete and any(name in LOSS_NAMES[task] for task in ("regression", "ranking", "survival")):
        loss = make_loss(name, n_targets=n_targets, **options)
        if loss.link is model.link:
            return loss
    loss = Loss()
    loss.name, loss.link, loss.n_outputs = name, model.link, model.forest.n_outputs
    return loss
