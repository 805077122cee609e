"""Gradient-boosted trees: fast, accurate, and never silently wrong."""

from fastgbdt import _dispatch

__version__ = "0.1.0"

# From here on, `fastgbdt._splitter` and the other kernels resolve to the build for this processor.
__path__.append(_dispatch.KERNEL_FOLDER)
