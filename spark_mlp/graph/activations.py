"""Activations and dropout. Derivatives come from outputs where they can, to work in place."""

import math
from dataclasses import dataclass

import numpy as np

from spark_mlp.errors import InputError
from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Array, Shape


def logistic(x: Array, out: Array) -> Array:
    """`1 / (1 + exp(-x))`, in the faster form for the type: numpy's float64 tanh is slow."""
    if out.dtype == np.float32:
        np.tanh(np.multiply(x, 0.5, out=out), out=out)
        out *= 0.5
        out += 0.5
        return out
    with np.errstate(over="ignore"):
        np.exp(np.negative(x, out=out), out=out)
    out += 1
    return np.divide(1, out, out=out)


class _Activation(Layer):
    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs) != 1:
            raise ValueError("it takes one input")
        return inputs[0]


class Sigmoid(_Activation):
    in_place = True
    gain = 1.4

    def forward(self, step: Step) -> Array:
        return logistic(step.inputs[0], step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        np.subtract(1, step.output, out=out)
        out *= step.output
        out *= gradient
        return out


class Tanh(_Activation):
    in_place = True

    def forward(self, step: Step) -> Array:
        return np.tanh(step.inputs[0], out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        np.subtract(1, np.square(step.output, out=out), out=out)
        out *= gradient
        return out


class ReLU(_Activation):
    in_place = True
    gain = math.sqrt(2)

    def forward(self, step: Step) -> Array:
        # numpy vectorises the maximum of two arrays, but not of an array and a scalar.
        return np.maximum(step.inputs[0], step.scratch("zeros", step.out), out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        out[...] = np.greater(step.output, 0, out=step.scratch("active", out, bool))
        out *= gradient
        return out


class GELU(_Activation):
    """The tanh form: `x · (1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2`."""

    reads_output = False
    gain = math.sqrt(2)
    LINEAR = 2 * math.sqrt(2 / math.pi)
    CUBIC = LINEAR * 0.044715

    def forward(self, step: Step) -> Array:
        (x,) = step.inputs
        gate = np.square(x, out=step.scratch("gate", step.out))
        gate *= self.CUBIC
        gate += self.LINEAR
        gate *= x
        return np.multiply(x, logistic(gate, gate), out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        (x,) = step.inputs
        gate = step.scratch("gate", step.out)
        np.square(x, out=out)
        out *= 3 * self.CUBIC
        out += self.LINEAR
        out *= x
        out *= np.subtract(1, gate, out=step.scratch("shut", step.out))
        out += 1
        out *= gate
        out *= gradient
        return out


class Exp(_Activation):
    in_place = True

    def forward(self, step: Step) -> Array:
        return np.exp(step.inputs[0], out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        return np.multiply(gradient, step.output, out=out)


class Log(_Activation):
    reads_output = False

    def forward(self, step: Step) -> Array:
        return np.log(step.inputs[0], out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        return np.divide(gradient, step.inputs[0], out=out)


class Softmax(_Activation):
    reduces_rows = True

    def forward(self, step: Step) -> Array:
        (x,) = step.inputs
        shifted = np.subtract(x, x.max(-1, keepdims=True), out=step.scratch("shifted", x))
        np.exp(shifted, out=shifted)
        return np.multiply(shifted, 1 / shifted.sum(-1, keepdims=True), out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        np.subtract(gradient, (gradient * step.output).sum(-1, keepdims=True), out=out)
        out *= step.output
        return out


@dataclass(frozen=True)
class Dropout(_Activation):
    """Zeroes a share `rate` of values in mini-batch training, and does nothing elsewhere."""

    rate: float
    reads_output = False

    def __post_init__(self) -> None:
        if not 0 <= self.rate < 1:
            raise InputError(f"Dropout's rate is {self.rate}, but must be at least 0 and below 1.")

    def forward(self, step: Step) -> Array:
        (x,) = step.inputs
        if step.rng is None:
            return x
        # Four 16-bit draws from each 64-bit one: far cheaper than drawing floats.
        draws = step.rng.bit_generator.random_raw(x.size // 4 + 1).view(np.uint16)[: x.size]
        mask = step.scratch("mask", step.out)
        mask[...] = draws.reshape(x.shape) >= int(self.rate * 2**16)
        mask *= 1 / (1 - self.rate)
        return np.multiply(x, mask, out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        if step.rng is None:
            return gradient
        return np.multiply(gradient, step.scratch("mask", step.out), out=out)


ACTIVATIONS: dict[str, type[Layer]] = {"sigmoid": Sigmoid, "tanh": Tanh, "relu": ReLU, "gelu": GELU}
