"""What the program does to its own process, and a caller of ``main`` would not want."""

import io
import os
import signal
import sys
from typing import NoReturn

from fastgbdt.cli.program import main


class _WithoutPandas:
    """pyarrow and scikit-learn import pandas if they can, which takes longer than a small prediction."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The command line does not load pandas.", name=name)


def run() -> NoReturn:
    sys.meta_path.insert(0, _WithoutPandas())
    # As an exception, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the letters of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    if status:  # or Python would flush to a closed pipe or a full disk again, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
