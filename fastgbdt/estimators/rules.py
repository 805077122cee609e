"""How a parameter is declared: its default, the values it allows, and a line of help."""

import contextlib
import dataclasses
import functools
import math
import numbers
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """Of both kinds, as scikit-learn's is, so that code written for either catches it."""


class Rule(NamedTuple):
    """A kind of value."""

    text: str
    accepts: Callable[[Any], bool]
    plain_type: type | None = None  # int, float or bool, where a value has a plain form


def integer(low: float, high: float = math.inf) -> Rule:
    def accepts(value: Any) -> bool:
        return (
            isinstance(value, numbers.Integral) and not isinstance(value, bool) and low <= int(value) <= high
        )

    limits = f" from {low:,} to {high:,}" if high < math.inf else f" from {low}" if low > -math.inf else ""
    return Rule(f"an integer{limits}", accepts, int)


def real(interval: str) -> Rule:
    """A finite number in an interval that is written as, say, ``(0, 1]``."""
    low, high = map(float, interval[1:-1].split(","))
    closed_ends = [end for end, mark in ((low, interval[0]), (high, interval[-1])) if mark in "[]"]

    def accepts(value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            return False
        with contextlib.suppress(OverflowError):
            return low < float(value) < high or value in closed_ends
        return False

    return Rule(f"a number in {interval}", accepts, float)


def instance(text: str, *types: type) -> Rule:
    return Rule(text, lambda value: isinstance(value, types))


BOOLEAN = Rule("a boolean", lambda value: isinstance(value, bool | np.bool_), bool)
# To some libraries an integer is a number of things, so 1 must not pass for the share 1.0.
SHARE = Rule(
    "a float in (0, 1]", lambda value: isinstance(value, float | np.floating) and 0 < float(value) <= 1, float
)
FUNCTION = Rule("a function", callable)
LIST = Rule("a list", lambda value: hasattr(value, "__len__") and not isinstance(value, str | bytes | dict))
DICT = instance("a dict", dict)


class Parameter(NamedTuple):
    default: Any
    allowed: tuple[Rule | str | None, ...]  # a string or None stands for itself
    help: str

    def allowed_text(self) -> str:
        *first, last = (rule.text if isinstance(rule, Rule) else repr(rule) for rule in self.allowed)
        return f"{', '.join(first)} or {last}" if first else last

    def read(self, value: Any, name: str, owner: str) -> Any:
        """The value, as Python's own type if it is a number."""
        if value is self.default:
            return value
        for rule in self.allowed:
            if isinstance(rule, Rule):
                if rule.accepts(value):
                    return rule.plain_type(value) if rule.plain_type else value
            elif isinstance(value, str | None) and value == rule:
                return rule
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {self.allowed_text()}. Got {value!r} instead."
        )


def parameter(default: Any, *allowed: Rule | str | None, help: str) -> Any:
    """Declare a field of an estimator's dataclass, from which its ``__init__`` is made."""
    return dataclasses.field(default=default, metadata={Parameter: Parameter(default, allowed, help)})


@functools.cache
def parameter_table(estimator: type) -> dict[str, Parameter]:
    """An estimator class's parameters by name, in the order of its signature."""
    fields = sorted(dataclasses.fields(estimator), key=lambda field: field.kw_only is True)
    return {field.name: field.metadata[Parameter] for field in fields}


def read_parameters(estimator: object) -> dict[str, Any]:
    """An estimator's parameters, checked."""
    kind: type = type(estimator)
    return {
        name: entry.read(getattr(estimator, name), name, kind.__name__)
        for name, entry in parameter_table(kind).items()
    }


def documented[Estimator: type](estimator: Estimator) -> Estimator:
    """Complete a class's docstring with its parameters and fitted attributes."""
    lines = [textwrap.dedent(f"    {estimator.__doc__}").strip(), "", "Parameters", "----------"]
    for name, entry in parameter_table(estimator).items():
        lines += [f"{name} : {entry.allowed_text()}, default={entry.default!r}", f"    {entry.help}"]
    lines += ["", "Attributes", "----------"]
    for base in reversed(estimator.__mro__):
        for name, text in vars(base).get("_fitted_attributes", {}).items():
            lines += [name, f"    {text}"]
    estimator.__doc__ = "\n".join(lines)
    return estimator
