"""Losses: `(logits, labels[, row weights])` to the weighted sum over rows.

Logits have shape (rows, classes). Labels are class indexes, one a row.
"""

import numpy as np

from spark_mlp.errors import InputError
from spark_mlp.graph.activations import Sigmoid, Softmax, logistic
from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Array, Node, Shape
from spark_mlp.graph.rearranging import Sum


class Loss(Layer):
    """A loss, and the output activation that goes with it."""

    reads_output = False
    reduces_rows = True

    def activate(self, logits: Node) -> Node:
        """The network's outputs."""
        raise NotImplementedError

    def probabilities(self, logits: Node) -> Node:
        """The outputs, scaled so that each row adds up to 1."""
        return self.activate(logits)

    def shape(self, *inputs: Shape) -> Shape:
        logits, *per_row = inputs
        if len(logits) != 2 or not per_row or any(shape != logits[:1] for shape in per_row):
            raise ValueError("it needs a matrix of logits and one label for each row")
        return ()

    def _labelled(self, step: Step, matrix: Array) -> tuple[Array, Array]:
        """A flat view of the contiguous `matrix`, and where each row's label falls in it."""
        labels, (rows, classes) = step.inputs[1], matrix.shape
        if labels.dtype.kind == "f":  # from `function`; a fit has checked its integer labels
            wrong = labels[(labels < 0) | (labels >= classes) | (labels != np.floor(labels))]
            if wrong.size:
                raise InputError(
                    f"{type(self).__name__} got label {wrong[0]:g}, but expects 0 to {classes - 1}."
                )
        labels = labels.astype(np.intp)
        if matrix.flags.c_contiguous:
            return matrix.reshape(-1), np.arange(0, rows * classes, classes) + labels
        return matrix.T.reshape(-1), labels * rows + np.arange(rows)

    def _total(self, step: Step, row_losses: Array) -> Array:
        if len(step.inputs) > 2:
            row_losses *= step.inputs[2]
        return row_losses.sum(dtype=np.float64)

    def _row_factors(self, step: Step, index: int, gradient: Array) -> Array:
        if index:
            raise InputError(f"{type(self).__name__} has a gradient only for its logits.")
        return gradient * step.inputs[2] if len(step.inputs) > 2 else gradient


class SoftmaxCrossEntropy(Loss):
    """`-log softmax(logits)[label]`, by log-sum-exp."""

    def activate(self, logits: Node) -> Node:
        return Softmax()(logits)

    def forward(self, step: Step) -> Array:
        logits = step.inputs[0]
        errors = np.subtract(logits, logits.max(1, keepdims=True), step.scratch("errors", logits))
        flat, places = self._labelled(step, errors)
        labelled = flat[places]
        np.exp(errors, out=errors)
        totals = errors.sum(1, out=step.scratch("totals", labelled))
        flat[places] -= totals  # now totals × (probabilities - one-hot labels)
        return self._total(step, np.log(totals) - labelled)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        factors = self._row_factors(step, index, gradient) / step.scratch("totals", out)
        return np.multiply(step.scratch("errors", out), factors[:, None], out=out)


class SigmoidSquaredError(Loss):
    """Half the squared distance from `sigmoid(logits)` to the one-hot label."""

    def activate(self, logits: Node) -> Node:
        return Sigmoid()(logits)

    def probabilities(self, logits: Node) -> Node:
        outputs = self.activate(logits) + 1e-300  # a row may underflow to all zeros
        return outputs / Sum(1, keepdims=True)(outputs)

    def forward(self, step: Step) -> Array:
        logits = step.inputs[0]
        errors = step.scratch("errors", logits)
        errors[...] = logistic(logits, step.scratch("outputs", logits))
        flat, places = self._labelled(step, errors)
        flat[places] -= 1
        return self._total(step, np.square(errors).sum(1) / 2)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        outputs = step.scratch("outputs", out)
        np.subtract(1, outputs, out=out)
        out *= outputs
        out *= step.scratch("errors", out)
        out *= self._row_factors(step, index, gradient).reshape(-1, 1)
        return out
