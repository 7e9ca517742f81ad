"""Exchanging models with MLlib."""

from typing import Any

import numpy as np
from pyspark.ml import classification
from pyspark.ml.linalg import DenseVector
from pyspark.sql import SparkSession

from spark_mlp.engines import versions
from spark_mlp.errors import InputError
from spark_mlp.graph.activations import Dropout, Sigmoid
from spark_mlp.graph.arithmetic import Product
from spark_mlp.graph.losses import SoftmaxCrossEntropy
from spark_mlp.graph.nodes import Applied, Node, Parameter
from spark_mlp.ml import folders
from spark_mlp.ml.files import Files
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.network.topology import FeedForwardTopology

MODEL_CLASS = "org.apache.spark.ml.classification.MultilayerPerceptronClassificationModel"
_SCORING = [
    "featuresCol",
    "labelCol",
    "predictionCol",
    "rawPredictionCol",
    "probabilityCol",
    "thresholds",
]
PARAMS = [*_SCORING, "layers", "solver", "maxIter", "tol", "stepSize", "blockSize", "seed"]


def _layers(topology: FeedForwardTopology) -> list[int]:
    """The widths, if the network is Affine and Sigmoid layers in turn under softmax."""

    def refusal(what: Any) -> InputError:
        return InputError(
            f"MLlib has only Affine and Sigmoid layers in turn, under softmax, so it cannot "
            f"express this network's {what}. Use toONNX to score without Python."
        )

    if type(topology.loss) is not SoftmaxCrossEntropy:
        raise refusal(type(topology.loss).__name__)
    node: Node = topology.logits
    sizes, wants_affine = [topology.numClasses], True
    while isinstance(node, Applied):
        match node.layer, node.inputs:
            case Dropout(), _:
                pass  # it does nothing in scoring
            case Product(), (_, Parameter(shape=(rows, width)), Parameter(shape=bias)) if (
                wants_affine and bias == (width,)
            ):
                sizes, wants_affine = [rows, *sizes], False
            case Sigmoid(), _ if not wants_affine:
                wants_affine = True
            case _:
                raise refusal(node)
        node = node.inputs[0]
    if wants_affine or len(topology.parameters) != 2 * (len(sizes) - 1):
        raise refusal("first layer" if wants_affine else "tied weights")
    return sizes


def build(params: PerceptronParams, topology: FeedForwardTopology, weights: DenseVector) -> Any:
    layers = _layers(topology)
    if versions.is_connect(SparkSession.active()):
        raise InputError("Spark Connect cannot build an MLlib model. Use a classic session.")
    kind: Any = classification.MultilayerPerceptronClassificationModel
    model = kind(kind._new_java_obj(MODEL_CLASS, params.uid, weights))
    model._set(layers=layers, **{n: params._value(n) for n in _SCORING if params.isDefined(n)})
    model._transfer_params_to_java()
    return model


def read(files: Files, path: str, metadata: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    """The params and the weights in a folder that MLlib saved."""
    (row,) = folders.read_table(files, path, "data").select(["weights"]).to_pylist()
    params, vector = metadata["defaultParamMap"] | metadata["paramMap"], row["weights"]
    weights = np.array(vector["values"], float)
    if vector["size"] is not None:  # sparse: maxIter=0 keeps whatever initialWeights was
        weights = np.bincount(vector["indices"], weights, vector["size"])
    return params, weights
