"""Testing a layer's backward against its forward."""

from typing import Any

import numpy as np

from spark_mlp.graph.functions import function, grad
from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Array, Input
from spark_mlp.graph.rearranging import sum_of

_NUDGE = 1e-6


class _Negation(Layer):
    """Gives its buffer to the next layer and takes that of the last, wherever they allow it."""

    in_place = True
    reads_output = False

    def forward(self, step: Step) -> Array:
        return np.negative(step.inputs[0], out=step.out)

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        return np.negative(gradient, out=out)


def check_gradient(
    layer: Layer, *inputs: Any, wrt: list[int] | None = None, tolerance: float = 1e-5
) -> None:
    """Raise AssertionError unless `layer`'s gradients at `inputs` match central differences.

    `wrt` lists the inputs to check, by default all. Give a loss `wrt=[0]`. Buffers are shared as
    far as `in_place` and `reads_output` allow, so a wrong claim in either fails too.
    """
    values = [np.array(value, dtype=float) for value in inputs]
    nodes = [Input() for _ in values]
    negate = _Negation()
    output = negate(layer(*(negate(negate(node)) for node in nodes)))
    direction = np.random.default_rng(0).normal(size=function(nodes, output)(*values).shape)
    cost = sum_of(output * direction)
    evaluate = function(nodes, cost)
    for index in range(len(values)) if wrt is None else wrt:
        claimed, value = function(nodes, grad(cost, nodes[index]))(*values), values[index]
        for place in np.ndindex(value.shape):
            centre, costs = value[place], []
            for nudge in (_NUDGE, -_NUDGE):
                value[place] = centre + nudge
                costs.append(evaluate(*values))
            value[place] = centre
            measured = (costs[0] - costs[1]) / (2 * _NUDGE)
            if not abs(claimed[place] - measured) <= tolerance * max(1, abs(measured)):
                raise AssertionError(
                    f"{type(layer).__name__}.backward gives {claimed[place]:.6g} for input {index} "
                    f"at {place}, but finite differences give {measured:.6g}."
                )
