"""Choose which build of the kernels this process uses."""

import os

from fastgbdt._cpu import supported_instruction_sets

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
