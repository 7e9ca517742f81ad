"""Planning and running a graph: the one forward loop and the one backward loop."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from spark_mlp.errors import InputError
from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.nodes import Applied, Array, Constant, Input, Node, Shape, topological_sort

_COLUMN_MAJOR_WIDTH = 64  # numpy reduces rows narrower than this faster when they are strided


class Derivative(Layer):
    """The Jacobian of its first input with respect to its second. The plan computes it."""

    def __init__(self, scalar: bool) -> None:
        self.scalar = scalar

    def shape(self, *inputs: Shape) -> Shape:
        if self.scalar and inputs[0]:
            raise ValueError("grad needs a scalar cost; reduce it with sum or mean")
        return inputs[0] + inputs[1]


def label(node: Node, order: Sequence[Node]) -> str:
    """How errors refer to a node: by name, or by its place in the topological order."""
    return repr(node) if node.name else f"{node!r} (node {order.index(node)})"


def infer_shapes(order: list[Node], given: dict[Node, Shape]) -> dict[Node, Shape]:
    """The shape of every node in `order`, from those of the `given` leaves."""
    shapes = dict(given)
    for node in order:
        if isinstance(node, Input) and node.width and shapes[node][-1:] != (node.width,):
            raise InputError(
                f"{label(node, order)} has width {node.width}, but got shape {shapes[node]}."
            )
        if isinstance(node, Constant):
            shapes[node] = node.value.shape
        elif isinstance(node, Applied):
            inputs = [shapes[child] for child in node.inputs]
            try:
                shapes[node] = tuple(node.layer.shape(*inputs))
            except ValueError as error:
                listed = " and ".join(map(str, inputs))
                raise InputError(f"{label(node, order)} got shapes {listed}: {error}.") from None
    return shapes


class Program:
    """A graph from `leaves` to `outputs`, with a plan for each set of shapes seen.

    Plans share buffers, so a result lasts until the next run and one thread runs it at a time.
    """

    def __init__(self, leaves: Sequence[Node], outputs: Sequence[Node], dtype: DTypeLike) -> None:
        self.leaves, self.outputs, self.dtype = list(leaves), list(outputs), np.dtype(dtype)
        self.order = topological_sort(outputs)
        known = set(leaves)
        for node in self.order:
            if node not in known and not isinstance(node, Applied | Constant):
                raise InputError(f"{label(node, self.order)} has no value; add it to the inputs.")
        self._plans: dict[tuple[Shape, ...], Plan] = {}
        self._buffers: dict[Hashable, np.ndarray] = {}

    def run(self, values: Sequence[Array], rng: np.random.Generator | None = None) -> Plan:
        """Run forward on a value for each leaf. The plan holds the results."""
        shapes = tuple([value.shape for value in values])
        plan = self._plans.get(shapes)
        if plan is None:
            plan = self._plans[shapes] = Plan(self, shapes)
        plan.forward(values, rng)
        return plan

    def buffer(
        self, owner: Any, role: Any, shape: Shape, order: Any = "C", dtype: DTypeLike | None = None
    ) -> np.ndarray:
        """A view of the memory kept for `owner` in `role`, grown if `shape` needs more."""
        size, key = math.prod(shape), (owner, role)
        if key in self._buffers and self._buffers[key].size < size:
            self._plans.clear()  # they would keep the smaller buffers alive
            del self._buffers[key]
        if key not in self._buffers:
            self._buffers[key] = np.zeros(size, dtype or self.dtype)
        return self._buffers[key][:size].reshape(shape, order=order)


class Plan:
    """A program's steps and buffers for one set of shapes."""

    def __init__(self, program: Program, leaf_shapes: Sequence[Shape]) -> None:
        self._program = program
        self._shapes = infer_shapes(program.order, dict(zip(program.leaves, leaf_shapes)))
        self.values: dict[Node, Array] = {
            node: node.value.astype(program.dtype, copy=False)
            for node in program.order
            if isinstance(node, Constant)
        }
        applied = [node for node in program.order if isinstance(node, Applied)]
        users = Counter([*program.outputs, *(child for node in applied for child in node.inputs)])
        self._column_major = {
            source
            for node in applied
            if node.layer.reduces_rows
            and len(shape := self._shapes[source := node.inputs[0]]) == 2
            and shape[1] <= _COLUMN_MAJOR_WIDTH
        }
        self._steps: dict[Applied, Step] = {}
        for node in applied:
            source = node.inputs[0]
            if (
                node.layer.in_place
                and users[source] == 1
                and isinstance(source, Applied)
                and not source.layer.reads_output
            ):
                out = self._steps[source].out
            else:
                out = self._buffer(node, "output")
            self._steps[node] = Step(out, partial(program.buffer, (node, "scratch")))
        self._derivatives: dict[Node, list[Applied]] = {}
        for node in applied:
            if isinstance(node.layer, Derivative):
                self._derivatives.setdefault(node.inputs[0], []).append(node)
        self._routes: dict[Hashable, list[Any]] = {}

    def _buffer(self, node: Node, role: str) -> np.ndarray:
        order = "F" if node in self._column_major else "C"
        return self._program.buffer(node, role, self._shapes[node], order)

    def forward(self, leaf_values: Sequence[Array], rng: np.random.Generator | None) -> None:
        values = self.values
        values.update(zip(self._program.leaves, leaf_values))
        sparse = any(hasattr(value, "toarray") for value in leaf_values)
        differentiated = set()
        for node, step in self._steps.items():
            layer = node.layer
            step.inputs = [values[child] for child in node.inputs]
            if sparse:
                for index in range(layer.accepts_sparse, len(step.inputs)):
                    step.inputs[index] = dense(step.inputs[index])
            step.rng = rng
            if type(layer) is not Derivative:
                output = layer.forward(step)
            else:
                if node.inputs[0] not in differentiated:
                    differentiated.add(node.inputs[0])
                    self._differentiate(node.inputs[0])
                output = step.out
            if output is not step.out:
                self._check(node, "forward", output, step.out)
            values[node] = step.output = output

    def backward(self, target: Node, seed: Array, wrt: tuple[Node, ...]) -> list[Array]:
        """The gradients of `sum(seed * target)` with respect to each of `wrt`, after a run."""
        gradients = {target: seed}
        for node, step, edges in self._route(target, wrt):
            gradient = gradients[node]
            for index, child, out, total in edges:
                part = node.layer.backward(step, index, gradient, out)
                if part is not out:
                    self._check(node, "backward", part, out)
                gradients[child] = part if total is None else np.add(gradients[child], part, total)
        return [
            gradients[node] if node in gradients else np.zeros(self._shapes[node]) for node in wrt
        ]

    def _route(self, target: Node, wrt: tuple[Node, ...]) -> list[Any]:
        """The steps between `wrt` and `target`, last first, with a buffer for each edge."""
        if (target, wrt) in self._routes:
            return self._routes[target, wrt]
        order, needed = topological_sort(target), set(wrt)
        for node in order:
            if any(child in needed for child in node.inputs):
                needed.add(node)
        route, reached = [], set()
        for node in reversed(order):
            if not isinstance(node, Applied):
                continue
            edges = []
            for index, child in enumerate(node.inputs):
                if child in needed:
                    own = self._buffer(child, "gradient")
                    buffers = (
                        (self._buffer(child, "part"), own) if child in reached else (own, None)
                    )
                    edges.append((index, child, *buffers))
                    reached.add(child)
            if edges and isinstance(node.layer, Derivative):
                raise InputError(
                    f"{label(node, self._program.order)} is itself a derivative; "
                    "only first derivatives are supported."
                )
            if edges:
                route.append((node, self._steps[node], edges))
        self._routes[target, wrt] = route
        return route

    def _differentiate(self, target: Node) -> None:
        """Fill every derivative of `target`, with one backward pass for each of its values."""
        nodes = self._derivatives[target]
        wrt = tuple(node.inputs[1] for node in nodes)
        for place in np.ndindex(self._shapes[target]):
            seed = np.zeros(self._shapes[target], self._program.dtype)
            seed[place] = 1
            for node, gradient in zip(nodes, self.backward(target, seed, wrt)):
                self._steps[node].out[place] = gradient

    def _check(self, node: Node, method: str, result: Array, expected: Array) -> None:
        if (shape := getattr(result, "shape", None)) != expected.shape:
            raise InputError(
                f"{label(node, self._program.order)} returned shape {shape} from {method}, but "
                f"{expected.shape} was planned. A layer that changes shape defines `shape`."
            )


def dense(value: Array) -> np.ndarray:
    return value.toarray() if hasattr(value, "toarray") else value
