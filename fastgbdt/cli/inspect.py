"""``fastgbdt inspect``."""

import argparse
import json
from typing import Any

from fastgbdt.cli import inputs
from fastgbdt.explain.labels import column_names, printable
from fastgbdt.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="write every column and parameter as JSON")
    group.add_argument("--trees", action="store_true", help="write every node of every tree as CSV")


def run(arguments: argparse.Namespace) -> None:
    model = inputs.open_model(arguments.model)
    if arguments.trees:
        from fastgbdt.cli.tables import write_table

        write_table(None, [[(name, _cells(values)) for name, values in model.trees_table().items()]])
    elif arguments.json:
        print(json.dumps(_description(model), indent=2, default=str))
    else:
        print(model)
        if remembered := model.parameters.get(inputs.REMEMBERED):
            print(f"\n  Trained with {printable(_as_options(remembered), 1000)}")


def _as_options(remembered: dict[str, Any]) -> str:
    listed = {name: value if isinstance(value, list) else [value] for name, value in remembered.items()}
    return " ".join(f"--{name.replace('_', '-')} {word}" for name, words in listed.items() for word in words)


def _cells(values: Any) -> Any:
    """Arrays of objects hold names, thresholds, times and sets of categories, so they become text."""
    if values.dtype == object:
        return [None if value is None else str(value) for value in values]
    return values.tolist() if values.ndim == 1 else [" ".join(map(str, row)) for row in values.tolist()]


def _description(model: Model) -> dict[str, Any]:
    columns = zip(
        column_names(model.schema),
        model.schema.columns,
        model.feature_importances_.tolist(),
        model.split_counts_.tolist(),
        strict=True,
    )
    return {
        "loss": model.loss_name,
        "loss_parameters": dict(model.loss_parameters),
        "link": model.link_name,
        "classes": None if model.classes is None else model.classes.tolist(),
        "rounds": model.forest.n_rounds,
        "trees": model.forest.n_trees,
        "columns": [
            {
                "name": name,
                "kind": column.kind,
                "categories": None if column.categories is None else len(column.categories),
                "gain": gain,
                "splits": n_splits,
            }
            for name, column, gain, n_splits in columns
        ],
        "parameters": dict(model.parameters),
    }
