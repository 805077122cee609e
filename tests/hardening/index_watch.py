"""A pytest plugin that fails any test in which the package reads an array at integers other than intp.

NumPy 2.6 casts such an index through a buffer. If that cannot be allocated, it crashes or reads at random.
"""

import ast
import builtins
from importlib.machinery import SourceFileLoader
from pathlib import Path

import numpy as np
import pytest

plain_code = SourceFileLoader.get_code


def watched(index):
    if type(index) is np.ndarray and index.dtype.kind in "iu" and index.dtype != np.intp:
        pytest.fail(f"Read with take, since this index is {index.dtype}.")
    return index


class Watcher(ast.NodeTransformer):
    def visit_Subscript(self, node):
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            for i, part in enumerate(parts):
                if not isinstance(part, ast.Slice | ast.Starred | ast.Constant):
                    parts[i] = ast.Call(ast.Name("watched_index", ast.Load()), [part])
            if not isinstance(node.slice, ast.Tuple):
                node.slice = parts[0]
        return node


def watching_code(loader, name):
    if not name.startswith("fastgbdt"):
        return plain_code(loader, name)
    tree = Watcher().visit(ast.parse(Path(loader.path).read_bytes()))
    return compile(ast.fix_missing_locations(tree), loader.path, "exec")


builtins.watched_index = watched
SourceFileLoader.get_code = watching_code
