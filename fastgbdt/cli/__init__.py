"""The command line. Each command is a module with ``add_arguments(parser)`` and ``run(arguments)``."""

from fastgbdt.cli.process import run
from fastgbdt.cli.program import main

__all__ = ["main", "run"]
