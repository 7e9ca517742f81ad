"""Layers that join, slice and reduce."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Array, Node, Shape


class Concatenate(Layer):
    """Its inputs side by side."""

    reads_output = False

    def shape(self, *inputs: Shape) -> Shape:
        if not all(inputs) or len({shape[:-1] for shape in inputs}) != 1:
            raise ValueError("they need the same number of rows")
        return (*inputs[0][:-1], sum(shape[-1] for shape in inputs))

    def forward(self, step: Step) -> Array:
        return np.concatenate(step.inputs, axis=-1, out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        start = sum(array.shape[-1] for array in step.inputs[:index])
        return gradient[..., start : start + out.shape[-1]]


@dataclass(frozen=True)
class Columns(Layer):
    """`x[:, start:stop]`. Sparse rows stay sparse."""

    start: int | None
    stop: int | None
    accepts_sparse = True
    reads_output = False

    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 2:
            raise ValueError("it slices matrices")
        rows, width = inputs[0]
        kept = len(range(width)[self.start : self.stop])
        if not kept or max(abs(self.start or 0), abs(self.stop or 0)) > width:
            raise ValueError(f"there are no columns {self.start}:{self.stop}")
        return rows, kept

    def forward(self, step: Step) -> Array:
        return step.inputs[0][:, self.start : self.stop]

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        out.fill(0)
        out[:, self.start : self.stop] = gradient
        return out


@dataclass(frozen=True)
class Sum(Layer):
    """The sum of all values, or along `axis`."""

    axis: int | None = None
    keepdims: bool = False
    reads_output = False

    def _kept(self, shape: Shape, keepdims: bool) -> Shape:
        if self.axis is not None and not -len(shape) <= self.axis < len(shape):
            raise ValueError(f"there is no axis {self.axis}")
        reduced = range(len(shape)) if self.axis is None else [self.axis % len(shape)]
        return tuple(
            1 if axis in reduced else n
            for axis, n in enumerate(shape)
            if keepdims or axis not in reduced
        )

    def _divisor(self, shape: Shape) -> int:
        return 1

    def shape(self, *inputs: Shape) -> Shape:
        return self._kept(inputs[0], self.keepdims)

    def forward(self, step: Step) -> Array:
        (x,) = step.inputs
        return np.divide(x.sum(self.axis, keepdims=self.keepdims), self._divisor(x.shape), step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        out[...] = gradient.reshape(self._kept(out.shape, True)) / self._divisor(out.shape)
        return out


class Mean(Sum):
    """The mean of all values, or along `axis`."""

    def _divisor(self, shape: Shape) -> int:
        return math.prod(shape) if self.axis is None else shape[self.axis]


def concatenate(*nodes: Any) -> Node:
    """The columns of `nodes`, side by side."""
    return Concatenate()(*nodes)


def sum_of(node: Any, axis: int | None = None, keepdims: bool = False) -> Node:
    """The sum of all values, or along `axis`."""
    return Sum(axis, keepdims)(node)


def mean(node: Any, axis: int | None = None, keepdims: bool = False) -> Node:
    """The mean of all values, or along `axis`."""
    return Mean(axis, keepdims)(node)
