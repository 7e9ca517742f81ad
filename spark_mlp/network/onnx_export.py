"""A trained network as an ONNX model, to score with no JVM. All of it computes in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spark_mlp.errors import InputError
from spark_mlp.graph.activations import GELU
from spark_mlp.graph.description import BUILT_IN
from spark_mlp.graph.functions import function
from spark_mlp.graph.nodes import Applied, Node, topological_sort
from spark_mlp.graph.plan import label
from spark_mlp.network import structure
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology

OPSET, IR_VERSION = 18, 8  # onnxruntime has loaded these since 1.14


class _Writer:
    """Collects ONNX nodes and constants. A value is the name that ONNX knows it by."""

    def __init__(self, onnx: Any) -> None:
        self._onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(self._onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def indexes(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: int) -> str:
        output = output or f"{operator}{len(self.nodes)}"
        self.nodes.append(self._onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output


# Each writes one layer: (writer, layer, *inputs) -> output.
Translation = Callable[..., str]


def _direct(operator: str, **attributes: int) -> Translation:
    return lambda writer, layer, *inputs: writer.op(operator, *inputs, **attributes)


def _reduction(operator: str) -> Translation:
    def write(writer: _Writer, layer: Any, x: str) -> str:
        return writer.op(operator, x, writer.indexes(layer.axis), keepdims=int(layer.keepdims))

    return write


def _product(writer: _Writer, layer: Any, x: str, w: str, bias: str | None = None) -> str:
    product = writer.op("MatMul", x, w)
    return writer.op("Add", product, bias) if bias else product


def _columns(writer: _Writer, layer: Any, x: str) -> str:
    stop = np.iinfo(np.int64).max if layer.stop is None else layer.stop
    return writer.op("Slice", x, *map(writer.indexes, (layer.start or 0, stop, 1)))


def _sigmoid(writer: _Writer, layer: Any, x: str) -> str:
    """onnxruntime's own Sigmoid rounds small outputs to 0, and probabilities divide by them."""
    odds = writer.op("Exp", writer.op("Neg", x))
    return writer.op("Reciprocal", writer.op("Add", odds, writer.constant(1)))


def _gelu(writer: _Writer, layer: Any, x: str) -> str:
    cubic = writer.op("Mul", writer.op("Mul", x, x), writer.constant(GELU.CUBIC))
    gate = writer.op("Mul", writer.op("Add", cubic, writer.constant(GELU.LINEAR)), x)
    return writer.op("Mul", x, _sigmoid(writer, layer, gate))


# The losses have no entry: they add up rows, so in a network they never see the features.
_TRANSLATIONS: dict[str, Translation] = {
    "Product": _product,
    "Plus": _direct("Sum"),  # onnxruntime drops an Add of a scalar that is 0 in float32
    "Minus": _direct("Sub"),
    "Times": _direct("Mul"),
    "Over": _direct("Div"),
    "Concatenate": _direct("Concat", axis=-1),
    "Columns": _columns,
    "Sum": _reduction("ReduceSum"),
    "Mean": _reduction("ReduceMean"),
    "Sigmoid": _sigmoid,
    "Tanh": _direct("Tanh"),
    "ReLU": _direct("Relu"),
    "GELU": _gelu,
    "Exp": _direct("Exp"),
    "Log": _direct("Log"),
    "Softmax": _direct("Softmax", axis=-1),
    "Dropout": _direct("Identity"),
}


def to_onnx(
    topology: FeedForwardTopology,
    weights: np.ndarray,
    scaling: Scaling,
    thresholds: np.ndarray | None = None,
    embedding: Node | None = None,
) -> bytes:
    """The serialised model. `weights` apply to scaled features; `embedding` is a hidden node.

    Its input is "features", float64 (rows, numFeatures). Its outputs are "rawPrediction" and
    "probability", float64 (rows, numClasses); "prediction", int64 (rows,); and any "embedding".
    """
    try:
        import onnx
    except ImportError as error:
        raise ImportError(
            "Exporting to ONNX needs the onnx package: pip install 'spark-mlp[onnx]'"
        ) from error

    writer = _Writer(onnx)
    logits = topology.logits
    matrices = {"rawPrediction": logits, "probability": topology.loss.probabilities(logits)}
    widths = dict.fromkeys(matrices, topology.numClasses)
    if embedding is not None:
        matrices["embedding"], widths["embedding"] = embedding, topology.shapes[embedding][1]

    centred = writer.op("Sub", "features", writer.constant(scaling.shift))
    scaled = writer.op("Div", centred, writer.constant(scaling.scale))
    names = _write_graph(writer, topology, weights, scaled, list(matrices.values()))
    for output, node in matrices.items():
        writer.op("Identity", names[node], output=output)
    _write_prediction(writer, names[matrices["probability"]], thresholds)

    declare, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    inputs = [declare("features", types.DOUBLE, ["rows", topology.numFeatures])]
    outputs = [declare(name, types.DOUBLE, ["rows", width]) for name, width in widths.items()]
    outputs.insert(2, declare("prediction", types.INT64, ["rows"]))
    return onnx.helper.make_model(
        onnx.helper.make_graph(writer.nodes, "classifier", inputs, outputs, writer.constants),
        producer_name="spark-mlp",
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    ).SerializeToString()


def _write_graph(
    writer: _Writer,
    topology: FeedForwardTopology,
    weights: np.ndarray,
    features: str,
    outputs: list[Node],
) -> dict[Node, str]:
    """Write the layers that depend on the features; what they read besides becomes constants."""
    order = topological_sort(outputs)
    for node in order:
        if isinstance(node, Applied) and type(node.layer) not in BUILT_IN.values():
            raise InputError(
                f"{label(node, order)} cannot be exported to ONNX: {type(node.layer).__name__} is "
                "not a built-in layer. Build it from those, or score with transform."
            )
    varying = structure.downstream(order, topology.features)
    names: dict[Node, str] = {topology.features: features}
    read = dict.fromkeys(child for node in varying for child in node.inputs)
    fixed = [node for node in read if node not in varying and node not in names]
    evaluate = function([], fixed, givens=zip(topology.parameters, topology.split(weights)))
    names.update(zip(fixed, map(writer.constant, evaluate())))
    for node in varying:
        write = _TRANSLATIONS[type(node.layer).__name__]
        names[node] = write(writer, node.layer, *(names[child] for child in node.inputs))
    return names


def _write_prediction(writer: _Writer, probability: str, thresholds: np.ndarray | None) -> None:
    scores = probability
    if thresholds is not None:
        # A threshold of 0 gives infinity, which wins, unless the probability is 0 as well.
        possible = writer.op("Greater", probability, writer.constant(0))
        ratios = writer.op("Div", probability, writer.constant(thresholds))
        scores = writer.op("Where", possible, ratios, probability)
    writer.op("ArgMax", scores, output="prediction", axis=1, keepdims=0)
