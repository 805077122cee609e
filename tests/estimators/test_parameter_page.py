"""docs/parameters.md is made from the parameter table. Run this file as a script to write it again."""

import inspect
from pathlib import Path

import pytest
from tasks import ESTIMATORS, task

from fastgbdt.estimators.base import BaseGBDT
from fastgbdt.estimators.fitted import FittedGBDT
from fastgbdt.estimators.rules import parameter_table

PAGE = Path(__file__).parents[2] / "docs" / "parameters.md"

INTRODUCTION = """# Parameters

All but `loss` are passed by keyword, and `fit` checks them. [Training](training.md) and
[How boosting works](boosting.md) show them in use; `help(GBDTRegressor.fit)` lists the arguments of `fit`.
This page is written by `python tests/estimators/test_parameter_page.py`.
"""


def section(title, parameters, attributes):
    lines = [f"\n## {title}\n", "| Parameter | Default | Values | Meaning |", "|---|---|---|---|"]
    lines += [f"| `{name}` | `{p.default!r}` | {p.allowed_text()} | {p.help} |" for name, p in parameters]
    if attributes:
        lines += ["\n| After the fit | Meaning |", "|---|---|"]
        lines += [f"| `{name}` | {text} |" for name, text in attributes.items()]
    return "\n".join(lines) + "\n"


def page():
    shared = parameter_table(BaseGBDT)
    text = section(
        "Every estimator", shared.items(), FittedGBDT._fitted_attributes | BaseGBDT._fitted_attributes
    )
    for estimator in ESTIMATORS:
        own = [(name, entry) for name, entry in parameter_table(estimator).items() if name not in shared]
        text += section(estimator.__name__, own, vars(estimator).get("_fitted_attributes"))
    return INTRODUCTION + text


def test_the_page_is_current():
    assert PAGE.read_text() == page()


@pytest.mark.parametrize("name", ["huber", "binary", "lambdarank", "cox"])
def test_the_docstring_names_every_parameter_and_attribute(name):
    estimator, arguments = task(name)
    assert list(inspect.signature(type(estimator)).parameters) == list(parameter_table(type(estimator)))
    documented = {line.split(" : ")[0] for line in estimator.__doc__.splitlines()}
    assert set(vars(estimator.fit(**arguments))) <= documented


if __name__ == "__main__":
    PAGE.write_text(page())
