"""Other libraries' models, as a `Model`. None of those libraries is imported."""

from fastgbdt.convert.sources import convert

__all__ = ["convert"]
