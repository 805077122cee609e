"""Work out which task a training command asks for."""

import argparse
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.cli.parameters import option, tasks_allowing
from fastgbdt.cli.program import UsageError
from fastgbdt.losses import LOSS_NAMES
from fastgbdt.model import Model

_MOST_NUMBERED_CLASSES = 10


def stated_task(
    arguments: argparse.Namespace, parameters: dict[str, Any], start: Model | None
) -> tuple[str, str] | None:
    """The task that the options settle, and the option that does."""
    claims = [(arguments.task, "--task")] if arguments.task else []
    if arguments.event:
        claims.append(("survival", "--event"))
    for name, value in parameters.items():
        if len(tasks := tasks_allowing(name, value)) == 1:
            claims.append((tasks[0], f"--loss {value}" if name == "loss" else option(name)))
    if start:
        claims += [(task, "--init-model") for task, names in LOSS_NAMES.items() if start.loss_name in names]
    if arguments.exposure and not claims:
        claims.append(("regression", "--exposure"))
    if not claims:
        return None
    task, cause = claims[0]
    for other, other_cause in claims:
        if other != task:
            raise UsageError(f"{cause} asks for {task}, but {other_cause} is for {other}.")
    for needy, role in (("ranking", "groups"), ("survival", "event")):
        if task == needy and not getattr(arguments, role):
            raise UsageError(f"{cause} asks for {task}, which needs --{role}.")
    return task, f"because of {cause}"


def guess_task(targets: Any) -> tuple[str, str]:
    """The task that a table of targets suggests, and why."""
    if targets.num_columns > 1:
        values = [column.unique() for column in targets.columns]
        if all(len(each) <= 2 and set(each.to_pylist()) <= {0, 1} for each in values):
            return "classification", "since each target is 0 or 1"
        return "regression", "since there are several targets"
    target = targets.column(0)
    is_number = pa.types.is_integer(target.type) or pa.types.is_floating(target.type)
    if not is_number and not pa.types.is_decimal(target.type):
        return "classification", "since the target holds labels"
    for rows in (target[:1000], target):  # the first rows nearly always settle it
        distinct = pc.unique(rows).to_pylist()
        if len(distinct) > _MOST_NUMBERED_CLASSES or not all(float(value).is_integer() for value in distinct):
            return "regression", "since the target holds fractions or many different numbers"
    return "classification", f"since the target holds only {len(distinct)} different whole numbers"
