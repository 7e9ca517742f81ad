"""A network whose parameters are views of one flat weight vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from spark_mlp.errors import InputError, suggestion
from spark_mlp.graph import description
from spark_mlp.graph.activations import ACTIVATIONS, Dropout
from spark_mlp.graph.losses import Loss, SigmoidSquaredError, SoftmaxCrossEntropy
from spark_mlp.graph.nodes import Applied, Array, Input, Node, Parameter, topological_sort
from spark_mlp.network import structure
from spark_mlp.network.blocks import Block
from spark_mlp.network.evaluation import LossEvaluator, OutputEvaluator
from spark_mlp.network.layers import Affine, Residual, Stage, chain


class FeedForwardTopology:
    """Layers in order, then a loss: `[Affine(4, 5), Tanh(), Affine(5, 3), SoftmaxCrossEntropy()]`.

    The weights are laid out as MLlib's: for each Affine, its (in, out) matrix row by row, then its
    biases. A topology holds no weights and never changes.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        *body, loss = list(layers) or [None]
        if not isinstance(loss, Loss) or any(isinstance(layer, Loss) for layer in body):
            raise InputError(
                "A topology ends in its only loss, such as SoftmaxCrossEntropy(), "
                f"but got {[type(layer).__name__ for layer in layers]}."
            )
        logits = structure.snapshot(chain(body, Input()))
        self.nodes = topological_sort(logits)  # first, so that pickling never recurses deeply
        self.logits, self.loss = self.nodes[-1], loss
        self.features = structure.only_input(self.nodes)
        self.shapes = structure.row_shapes(self.nodes, self.features)
        self.parameters = [node for node in self.nodes if isinstance(node, Parameter)]
        self._offsets = [0, *accumulate(math.prod(node.shape) for node in self.parameters)]
        self.numWeights = self._offsets[-1]
        self.numFeatures, self.numClasses = self.shapes[self.features][1], self.shapes[logits][1]
        self.widest = max(self.shapes[node][1] for node in self.hidden + [self.logits])
        if not self.numWeights or self.numClasses < 2:
            raise InputError(
                f"The network has {self.numWeights} weights to train and {self.numClasses} "
                "outputs, but needs some weights and an output for each of two or more classes."
            )

    @classmethod
    def multiLayerPerceptron(
        cls,
        sizes: Sequence[int],
        softmaxOnTop: bool = True,
        activation: str = "sigmoid",
        dropout: float = 0.0,
        residual: bool = False,
    ) -> FeedForwardTopology:
        """A network of these widths, from features to classes.

        Without `softmaxOnTop`, outputs are sigmoids and the loss is squared error. With
        `residual`, each hidden layer after the first adds its input to its output.
        """
        if len(sizes) < (4 if residual else 2):
            needs = "residual=True needs two hidden layers" if residual else "a network needs two"
            raise InputError(f"The layer sizes are {list(sizes)}, but {needs} or more.")
        if activation not in ACTIVATIONS:
            raise InputError(
                f"Unknown activation {activation!r}. {suggestion(activation, ACTIVATIONS)}"
            )
        layers: list[Stage] = []
        for before, after in pairwise(sizes[:-1]):
            hidden: list[Stage] = [Affine(before, after), ACTIVATIONS[activation]()]
            if dropout:
                hidden.append(Dropout(dropout))
            if residual and layers:
                hidden = [Residual(hidden, None if before == after else Affine(before, after))]
            layers += hidden
        loss = SoftmaxCrossEntropy() if softmaxOnTop else SigmoidSquaredError()
        return cls([*layers, Affine(sizes[-2], sizes[-1]), loss])

    @classmethod
    def fromGraph(cls, logits: Node, loss: Loss | None = None) -> FeedForwardTopology:
        """The network that computes `logits` from its one Input, by default with softmax on top.

        Shared variables are copied: trainable ones as starting weights, the others as constants.
        """
        return cls([lambda _: logits, loss or SoftmaxCrossEntropy()])

    @property
    def hidden(self) -> list[Node]:
        """The nodes between the features and the logits that hold a row for each input row."""
        return [
            node
            for node in self.nodes[:-1]
            if isinstance(node, Applied) and self.shapes[node][:-1] == (structure.ROWS,)
        ]

    def split(self, weights: np.ndarray) -> list[np.ndarray]:
        """A view of `weights` for each of `parameters`."""
        if weights.shape != (self.numWeights,):
            raise InputError(f"Got {weights.size} weights, but the network has {self.numWeights}.")
        spans = pairwise(self._offsets)
        return [weights[a:b].reshape(node.shape) for node, (a, b) in zip(self.parameters, spans)]

    def initialWeights(self, seed: int = 0) -> np.ndarray:
        """Starting weights: those given in the graph, else random matrices and zero biases."""
        rng, users = np.random.default_rng(seed % 2**64), structure.users(self.nodes)
        weights = np.zeros(self.numWeights)
        for node, view in zip(self.parameters, self.split(weights)):
            if node.initial is not None:
                view[...] = node.initial
            elif view.ndim == 2:
                following = users[users[node][0]]
                gain = following[0].layer.gain if following else 1.0
                rng.random(out=view)
                view -= 0.5
                view *= gain * math.sqrt(12 / len(view))
        return weights

    def penalized(self) -> np.ndarray:
        """Which weights regularisation applies to: matrices, not biases."""
        sizes = np.diff(self._offsets)
        return np.repeat([len(node.shape) == 2 for node in self.parameters], sizes)

    def lossAndGradient(
        self, weights: ArrayLike, features: Array, labels: ArrayLike
    ) -> tuple[float, np.ndarray]:
        """The mean loss of rows in memory, and its gradient, in float64."""
        block = Block(self._matrix(features), np.asarray(labels, float))
        if block.labels.shape != block.features.shape[:1]:
            raise InputError(
                f"The labels have shape {block.labels.shape}, but need one value for each of "
                f"{block.features.shape[0]} rows."
            )
        return LossEvaluator(self, float).sums(np.asarray(weights, float), [block]).means()

    def predict(self, weights: ArrayLike, features: Array) -> np.ndarray:
        """The outputs for rows in memory, of shape (rows, classes)."""
        evaluator = OutputEvaluator(self, [self.loss.activate(self.logits)])
        return evaluator.values(np.asarray(weights, float), self._matrix(features))[0]

    def _matrix(self, features: Array) -> Array:
        matrix = sparse.csr_array(features) if sparse.issparse(features) else np.asarray(features)
        if matrix.shape[1:] != (self.numFeatures,) or not matrix.shape[0]:
            raise InputError(
                f"The features have shape {matrix.shape}, but need one or more rows of "
                f"{self.numFeatures} values."
            )
        return matrix.astype(float, copy=False)

    def describe(self) -> dict[str, Any]:
        """The topology as JSON values."""
        return {
            "nodes": description.describe(self.nodes),
            "loss": description.describe_layer(self.loss),
        }

    @classmethod
    def fromDescription(cls, described: dict[str, Any]) -> FeedForwardTopology:
        loss: Any = description.build_layer(described["loss"], "The loss")
        return cls.fromGraph(description.build(described["nodes"])[-1], loss)

    def __repr__(self) -> str:
        return (
            f"FeedForwardTopology({self.numFeatures} features, {self.numClasses} classes, "
            f"{self.numWeights} weights)"
        )
