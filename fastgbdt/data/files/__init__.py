"""Read Parquet and CSV files, folders of them and pyarrow datasets, a batch at a time."""

from fastgbdt.data.files.discovery import open_files
from fastgbdt.data.files.opened import Files

__all__ = ["Files", "open_files"]
