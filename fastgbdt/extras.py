"""Imports of the optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the imports that an extra supplies: if one is absent, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'This needs the {name} extra: run pip install ".[{name}]" in a clone of fastgbdt.'
        raise ModuleNotFoundError(f"{error}. {advice}", name=error.name) from error
