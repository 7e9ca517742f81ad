"""A multilayer-perceptron classifier for Spark DataFrames.

Names load on first use, so that executors and `spark_mlp.graph` users import only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from spark_mlp.engines.gradient import ANNGradient as ANNGradient
    from spark_mlp.errors import *  # noqa: F403
    from spark_mlp.ml import *  # noqa: F403
    from spark_mlp.network import *  # noqa: F403
    from spark_mlp.tables import *  # noqa: F403

_HOMES = {
    "errors": ["InputError", "TrainingError"],
    "network": [
        "Affine", "DataStacker", "Dropout", "FeedForwardTopology", "GELU", "ReLU", "Residual",
        "Sigmoid", "SigmoidSquaredError", "SoftmaxCrossEntropy", "Tanh",
    ],
    "engines.gradient": ["ANNGradient"],
    "ml": [
        "MultilayerPerceptronClassificationModel", "MultilayerPerceptronClassificationSummary",
        "MultilayerPerceptronClassificationTrainingSummary", "MultilayerPerceptronClassifier",
    ],
    "tables": ["LabelDecoder", "TableEncoder", "TableEncoderModel", "read_table"],
}  # fmt: skip
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
