"""Clean environments outside the checkout, for ``make test-dist``. They are kept from run to run."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FOLDER = Path(os.environ.get("FASTGBDT_DIST_FOLDER", "~/.cache/fastgbdt-dist")).expanduser().resolve()
CHOICES = "FASTGBDT_|PYTHON|OPENBLAS_"  # these would pick a build, a path or a processor
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, cwd=FOLDER, timeout=3600, **variables):
    """A command's standard output. Of the variables in ``CHOICES``, it sees only those that are given."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not re.match(CHOICES, name)}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, timeout=timeout, capture_output=True, text=True
    )
    if result.returncode:
        pytest.fail(f"{command}\n{result.stdout[-8000:]}\n{result.stderr[-8000:]}", pytrace=False)
    return result.stdout


def distribution(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = next(pyenv.glob(f"versions/{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    assert found, f"Python {version} is neither under pyenv nor on the path."
    return found


def install(name, *arguments, base=sys.executable, **variables):
    """The Python of the environment ``name``, after pip has installed ``arguments`` over no fastgbdt."""
    python = FOLDER / name / "bin" / "python"
    if not python.exists():
        run(base, "-m", "venv", FOLDER / name)
    run(python, "-m", "pip", "uninstall", "--yes", "fastgbdt")
    run(python, "-m", "pip", "install", "--no-cache-dir", *arguments, **variables)
    return python


def oldest(requirements):
    return [requirement.replace(">=", "==") for requirement in requirements]


@functools.cache
def python_with_wheel():
    # With an empty path there is no compiler to find.
    return install("wheel", "--only-binary=:all:", distribution("*.whl"), PATH="")


@functools.cache
def python_with_neighbours():
    return install("neighbours", distribution("*.whl"), "lightgbm", "torch")


def agrees_beside(libraries, **variables):
    return run(python_with_neighbours(), HERE / "neighbours.py", *libraries, **variables) == "agreed\n"


def fingerprints(*python, **variables):
    """The instruction set that this Python's fastgbdt uses, and a digest of each of several fits."""
    return json.loads(run(*python, HERE / "fingerprints.py", **variables))


@functools.cache
def expected_fingerprints():
    return fingerprints(python_with_wheel())[1]
