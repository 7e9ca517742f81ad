"""Networks over one flat weight vector, and the rows they run on. It imports without Spark."""

from spark_mlp.graph import (
    GELU,
    Dropout,
    ReLU,
    Sigmoid,
    SigmoidSquaredError,
    SoftmaxCrossEntropy,
    Tanh,
)
from spark_mlp.network.layers import Affine, Residual
from spark_mlp.network.stacker import DataStacker
from spark_mlp.network.topology import FeedForwardTopology

__all__ = [
    "GELU", "Affine", "DataStacker", "Dropout", "FeedForwardTopology", "ReLU", "Residual",
    "Sigmoid", "SigmoidSquaredError", "SoftmaxCrossEntropy", "Tanh",
]  # fmt: skip
