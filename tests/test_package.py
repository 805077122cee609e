"""What the package offers besides boosting."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import fastgbdt
from fastgbdt import _dispatch
from fastgbdt.extras import needs_extra


def test_show_versions_describes_this_installation(capsys):
    fastgbdt.show_versions()
    facts = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert facts["fastgbdt"] == fastgbdt.__version__
    assert facts["numpy"] == np.__version__
    assert facts["instruction set"] == _dispatch.INSTRUCTION_SET
    assert "omp" in facts["OpenMP runtimes"].lower()


def test_public_modules_need_no_import_of_their_own():
    code = "import fastgbdt as f; print(f.losses.Loss.__name__, f.callbacks.Checkpoint.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["Loss", "Checkpoint"]


def test_public_signatures_can_be_inspected():
    """Inspecting evaluates the annotations, which fails on a name that only a type checker imports."""
    modules = (fastgbdt, fastgbdt.callbacks, fastgbdt.dask, fastgbdt.losses)
    for public in (getattr(module, name) for module in modules for name in module.__all__):
        for function in filter(inspect.isfunction, [public, *dict(inspect.getmembers(public)).values()]):
            inspect.signature(function)


def test_an_absent_package_is_named_with_its_extra():
    message = r"No module named 'no_such_package'.*pip install \"\.\[plot\]\""
    with pytest.raises(ModuleNotFoundError, match=message), needs_extra("plot"):
        import no_such_package  # noqa: F401


def test_a_broken_package_is_not_called_absent():
    with pytest.raises(ImportError, match=r"^cannot import name"), needs_extra("plot"):
        from numpy import no_such_name  # noqa: F401
