"""Other compilers and processors give the wheel's models, bit for bit."""

import shutil
import sysconfig
import tarfile

import pytest
from environments import (
    FOLDER,
    PROJECT,
    agrees_beside,
    distribution,
    expected_fingerprints,
    fingerprints,
    install,
    oldest,
    python_with_wheel,
    run,
)

ARM_ROOT = FOLDER / "aarch64-root"
ARM_PACKAGES = FOLDER / "aarch64-packages"


@pytest.fixture(scope="module")
def build():
    """A function that builds the sdist, with the oldest declared tools, and returns the package's folder."""
    python = install("build", *oldest(PROJECT["build-system"]["requires"]))
    shutil.rmtree(FOLDER / "source", ignore_errors=True)
    with tarfile.open(distribution("*.tar.gz")) as archive:
        archive.extractall(FOLDER / "source", filter="data")
    (source,) = (FOLDER / "source").iterdir()

    def build(name, **variables):
        folders = ["--build-base", f"build/{name}", "--build-lib", name]
        run(python, "setup.py", "build", *folders, cwd=source, **variables)
        assert (source / name / "fastgbdt" / "_isa").is_dir()  # or the wheel would be imported instead
        return source / name

    return build


@pytest.fixture(scope="module")
def arm_python():
    """conda-forge's Python for aarch64, with our dependencies: the command that runs it."""
    version = sysconfig.get_python_version()
    if not ARM_ROOT.exists():
        create = ["micromamba", "create", "--yes", "--no-pyc", "--channel=conda-forge"]
        run(*create, "--platform=linux-aarch64", "--prefix", ARM_ROOT, f"python={version}")
    options = ["--target", ARM_PACKAGES, "--only-binary=:all:"]
    options += [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in (17, 27, 28)]
    run(python_with_wheel(), "-m", "pip", "install", *options, *PROJECT["project"]["dependencies"])
    return "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", ARM_ROOT / f"bin/python{version}"


@pytest.mark.parametrize(("processor", "instruction_set"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_the_wheel_on_an_older_processor(processor, instruction_set):
    # NumPy's own AVX2 loops crash under QEMU 7.2.
    result = fingerprints(
        "qemu-x86_64", "-cpu", processor, python_with_wheel(), NPY_DISABLE_CPU_FEATURES="X86_V3"
    )
    assert result == [instruction_set, expected_fingerprints()]


def test_clang(build):
    package = str(build("clang", CC="clang-22", FASTGBDT_BUILD_FLAGS="-O1"))
    code = "from fastgbdt._dispatch import available_instruction_sets as names; print(*names())"
    for name in run(python_with_wheel(), "-c", code).split():
        result = fingerprints(python_with_wheel(), PYTHONPATH=package, FASTGBDT_ISA=name)
        assert result == [name, expected_fingerprints()]
    assert agrees_beside(["sklearn.ensemble", "fastgbdt", "lightgbm", "torch"], PYTHONPATH=package)


def test_the_plain_loops_that_msvc_compiles(build):
    package = build(
        "plain", FASTGBDT_BUILD_ISAS="baseline", FASTGBDT_BUILD_FLAGS="-O0 -DFASTGBDT_PLAIN_LOOPS"
    )
    assert fingerprints(python_with_wheel(), PYTHONPATH=str(package)) == ["baseline", expected_fingerprints()]


def test_aarch64(build, arm_python):
    query = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'), s.get_path('include'))"
    suffix, headers = run(*arm_python, "-c", query).split()
    package = build(
        "aarch64",
        CC="aarch64-linux-gnu-gcc",
        LDSHARED="aarch64-linux-gnu-gcc -shared",
        CPPFLAGS=f"-I{headers}",
        SETUPTOOLS_EXT_SUFFIX=suffix,
        _PYTHON_HOST_PLATFORM="linux-aarch64",
    )
    result = fingerprints(*arm_python, PYTHONPATH=f"{package}:{ARM_PACKAGES}")
    assert result == ["baseline", expected_fingerprints()]
