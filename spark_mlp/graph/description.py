"""Graphs as JSON values. Reading one looks layers up by name and imports nothing."""

import json
from typing import Any, TypeVar

import numpy as np

from spark_mlp.errors import InputError
from spark_mlp.graph import activations, arithmetic, losses, rearranging
from spark_mlp.graph.layer import Layer
from spark_mlp.graph.nodes import Applied, Constant, Input, Node, Parameter

LayerClass = TypeVar("LayerClass", bound=type[Layer])

# These class names are part of the saved format.
BUILT_IN: dict[str, type[Layer]] = {
    layer.__name__: layer
    for layer in (
        *(arithmetic.Product, arithmetic.Plus, arithmetic.Minus, arithmetic.Times, arithmetic.Over),
        *(rearranging.Concatenate, rearranging.Columns, rearranging.Sum, rearranging.Mean),
        *activations.ACTIVATIONS.values(),
        *(activations.Exp, activations.Log, activations.Softmax, activations.Dropout),
        *(losses.SoftmaxCrossEntropy, losses.SigmoidSquaredError),
    )
}
_known = dict(BUILT_IN)


def _saved_name(layer: type[Layer]) -> str:
    return layer.__name__ if BUILT_IN.get(layer.__name__) is layer else f"user:{layer.__name__}"


def register_layer(layer: LayerClass) -> LayerClass:
    """Let saved networks use this layer class in this process. Works as a decorator."""
    _known[_saved_name(layer)] = layer
    return layer


def describe_layer(layer: Layer) -> dict[str, Any]:
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in vars(layer).items()}
    try:
        arguments = json.loads(json.dumps(plain))
    except TypeError as error:
        raise InputError(
            f"{type(layer).__name__} cannot be saved: its attributes must be JSON values ({error})."
        ) from None
    return {"layer": _saved_name(type(layer)), "arguments": arguments}


def build_layer(entry: dict[str, Any], where: str) -> Layer:
    name = entry["layer"].removeprefix("user:")
    if entry["layer"] not in _known:
        raise InputError(
            f"{where} uses the unknown layer {name!r}. Call register_layer({name}) before loading."
        )
    try:
        return _known[entry["layer"]](**entry["arguments"])
    except TypeError as error:
        raise InputError(
            f"{where} cannot rebuild its layer {name}: {error}. A layer's attributes must be its "
            "constructor's arguments."
        ) from None


def describe(order: list[Node]) -> list[dict[str, Any]]:
    """One entry for each node of a topological order; inputs are positions in it."""
    places = {node: place for place, node in enumerate(order)}
    entries = []
    for node in order:
        entry: dict[str, Any]
        if isinstance(node, Applied):
            entry = describe_layer(node.layer) | {"inputs": [places[i] for i in node.inputs]}
        elif isinstance(node, Parameter):
            initial = None if node.initial is None else node.initial.tolist()
            entry = {"parameter": list(node.shape), "initial": initial}
        elif isinstance(node, Constant):
            entry = {"constant": node.value.tolist()}
        else:
            assert isinstance(node, Input)
            entry = {"input": node.width}
        entries.append(entry | {"name": node.name})
    return entries


def build(entries: list[dict[str, Any]]) -> list[Node]:
    """The nodes that `describe` listed."""
    nodes: list[Node] = []
    for place, entry in enumerate(entries):
        name = entry["name"]
        if "layer" in entry:
            layer = build_layer(entry, f"Node {name or place!r}")
            nodes.append(Applied(layer, [nodes[i] for i in entry["inputs"]], name))
        elif "parameter" in entry:
            nodes.append(Parameter(entry["parameter"], entry["initial"], name))
        elif "constant" in entry:
            nodes.append(Constant(entry["constant"], name))
        else:
            nodes.append(Input(entry["input"], name))
    return nodes
