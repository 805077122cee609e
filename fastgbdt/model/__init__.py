"""A fitted model: the schema, the trees and the link, behind one face."""

from fastgbdt.model.model import Model, load

__all__ = ["Model", "load"]
