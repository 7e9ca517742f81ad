"""The params that the estimator and the model share. MLlib's keep their names and defaults."""

import math
from typing import Any

import numpy as np
from pyspark.ml.param import TypeConverters as To
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasThresholds,
    HasWeightCol,
)  # fmt: skip

from spark_mlp.engines.choice import ENGINES
from spark_mlp.graph.activations import ACTIVATIONS
from spark_mlp.graph.nodes import Node
from spark_mlp.ml.declaring import (
    COUNT,
    FLAG,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    TEXT,
    Declared,
    Rule,
    Setting,
    one_of,
    setter,
)  # fmt: skip
from spark_mlp.network.limits import MAX_WEIGHTS
from spark_mlp.network.topology import FeedForwardTopology


def _to_topology(value: Any) -> Any:
    if isinstance(value, Node):
        return FeedForwardTopology.fromGraph(value)
    return FeedForwardTopology(value) if isinstance(value, list | tuple) else value


def _are_weights(values: list[float]) -> bool:
    return all(0 <= value < math.inf for value in values) and any(values)


_LAYERS = Rule(
    "two or more positive whole numbers, the last at least 2",
    To.toListInt,
    lambda sizes: len(sizes) >= 2 and min(sizes) >= 1 and sizes[-1] >= 2,
)
_WIDTHS = Rule("a list of positive whole numbers", To.toListInt, lambda s: min(s, default=1) >= 1)
_THRESHOLDS = Rule(
    "a number from 0 up for each class, with at most one 0",
    To.toListFloat,
    lambda values: _are_weights(values) and values.count(0) <= 1,
)
_CLASS_WEIGHTS = Rule(
    "'balanced', or a finite weight from 0 up for each class",
    lambda value: value if isinstance(value, str) else To.toListFloat(value),
    lambda value: value == "balanced" if isinstance(value, str) else _are_weights(value),
)
_VECTOR = Rule("a vector of finite numbers", To.toVector, lambda v: np.isfinite(v.toArray()).all())
_TOPOLOGY = Rule(
    "a FeedForwardTopology, its list of layers, or a graph's logits",
    _to_topology,
    lambda value: isinstance(value, FeedForwardTopology),
)


class PerceptronParams(
    Declared, HasWeightCol, HasProbabilityCol, HasThresholds, HasRawPredictionCol, HasLabelCol,
    HasFeaturesCol, HasPredictionCol,
):  # fmt: skip
    """Those without a default are chosen by the fit, and can then be read on the model."""

    layers = Setting("all widths, from the features to the classes", _LAYERS)
    hiddenLayers = Setting("the hidden widths alone; the others come from the data", _WIDTHS)
    activation = Setting("the hidden layers' activation", one_of(*ACTIVATIONS), "sigmoid")
    residual = Setting("whether hidden layers after the first add their input", FLAG, False)
    dropout = Setting("the share of hidden values that sgd and adam drop in each step", SHARE)
    topology = Setting("a network of your own, in place of the five params above", _TOPOLOGY)
    initialWeights = Setting("the weights to start from, as they apply to raw features", _VECTOR)

    solver = Setting("how weights are updated", one_of(*MAX_WEIGHTS), "l-bfgs")
    maxIter = Setting(
        "the most iterations; for sgd and adam the epochs, chosen unless set",
        Rule("a whole number from 0 up", To.toInt, lambda n: n >= 0),
        100,
    )
    tol = Setting("how little change makes l-bfgs and gd stop", NOT_NEGATIVE, 1e-6)
    stepSize = Setting(
        "the step of gd; for sgd and adam its peak, chosen unless set", POSITIVE, 0.03
    )
    batchSize = Setting("the rows in one step of sgd or adam, over all partitions", COUNT)
    momentum = Setting("the momentum of sgd, and adam's first decay rate", SHARE, 0.9)
    regParam = Setting("the L2 penalty on standardised weights; adam's weight decay", NOT_NEGATIVE)
    standardization = Setting("whether features are standardised for training", FLAG, True)
    classWeight = Setting("what each class's row weights are multiplied by", _CLASS_WEIGHTS)
    seed = Setting("the seed of all that is random", Rule("a whole number", To.toInt), 0)

    validationFraction = Setting("the share of rows held out for early stopping", SHARE, 0.0)
    validationIndicatorCol = Setting("a column that is true for the rows to hold out", TEXT)
    patience = Setting("the iterations without a better validation loss that end a fit", COUNT)

    engine = Setting("where the sums are computed", one_of(*ENGINES), "auto")
    dtype = Setting("the precision of training", one_of("float32", "float64"), "float32")
    blockSize = Setting("accepted for MLlib's sake; blocks are sized for the cache", COUNT, 128)
    checkpointDir = Setting("a folder from which an interrupted fit resumes", TEXT)

    thresholds = Setting("the class with the largest probability / threshold wins", _THRESHOLDS)
    handleInvalid = Setting(
        "a row that cannot be scored: raise an error, or keep it with null outputs",
        one_of("error", "keep"),
        "error",
    )
    embeddingCol = Setting("an output column for a hidden layer's values", TEXT, "")
    embeddingLayer = Setting("the name of that layer's node; unset, the last hidden layer", TEXT)

    getLayers = layers.getter()
    getHiddenLayers = hiddenLayers.getter()
    getActivation = activation.getter()
    getResidual = residual.getter()
    getDropout = dropout.getter()
    getTopology = topology.getter()
    getInitialWeights = initialWeights.getter()
    getSolver = solver.getter()
    getMaxIter = maxIter.getter()
    getTol = tol.getter()
    getStepSize = stepSize.getter()
    getBatchSize = batchSize.getter()
    getMomentum = momentum.getter()
    getRegParam = regParam.getter()
    getStandardization = standardization.getter()
    getClassWeight = classWeight.getter()
    getSeed = seed.getter()
    getValidationFraction = validationFraction.getter()
    getValidationIndicatorCol = validationIndicatorCol.getter()
    getPatience = patience.getter()
    getEngine = engine.getter()
    getDtype = dtype.getter()
    getBlockSize = blockSize.getter()
    getCheckpointDir = checkpointDir.getter()
    getHandleInvalid = handleInvalid.getter()
    getEmbeddingCol = embeddingCol.getter()
    getEmbeddingLayer = embeddingLayer.getter()

    setHandleInvalid = setter("handleInvalid")
    setEmbeddingCol = setter("embeddingCol")
    setEmbeddingLayer = setter("embeddingLayer")

    def _given(self, name: str) -> Any:
        """The value that the user set, or None."""
        return self.getOrDefault(name) if self.isSet(name) else None
