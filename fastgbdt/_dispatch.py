"""Load the OpenMP runtime, and choose which build of the kernels this process uses."""

import os

# By default libgomp spins for milliseconds at a barrier, which made fits on a busy machine 5 to 20 times
# slower. It reads this variable once, as it loads.
_SPIN_IS_OURS = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
if _SPIN_IS_OURS:
    os.environ["GOMP_SPINCOUNT"] = "3000"

from fastgbdt._cpu import supported_instruction_sets  # noqa: E402

if _SPIN_IS_OURS:
    del os.environ["GOMP_SPINCOUNT"]

_BUILDS = os.path.join(os.path.dirname(__file__), "_isa")


def available_instruction_sets() -> list[str]:
    """The builds that are installed and that this processor can run, fastest first."""
    return [name for name in supported_instruction_sets() if os.path.isdir(os.path.join(_BUILDS, name))]


def _choose() -> str:
    available = available_instruction_sets()
    wanted = os.environ.get("FASTGBDT_ISA") or available[0]
    if wanted not in available:
        raise ImportError(f"FASTGBDT_ISA is {wanted!r}, but this machine can run only {available}.")
    return wanted


INSTRUCTION_SET = _choose()
KERNEL_FOLDER = os.path.join(_BUILDS, INSTRUCTION_SET)
