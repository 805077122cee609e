"""A model as an ONNX graph: columns to features, trees to raw scores, and the link."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastgbdt import __version__
from fastgbdt.data.calendar import calendar_part
from fastgbdt.data.schema import Column, Feature, Pair, Schema
from fastgbdt.export.ensemble import ensemble_attributes
from fastgbdt.extras import needs_extra
from fastgbdt.links import get_link
from fastgbdt.trees.forest import Forest

with needs_extra("onnx"):
    import onnx
    from onnx import helper, numpy_helper

# Version 5 of the machine-learning operators is the first whose trees work in float64 throughout.
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("TreeEnsemble", "LabelEncoder")
_ROWS = "rows"


def to_onnx(forest: Forest, schema: Schema, link: str, classes: NDArray[Any] | None) -> onnx.ModelProto:
    """The outputs are ``prediction``, or ``label`` and ``probabilities``, shaped as `Model` gives them."""
    graph = _Graph()
    features = _add_features(graph, schema)
    raw = graph.add("TreeEnsemble", features, **ensemble_attributes(forest))
    _add_outputs(graph, raw, forest.n_outputs, link, classes)
    opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
    return helper.make_model(
        helper.make_graph(graph.nodes, "fastgbdt", graph.inputs, graph.outputs, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="fastgbdt",
        producer_version=__version__,
    )


class _Graph:
    """Collects a graph. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names: set[str] = set()

    def claim(self, name: str) -> str:
        """Inputs come first, so a column keeps its name whatever else wants it."""
        while name in self.names:
            name += "_"
        self.names.add(name)
        return name

    def input(self, name: str, dtype: Any, *shape: int) -> str:
        self.inputs.append(_describe(self.claim(name), dtype, shape))
        return str(self.inputs[-1].name)

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self.outputs.append(_describe(self.claim(name), dtype, shape))
        self.nodes.append(helper.make_node("Identity", [value], [self.outputs[-1].name]))

    def constant(self, value: ArrayLike) -> str:
        name = self.claim(f"constant {len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: str, n_results: int = 1, **attributes: Any) -> str:
        """An operator, and its first result. An array among the attributes becomes a tensor."""
        results = [self.claim(f"{operator} {len(self.nodes)}") for _ in range(n_results)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else None
        self.nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results[0]


class _Number:
    """A float64 value in a graph, on which arithmetic adds operators."""

    def __init__(self, graph: _Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def _apply(self, operator: str, other: _Number | float) -> _Number:
        operand = other.name if isinstance(other, _Number) else self.graph.constant(float(other))
        return _Number(self.graph, self.graph.add(operator, self.name, operand))

    __add__ = functools.partialmethod(_apply, "Add")
    __sub__ = functools.partialmethod(_apply, "Sub")
    __mul__ = functools.partialmethod(_apply, "Mul")
    __truediv__ = functools.partialmethod(_apply, "Div")

    def floor(self) -> _Number:
        return _Number(self.graph, self.graph.add("Floor", self.name))


def _describe(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [_ROWS, *shape]
    )


def _add_features(graph: _Graph, schema: Schema) -> str:
    """The inputs, and from them the float64 matrix that the trees read."""
    columns, features = schema.columns, schema.features
    if all(column.kind == "number" for column in columns):
        matrix = graph.input("X", np.float64, len(columns))
        sources = [feature.column for feature in features]
        if sources == list(range(len(columns))) and not any(feature.n_categories for feature in features):
            return matrix
        values = [graph.add("Gather", matrix, graph.constant(index), axis=1) for index in range(len(columns))]
    else:
        names = [
            f"x{index}" if column.name in (None, "") else str(column.name)
            for index, column in enumerate(columns)
        ]
        inputs = [graph.input(name, _input_type(column)) for name, column in zip(names, columns, strict=True)]
        values = [_encode(graph, value, column) for value, column in zip(inputs, columns, strict=True)]
    values += [_encode_pair(graph, values, pair, schema) for pair in schema.pairs]
    axis = graph.constant([1])
    vectors = [_derive(graph, values[feature.column], feature, schema) for feature in features]
    return graph.add("Concat", *(graph.add("Unsqueeze", vector, axis) for vector in vectors), axis=1)


def _input_type(column: Column) -> type:
    categories = column.categories
    if categories is None:
        return np.float64
    if categories.dtype.kind in "OU":
        return object
    # float64 has room for NaN, so it is used wherever it keeps the categories apart.
    is_wide = categories.dtype.kind in "iu" and (np.abs(categories.astype(np.float64)) >= 2**53).any()
    return np.int64 if is_wide else np.float64


def _encode(graph: _Graph, value: str, column: Column) -> str:
    """A category's code, or one past the last for missing and unseen values. Numbers stay as they are."""
    if column.categories is None:
        return value
    return _find(graph, value, column.categories.astype(_input_type(column)))


def _encode_pair(graph: _Graph, codes: list[str], pair: Pair, schema: Schema) -> str:
    first = graph.add("Mul", codes[pair.first], graph.constant(schema.count_categories(pair.second) + 1))
    return _find(graph, graph.add("Add", first, codes[pair.second]), pair.keys)


def _find(graph: _Graph, value: str, keys: NDArray[Any]) -> str:
    size = len(keys)
    if size == 0:  # LabelEncoder needs a key
        keys = np.array([""] if keys.dtype == object else [0], keys.dtype)
    codes, default = np.arange(len(keys), dtype=np.int64), np.array([size], np.int64)
    return graph.add("LabelEncoder", value, keys_tensor=keys, values_tensor=codes, default_tensor=default)


def _derive(graph: _Graph, value: str, feature: Feature, schema: Schema) -> str:
    if feature.calendar:
        return str(calendar_part(feature.calendar, _Number(graph, value), _Number.floor).name)
    if feature.lookup is not None:
        return graph.add("Gather", graph.constant(feature.lookup), value)
    if (categories := schema.columns[feature.column].categories) is None:
        return graph.add("Floor", value) if feature.n_categories else value
    return graph.add("Gather", graph.constant(np.append(np.arange(len(categories)), np.nan)), value)


def _add_link(graph: _Graph, raw: str, link: str, n_outputs: int) -> str:
    match link:
        case "identity":
            return raw
        case "log":
            return graph.add("Exp", raw)
        case "sort":
            return graph.add("TopK", raw, graph.constant([n_outputs]), n_results=2, axis=1, largest=0)
        case "softmax":
            return graph.add("Softmax", raw, axis=1)
        case "logit" | "half_logit":
            factor = 1.0 if link == "logit" else 2.0
            return _sigmoid(graph, graph.add("Mul", raw, graph.constant([-factor, factor])))
        case "independent_logits" | "probability":
            return _sigmoid(graph, raw)
    raise ValueError(f"The link {link!r} has no ONNX form.")


def _sigmoid(graph: _Graph, raw: str) -> str:
    """Spelled out, because onnxruntime's Sigmoid rounds probabilities below 1e-16 to 0."""
    return graph.add(
        "Reciprocal", graph.add("Add", graph.add("Exp", graph.add("Neg", raw)), graph.constant(1.0))
    )


def _add_outputs(graph: _Graph, raw: str, n_outputs: int, link: str, classes: NDArray[Any] | None) -> None:
    linked, kind = _add_link(graph, raw, link, n_outputs), get_link(link).kind
    shape = (
        () if kind == "classes" or (kind == "values" and n_outputs == 1 and link != "sort") else (n_outputs,)
    )

    def flattened(value: str) -> str:
        return value if shape else graph.add("Reshape", value, graph.constant([-1]))

    if kind == "values":
        graph.output("prediction", flattened(linked), np.float64, *shape)
        return
    if link == "softmax":
        codes = graph.add("ArgMax", raw, axis=1)
    else:
        codes = graph.add("Cast", graph.add("Greater", raw, graph.constant(0.0)), to=onnx.TensorProto.INT64)
    n_classes = n_outputs if link == "softmax" else 2
    labels = np.arange(n_classes) if classes is None else _label_array(classes)
    graph.output("label", graph.add("Gather", graph.constant(labels), flattened(codes)), labels.dtype, *shape)
    graph.output("probabilities", linked, np.float64, n_classes if kind == "classes" else n_outputs)


def _label_array(classes: NDArray[Any]) -> NDArray[Any]:
    """Numbers and booleans keep their type. Any other label becomes text."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
