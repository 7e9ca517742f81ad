"""Matrix products and element-wise arithmetic, with numpy's broadcasting."""

from typing import Any

import numpy as np

from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Applied, Array, Shape


def _product(left: Array, right: Array, out: Array) -> Array:
    return np.matmul(left, right, out=out) if isinstance(left, np.ndarray) else left @ right


def _unbroadcast(gradient: Array, shape: Shape) -> Array:
    """Sum `gradient` over the axes along which an input of `shape` was repeated."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return gradient.sum(tuple(axis for axis, n in enumerate(padded) if n == 1)).reshape(shape)


class Product(Layer):
    """`X @ W` for matrices and vectors; with a third input, `X @ W + b`."""

    accepts_sparse = True
    reads_output = False

    def shape(self, *inputs: Shape) -> Shape:
        left, right, *bias = inputs
        if not (1 <= len(left) <= 2 and 1 <= len(right) <= 2) or left[-1] != right[0]:
            raise ValueError("the first needs as many columns as the second has rows")
        shape = left[:-1] + right[1:]
        for added in bias:
            pairs = zip(reversed(added), reversed(shape))
            if len(added) > len(shape) or any(n not in (1, full) for n, full in pairs):
                raise ValueError("the bias needs one value for each output column")
        return shape

    def forward(self, step: Step) -> Array:
        x, w, *bias = step.inputs
        product = _product(x, w, step.out)
        return np.add(product, bias[0], out=step.out) if bias else product

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        x, w = step.inputs[:2]
        if index == 2:
            if gradient.ndim == 2 and out.shape == gradient.shape[1:]:
                ones = step.scratch("ones", gradient[:, 0])
                ones.fill(1)  # BLAS sums columns several times faster than ndarray.sum
                return np.matmul(ones, gradient, out=out)
            return _unbroadcast(gradient, out.shape)
        if index == 0:
            return np.multiply.outer(gradient, w) if w.ndim == 1 else np.matmul(gradient, w.T, out)
        return np.multiply.outer(x, gradient) if x.ndim == 1 else _product(x.T, gradient, out)


class _Elementwise(Layer):
    reads_output = False
    operation: Any

    def shape(self, *inputs: Shape) -> Shape:
        try:
            return np.broadcast_shapes(*set(inputs))
        except ValueError:
            raise ValueError("they do not broadcast to one shape") from None

    def forward(self, step: Step) -> Array:
        result, *others = step.inputs
        for other in others:
            result = self.operation(result, other, out=step.out)
        return result


class Plus(_Elementwise):
    operation = np.add

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        return _unbroadcast(gradient, out.shape)


class Minus(_Elementwise):
    operation = np.subtract

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        summed = _unbroadcast(gradient, out.shape)
        return np.negative(summed, out=out) if index else summed


class Times(_Elementwise):
    operation = np.multiply

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        return _unbroadcast(gradient * step.inputs[1 - index], out.shape)


class Over(_Elementwise):
    operation = np.divide

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        top, bottom = step.inputs
        return _unbroadcast(gradient * (-top / bottom**2 if index else 1 / bottom), out.shape)


class Linear(Applied):
    """The node `X @ W + b`."""

    def __init__(self, X: Any, W: Any, b: Any, name: str | None = None) -> None:
        super().__init__(Product(), (X, W, b), name)


class Add(Applied):
    """The element-wise sum of any number of nodes."""

    def __init__(self, *nodes: Any, name: str | None = None) -> None:
        super().__init__(Plus(), nodes or (0.0,), name)
