"""Fit on a Dask cluster. The rows stay on their workers, and the model is the one that one process gives."""

from fastgbdt.extras import needs_extra

with needs_extra("dask"):
    from fastgbdt.dask.fitting import fit
    from fastgbdt.dask.links import WorkerLostError

__all__ = ["WorkerLostError", "fit"]
