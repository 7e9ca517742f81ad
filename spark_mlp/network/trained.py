"""A trained network, and its outputs for rows in memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_mlp.graph.nodes import Array, Input
from spark_mlp.graph.plan import Program
from spark_mlp.network.evaluation import OutputEvaluator
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology

_CHUNK = 2**15  # logits turned into probabilities at a time, so that passes stay in the cache


@dataclass(frozen=True)
class Network:
    """A topology with its weights, which apply to features that `scaling` has standardised."""

    topology: FeedForwardTopology
    weights: np.ndarray
    scaling: Scaling


@dataclass(frozen=True)
class Scorer:
    """Computes in float64 and returns new arrays. It reuses buffers, so each thread needs its own.

    `embedding` is the place in `topology.nodes` of a hidden layer to return as well.
    """

    network: Network
    thresholds: np.ndarray | None = None
    embedding: int | None = None

    @cached_property
    def _forward(self) -> OutputEvaluator:
        topology = self.network.topology
        hidden = [] if self.embedding is None else [topology.nodes[self.embedding]]
        return OutputEvaluator(topology, [topology.logits, *hidden])

    @cached_property
    def _activate(self) -> Program:
        logits = Input()
        return Program([logits], [self.network.topology.loss.probabilities(logits)], float)

    def forward(self, features: Array) -> list[np.ndarray]:
        """The logits of raw features, then the embedding if there is one."""
        with np.errstate(all="ignore"):
            return self._forward.values(self.network.weights, features, self.network.scaling)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        result, rows = np.empty_like(logits), max(1, _CHUNK // logits.shape[1])
        for start in range(0, len(logits), rows):
            block = np.asfortranarray(logits[start : start + rows])  # rows reduce faster so
            result[start : start + rows] = self._activate.run([block]).values[
                self._activate.outputs[0]
            ]
        return result

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        if self.thresholds is None:
            return logits.argmax(1).astype(float)
        probabilities = self.probabilities(logits)
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.where(probabilities > 0, probabilities / self.thresholds, 0)
        return scaled.argmax(1).astype(float)
