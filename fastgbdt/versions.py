"""What a bug report needs to say about the installation."""

import platform
from importlib import metadata

from threadpoolctl import threadpool_info

from fastgbdt import __version__, _dispatch
from fastgbdt.parallel.threads import count_threads

_PACKAGES = ("numpy", "scipy", "scikit-learn", "narwhals", "pandas", "polars", "pyarrow")
_EXTRAS = ("matplotlib", "shap", "onnx", "dask")


def show_versions() -> None:
    """Print the versions, instruction set, threads and OpenMP runtimes in use, for a bug report."""
    runtimes = [pool["filepath"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    facts = {
        "fastgbdt": __version__,
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": platform.platform(),
        "instruction set": _dispatch.INSTRUCTION_SET,
        "threads": count_threads(None),
        "OpenMP runtimes": ", ".join(runtimes),
        **{name: _version(name) for name in _PACKAGES + _EXTRAS},
    }
    print("\n".join(f"{name:>15}: {value}" for name, value in facts.items()))


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
