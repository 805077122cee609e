"""``fastgbdt export``."""

import argparse
import warnings

from fastgbdt.cli import inputs
from fastgbdt.cli.output import check_destination, writing
from fastgbdt.cli.program import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="a .onnx or .gbdt file")


def run(arguments: argparse.Namespace) -> None:
    is_onnx = arguments.out.lower().endswith(".onnx")
    if not is_onnx and not arguments.out.lower().endswith(".gbdt"):
        raise UsageError(f"--out must end in .onnx or .gbdt, which gives the format. It is {arguments.out}.")
    check_destination(arguments.out, [arguments.model])
    model = inputs.open_model(arguments.model)
    inputs.recall(model, arguments)
    for role in ("exposure", "offset"):
        if is_onnx and getattr(arguments, role, None):
            warnings.warn(f"The model was trained with --{role}, which ONNX does not apply.", stacklevel=1)
    with writing(arguments.out) as file:
        file.write(model.to_onnx().SerializeToString() if is_onnx else model.to_bytes())
