"""Read Parquet and CSV files, folders of them and pyarrow datasets, a batch at a time."""

from fastgbdt.data.files.opened import Files, open_files

__all__ = ["Files", "open_files"]
