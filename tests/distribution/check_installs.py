"""Every way of installing gives a package that works, beside old and other libraries too."""

import itertools
import re
import zipfile

import pytest
from environments import (
    PROJECT,
    ROOT,
    agrees_beside,
    distribution,
    expected_fingerprints,
    find_python,
    fingerprints,
    install,
    oldest,
    python_with_wheel,
    run,
)

# The wheel has every instruction set at full optimisation, so the other builds need not.
QUICK = {"FASTGBDT_BUILD_ISAS": "baseline", "FASTGBDT_BUILD_FLAGS": "-O0"}
# LightGBM imports scikit-learn, so the orders that name it later are among these.
IMPORT_ORDERS = [
    order
    for order in itertools.permutations(["fastgbdt", "sklearn.ensemble", "lightgbm", "torch"])
    if order.index("sklearn.ensemble") < order.index("lightgbm")
]


def run_readme(python):
    example = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    assert "fit(" in example
    location = run(python, "-c", f"{example}\nimport fastgbdt; print(fastgbdt.__file__)").splitlines()[-1]
    assert location.startswith(str(python.parents[1]))


def test_the_wheel_is_complete():
    wheel = distribution("*manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = run("git", "ls-files", "fastgbdt/*.py", "fastgbdt/*.pyi", "fastgbdt/py.typed", cwd=ROOT)
    assert set(sources.split()) <= names
    assert {name.split("/")[2] for name in names if "/_grower.cpython" in name} == {
        "baseline",
        "avx2",
        "avx512",
    }


def test_the_wheel_needs_no_compiler():
    run_readme(python_with_wheel())
    assert "train" in run(python_with_wheel().with_name("fastgbdt"), "--help")


def test_the_wheel_loads_only_its_own_openmp_and_threadpoolctl_limits_it():
    code = """if True:
        import threadpoolctl
        from fastgbdt.parallel.threads import count_threads
        (runtime,) = threadpoolctl.ThreadpoolController().select(user_api="openmp").info()
        with threadpoolctl.threadpool_limits(1):
            print(runtime["filepath"], count_threads(None))
    """
    assert re.search(r"/fastgbdt\.libs/libgomp-\S+ 1$", run(python_with_wheel(), "-c", code))


def test_the_wheel_shortens_the_spin_of_its_openmp():
    code = "import os; os.dup2(1, 2); import fastgbdt"
    assert "GOMP_SPINCOUNT = '3000'" in run(python_with_wheel(), "-c", code, OMP_DISPLAY_ENV="verbose")


@pytest.mark.parametrize(("source", "version"), [("sdist", "3.15"), ("git", "3.14")])
def test_a_source_install(source, version):
    """The Git URL installs the last commit, so commit a change to the models first."""
    location = distribution("*.tar.gz") if source == "sdist" else f"git+{ROOT.as_uri()}"
    python = install(source, location, base=find_python(version), **QUICK)
    run_readme(python)
    assert fingerprints(python)[1] == expected_fingerprints()


def test_the_oldest_dependencies():
    extras = PROJECT["project"]["optional-dependencies"]
    declared = sum(
        (extras[name] for name in ("dask", "onnx", "plot", "shap")), PROJECT["project"]["dependencies"]
    )
    tools = ["pytest", "cryptography", "hypothesis", "onnxruntime", "pandas", "polars"]
    tools += ["lightgbm", "xgboost-cpu"]
    python = install("oldest", "--only-binary=:all:", distribution("*.whl"), *oldest(declared), *tools)
    assert fingerprints(python)[1] == expected_fingerprints()
    folders = [
        ROOT / "tests" / name for name in ("cli", "cluster", "data", "estimators", "explain", "export")
    ]
    run(
        python,
        "-P",
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        *folders,
    )


@pytest.mark.parametrize("order", IMPORT_ORDERS, ids="-".join)
def test_other_openmp_libraries(order):
    assert agrees_beside(order)
