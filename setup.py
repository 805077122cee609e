"""Build every Cython kernel once for each instruction set.

A kernel ``fastgbdt/_x.pyx`` is translated to C once and compiled to ``fastgbdt/_isa/<set>/_x``. At import,
``fastgbdt._dispatch`` puts the best folder on the package's path.

FASTGBDT_BUILD_ISAS   comma-separated instruction sets to build, for a quicker build
FASTGBDT_BUILD_FLAGS  compiler flags that follow ours and so, unlike CFLAGS, override them
FASTGBDT_CHECKED=1    check every index: Cython's checks for views, AddressSanitizer for pointers
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MSVC = sys.platform == "win32"
CHECKED = os.environ.get("FASTGBDT_CHECKED") == "1"
GENERATED = Path("build", "checked-c" if CHECKED else "c")
KERNELS = sorted(path.stem for path in Path("fastgbdt").glob("*.pyx"))
HEADERS = [str(path) for path in Path("fastgbdt").glob("*.h")]
# These run before an instruction set is chosen, or gain nothing from one.
BUILT_ONCE = {"_cpu", "_cyutility"}

AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt", "-mprfchw"]
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi", "vbmi2"))]


def instruction_sets():
    """Compiler flags by the name of each instruction set to build."""
    flags = {"baseline": []}
    # The platform that is built for, which is not the machine's own in a cross or a universal build.
    if sysconfig.get_platform().endswith(("x86_64", "amd64")):
        flags["avx2"] = ["/arch:AVX2"] if MSVC else AVX2
        flags["avx512"] = ["/arch:AVX512"] if MSVC else [*AVX512, "-mprefer-vector-width=512"]
    wanted = os.environ.get("FASTGBDT_BUILD_ISAS")
    return {name: flags[name] for name in wanted.split(",")} if wanted else flags


def common_flags():
    """Compile and link flags. No contraction and no fast-math: every build must round alike."""
    if MSVC:
        return ["/O2", "/openmp", "/fp:precise"], []
    # Integer sums wrap in a pass of rounding that is then thrown away.
    compile_flags = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"]
    compile_flags += ["-O1", "-g1", "-w", "-fsanitize=address"] if CHECKED else ["-O3", "-g0"]
    link_flags = ["-fsanitize=address"] if CHECKED else []
    if sys.platform == "darwin":
        return [*compile_flags, "-Xpreprocessor", "-fopenmp"], [*link_flags, "-lomp"]
    return [*compile_flags, "-fopenmp"], [*link_flags, "-fopenmp"]


def translated_kernels():
    """The C file of each kernel, by module name."""
    GENERATED.mkdir(parents=True, exist_ok=True)
    sources = [Extension(f"fastgbdt.{kernel}", [f"fastgbdt/{kernel}.pyx"]) for kernel in KERNELS]
    modules = cythonize(
        [Extension("fastgbdt._cyutility", [str(GENERATED / "_cyutility.c")]), *sources],
        build_dir=str(GENERATED),
        shared_utility_qualified_name="fastgbdt._cyutility",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "show_performance_hints": not CHECKED,
        },
    )
    return {module.name.rpartition(".")[2]: Path(module.sources[0]) for module in modules}


def extensions():
    compile_flags, link_flags = common_flags()

    last_flags = os.environ.get("FASTGBDT_BUILD_FLAGS", "").split()

    def extension(name, source, flags):
        return Extension(
            name,
            [source.as_posix()],
            include_dirs=["fastgbdt"],
            depends=HEADERS,
            extra_compile_args=compile_flags + flags + last_flags,
            extra_link_args=link_flags,
        )

    for kernel in ["_cyutility", *KERNELS]:
        if kernel in BUILT_ONCE:
            yield extension(f"fastgbdt.{kernel}", GENERATED / "once" / f"{kernel}.c", [])
            continue
        for name, flags in instruction_sets().items():
            yield extension(f"fastgbdt._isa.{name}.{kernel}", GENERATED / name / f"{kernel}.c", flags)


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self):
        # Translating here keeps it out of the commands that only want metadata or an sdist.
        translated = translated_kernels()
        for extension in self.extensions:
            # Object files are named after their sources, so each instruction set compiles its own copy.
            copy = Path(extension.sources[0])
            copy.parent.mkdir(exist_ok=True)
            shutil.copy2(translated[copy.stem], copy)
        super().run()

    def copy_extensions_to_source(self):
        for name in instruction_sets():
            Path("fastgbdt", "_isa", name).mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


setup(ext_modules=list(extensions()), cmdclass={"build_ext": BuildKernels})
