"""The model."""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pyspark.ml.classification import ProbabilisticClassificationModel
from pyspark.ml.linalg import DenseVector, SparseVector
from pyspark.sql import DataFrame
from scipy import sparse

from spark_mlp.engines import shipping
from spark_mlp.engines.cluster import Cluster
from spark_mlp.errors import InputError
from spark_mlp.graph.nodes import Shared, shared
from spark_mlp.ml import importance, mllib, scoring
from spark_mlp.ml.files import Files
from spark_mlp.ml.folders import Arrays
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.persistence import Persistent
from spark_mlp.ml.summary import MultilayerPerceptronClassificationSummary as Summary
from spark_mlp.ml.summary import (
    MultilayerPerceptronClassificationTrainingSummary as TrainingSummary,
)
from spark_mlp.network import folding
from spark_mlp.network.limits import MAX_MAGNITUDE
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.network.trained import Network, Scorer
from spark_mlp.solvers.monitor import Monitor


class MultilayerPerceptronClassificationModel(
    PerceptronParams, ProbabilisticClassificationModel, Persistent
):
    """A trained network. It scores in float64."""

    def __init__(self, network: Network | None = None) -> None:
        super().__init__()
        self._network: Any = network
        self._summary: TrainingSummary | None = None
        self._scorers: dict[int, Scorer] = {}
        self._sent: tuple[Any, Any] = (None, None)

    @property
    def numFeatures(self) -> int:
        return self._network.topology.numFeatures

    @property
    def numClasses(self) -> int:
        return self._network.topology.numClasses

    @property
    def weights(self) -> DenseVector:
        """A copy of the flat vector, in MLlib's order and as it applies to raw features."""
        network = self._network
        return DenseVector(folding.fold(network.topology, network.weights, network.scaling))

    @property
    def parameters(self) -> list[Shared]:
        """Variables that borrow the model's own weights, which apply to standardised features."""
        topology = self._network.topology
        views = zip(topology.parameters, topology.split(self._network.weights))
        return [shared(view, borrow=True, name=node.name) for node, view in views]

    def _scorer(self) -> Scorer:
        topology = self._network.topology
        return Scorer(
            self._network,
            scoring.thresholds_of(self, topology),
            scoring.embedding_of(self, topology),
        )

    def _shared_scorer(self, df: DataFrame) -> Any:
        """The scorer as tasks get it. It is sent again only after a change."""
        cluster, scorer = Cluster(df.sparkSession), self._scorer()
        shipping.ship_package(cluster)
        crc = zlib.crc32(self._network.weights)
        key = (cluster.sc or cluster.spark, crc, self._value("thresholds"), scorer.embedding)
        if (sent := self._sent)[0] != key:
            sent = self._sent = key, shipping.share(cluster, scorer)
        return sent[1]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return scoring.with_outputs(
            dataset, self, self._network.topology, self._shared_scorer(dataset)
        )

    def _forward(self, value: Any) -> tuple[Scorer, np.ndarray]:
        """This thread's scorer, and the logits of one row."""
        row: Any
        if isinstance(value, SparseVector):
            numbers, shape = value.values, (1, value.size)
            row = sparse.csr_array((numbers, value.indices, [0, len(numbers)]), shape)
        else:
            numbers = np.asarray(value.array if isinstance(value, DenseVector) else value, float)
            row = numbers[None]
        if row.shape != (1, self.numFeatures):
            size = "×".join(map(str, row.shape[1:])) or 1
            raise InputError(
                f"The vector has {size} values, but the model takes {self.numFeatures}."
            )
        if not (usable := np.abs(numbers) <= MAX_MAGNITUDE).all():
            raise InputError(
                f"The vector holds the value {numbers[~usable][0]:g}, but features must be finite "
                f"and within ±{MAX_MAGNITUDE:g}."
            )
        if (scorer := self._scorers.get(thread := threading.get_ident())) is None:
            self._scorers = dict(list(self._scorers.items())[-63:])
            scorer = self._scorers[thread] = Scorer(self._network)
        (logits,) = scorer.forward(row)
        if not np.isfinite(logits).all():
            raise InputError("The network's output for this vector is not finite.")
        return scorer, logits

    def predictRaw(self, value: Any) -> DenseVector:
        """The logits of one vector. Like the other two, this never touches the JVM."""
        return DenseVector(self._forward(value)[1][0])

    def predictProbability(self, value: Any) -> DenseVector:
        scorer, logits = self._forward(value)
        return DenseVector(scorer.probabilities(logits)[0])

    def predict(self, value: Any) -> float:
        scorer, logits = self._forward(value)
        if (thresholds := scoring.thresholds_of(self, self._network.topology)) is not None:
            scorer = replace(scorer, thresholds=thresholds)
        return float(scorer.predictions(logits)[0])

    def _remember_training(self, df: DataFrame, monitor: Monitor) -> None:
        self._summary = TrainingSummary(self.copy(), df, monitor)

    @property
    def hasSummary(self) -> bool:
        return self._summary is not None

    def summary(self) -> TrainingSummary:
        """How training went, and the metrics on its DataFrame. It is not saved with the model."""
        if self._summary is None:
            raise RuntimeError("This model has no training summary; use evaluate(df).")
        return self._summary

    def evaluate(self, dataset: DataFrame) -> Summary:
        """The metrics on `dataset`, computed when first read."""
        if not isinstance(dataset, DataFrame):
            raise TypeError(f"dataset must be a DataFrame, but is a {type(dataset).__name__}.")
        return Summary(self.copy(), dataset)

    def featureImportances(
        self, df: DataFrame, groups: Sequence[Sequence[int]] | None = None
    ) -> np.ndarray:
        """Each feature's share of the rise in loss when its values are shuffled among the rows.

        With `groups`, lists of feature indexes, each list is shuffled together and gets one share.
        """
        return importance.measure(df, self, self._network.topology, self._shared_scorer(df), groups)

    def toMLlib(self) -> Any:
        """The same network as MLlib's model, which scores on the JVM alone."""
        return mllib.build(self, self._network.topology, self.weights)

    @classmethod
    def fromMLlib(cls, model: Any) -> Self:
        values = {param.name: value for param, value in model.extractParamMap().items()}
        return cls._from_mllib_parts(model.uid, values, model.weights.toArray())

    @classmethod
    def _from_mllib_parts(cls, uid: str, params: dict[str, Any], weights: np.ndarray) -> Self:
        topology = FeedForwardTopology.multiLayerPerceptron(params["layers"])
        topology.split(weights)  # refuses a wrong length
        if not np.isfinite(weights).all():
            raise InputError("The MLlib model has weights that are not finite: its fit diverged.")
        model = cls(Network(topology, weights.copy(), Scaling.identity(topology.numFeatures)))
        return model._resetUid(uid)._set(
            **{name: params[name] for name in mllib.PARAMS if name in params}
        )

    def toONNX(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file on this machine. It takes raw float64 features."""
        from spark_mlp.network.onnx_export import to_onnx

        network, scorer = self._network, self._scorer()
        embedding = None if scorer.embedding is None else network.topology.nodes[scorer.embedding]
        content = to_onnx(
            network.topology, network.weights, network.scaling, scorer.thresholds, embedding
        )
        (draft := Path(f"{path}.{os.getpid()}.draft")).write_bytes(content)
        draft.replace(path)

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        network = self._network
        arrays = {
            "weights": network.weights,
            "shift": network.scaling.shift,
            "scale": network.scaling.scale,
        }
        return {"topology": network.topology.describe()}, arrays

    def _restore(self, details: dict[str, Any], arrays: Arrays) -> None:
        topology = FeedForwardTopology.fromDescription(details["topology"])
        topology.split(arrays["weights"])  # refuses a wrong length
        self._network = Network(
            topology, arrays["weights"], Scaling(arrays["shift"], arrays["scale"])
        )

    @classmethod
    def _load_foreign(cls, files: Files, path: str, metadata: dict[str, Any]) -> Self:
        if metadata["class"] != mllib.MODEL_CLASS:
            return super()._load_foreign(files, path, metadata)
        return cls._from_mllib_parts(metadata["uid"], *mllib.read(files, path, metadata))

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles, for use inside tasks, without what belongs to a session."""
        values = {param.name: value for param, value in self.extractParamMap().items()}
        return type(self), (self._network,), (self.uid, values)

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        self._resetUid(state[0])._set(**state[1])

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        topology = self._network and self._network.topology
        return f"{type(self).__name__}: uid={self.uid}, {topology}"
