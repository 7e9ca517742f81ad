"""The estimator and the model."""

from spark_mlp.ml.classifier import MultilayerPerceptronClassifier
from spark_mlp.ml.model import MultilayerPerceptronClassificationModel
from spark_mlp.ml.summary import (
    MultilayerPerceptronClassificationSummary,
    MultilayerPerceptronClassificationTrainingSummary,
)

__all__ = [
    "MultilayerPerceptronClassificationModel",
    "MultilayerPerceptronClassificationSummary",
    "MultilayerPerceptronClassificationTrainingSummary",
    "MultilayerPerceptronClassifier",
]
