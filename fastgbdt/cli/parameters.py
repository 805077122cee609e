"""Options for the estimators' parameters, made from their table."""

import argparse
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from fastgbdt.cli.program import UsageError
from fastgbdt.estimators import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.estimators.base import LOSS_OPTIONS
from fastgbdt.estimators.rules import BOOLEAN, FUNCTION, Parameter, Rule, parameter_table
from fastgbdt.model import Model

ESTIMATORS: dict[str, Any] = {
    "classification": GBDTClassifier,
    "regression": GBDTRegressor,
    "ranking": GBDTRanker,
    "survival": GBDTSurvival,
}
_LOSS_OF_OPTION = {"quantile": "quantile", "huber_delta": "huber", "tweedie_power": "tweedie"}
_WORDS = {"none": None, "true": True, "false": False}
_SIZE = re.compile(r"(\d+\.?\d*) ?([kmgt])(i?)b?", re.IGNORECASE)


def _all_parameters() -> dict[str, Parameter]:
    """Every task's parameters, allowing what any task allows and a word can say."""
    merged: dict[str, Parameter] = {}
    for estimator in ESTIMATORS.values():
        for name, entry in parameter_table(estimator).items():
            allowed = dict.fromkeys((*merged.get(name, entry).allowed, *entry.allowed))
            merged[name] = entry._replace(allowed=tuple(filter(_can_be_typed, allowed)))
    del merged["warm_start"]  # --init-model does its work
    return merged


def _can_be_typed(rule: Rule | str | None) -> bool:
    return not isinstance(rule, Rule) or rule.text not in (FUNCTION.text, "a Loss", "a RandomState")


PARAMETERS = _all_parameters()


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_parameters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "parameters", "A list is a,b,c and a dict is a=1,b=-1; JSON works too. A boolean is true or false."
    )
    for name, entry in PARAMETERS.items():
        default = "by task" if name == "loss" else repr(entry.default)
        purpose = " ".join(part for part in re.split(r"(?<=\.) ", entry.help) if "function" not in part)
        help = f"{purpose} Takes {entry.allowed_text()} (default: {default}).".replace("%", "%%")
        bare: dict[str, Any] = {"nargs": "?", "const": "true"} if BOOLEAN in entry.allowed else {}
        group.add_argument(option(name), metavar="VALUE", help=help, **bare)


def given_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    words = {name: word for name in PARAMETERS if (word := getattr(arguments, name)) is not None}
    return {name: _read(name, word) for name, word in words.items()}


def loss_parameters(given: dict[str, Any], start: Model | None) -> dict[str, Any]:
    """The loss and its options: those given, or else implied by an option, or else those of ``start``."""
    chosen = {name: given[name] for name in ("loss", *LOSS_OPTIONS) if given.get(name) is not None}
    for name, loss in _LOSS_OF_OPTION.items():
        if name in chosen and chosen.setdefault("loss", loss) != loss:
            raise UsageError(f"{option(name)} is for --loss {loss}, not {chosen['loss']}.")
    if start is None or chosen.get("loss", start.loss_name) != start.loss_name:
        return chosen
    if not tasks_allowing("loss", start.loss_name):
        raise UsageError(f"--init-model has the loss {start.loss_name}, which is not built in. Give --loss.")
    # With several targets, huber_delta is a list that "auto" chose, and will choose again.
    earlier = {
        name: value
        for name, value in start.loss_parameters.items()
        if name in LOSS_OPTIONS and not (name == "huber_delta" and isinstance(value, list))
    }
    return {"loss": start.loss_name} | earlier | chosen


def tasks_allowing(name: str, value: Any) -> list[str]:
    tables = {task: parameter_table(estimator) for task, estimator in ESTIMATORS.items()}
    return [
        task
        for task, table in tables.items()
        if name in table and (name != "loss" or value in table[name].allowed)
    ]


def _read(name: str, word: str) -> Any:
    entry = PARAMETERS[name]
    for value in _meanings(name, word):
        with contextlib.suppress(ValueError):
            return entry.read(value, name, "")
    raise UsageError(f"{option(name)} must be {entry.allowed_text()}, not {word!r}.")


def _meanings(name: str, word: str) -> Iterator[Any]:
    """What a word might stand for, the likeliest first."""
    yield (value := _scalar(word))
    if type(value) is int:
        yield float(value)
    if name == "memory_limit" and (size := _SIZE.fullmatch(word)):
        yield float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1)
    if word.startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            yield json.loads(word)
        return
    items = word.split(",")
    if name == "categorical_features":
        yield items
    elif name == "interaction_cst":
        yield [group.split(",") for group in word.split(";")]
    elif all("=" in item for item in items):
        yield {key: _scalar(value) for key, _, value in (item.rpartition("=") for item in items)}
    elif not any(isinstance(_scalar(item), str) for item in items):
        yield list(map(_scalar, items))


def _scalar(word: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(word)
    return _WORDS.get(word.lower(), word)
