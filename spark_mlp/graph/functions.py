"""Turning a graph into a callable, and derivatives as nodes."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from scipy import sparse

from spark_mlp.errors import InputError
from spark_mlp.graph.arithmetic import Add
from spark_mlp.graph.nodes import (
    Array,
    Input,
    Node,
    Shared,
    as_floats,
    as_node,
    substitute,
    topological_sort,
)
from spark_mlp.graph.plan import Derivative, Program, dense, label

Pairs = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


@overload
def grad(cost: Node, wrt: Node) -> Node: ...
@overload
def grad(cost: Node, wrt: Sequence[Node]) -> list[Node]: ...
def grad(cost: Node, wrt: Node | Sequence[Node]) -> Node | list[Node]:
    """The gradient of the scalar `cost` for one node or several. One backward pass gives all."""
    layer = Derivative(scalar=True)
    return layer(cost, wrt) if isinstance(wrt, Node) else [layer(cost, node) for node in wrt]


def jacobian(y: Node, x: Node) -> Node:
    """Every derivative of `y` with respect to `x`, in shape `y.shape + x.shape`."""
    return Derivative(scalar=False)(y, x)


def _pairs(pairs: Pairs | None, what: str) -> dict[Any, Node]:
    result = {}
    for node, value in pairs.items() if isinstance(pairs, Mapping) else pairs or ():
        if not isinstance(node, Node):
            raise InputError(f"Each of the {what} starts with a node, but got {node!r}.")
        if node in result:
            raise InputError(f"{node} appears twice in the {what}.")
        result[node] = as_node(value)
    return result


class Function:
    """A planned graph. Calls compute in float64 and return new arrays; one thread at a time."""

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Node | Sequence[Node],
        updates: Pairs | None = None,
        givens: Pairs | None = None,
    ) -> None:
        self._single = isinstance(outputs, Node)
        if isinstance(inputs, Node):
            raise InputError(f"inputs is {inputs}, but must be a list: function([x], y).")
        self._inputs = list(inputs)
        for index, node in enumerate(self._inputs):
            if not isinstance(node, Input) or node in self._inputs[:index]:
                raise InputError(
                    f"inputs[{index}] is {node!r}, but inputs are distinct Input nodes. "
                    "Use givens to replace any other node."
                )
        new_values = _pairs(updates, "updates")
        for node in new_values:
            if not isinstance(node, Shared):
                raise InputError(f"{node} cannot be updated: only shared variables have state.")
        self._updated: list[Shared] = list(new_values)
        wanted = [outputs] if isinstance(outputs, Node) else list(map(as_node, outputs))
        # Add(x) is x under a new identity, so a gradient for the replaced node stays its own.
        replacements: dict[Node, Node] = {
            old: Add(new) for old, new in _pairs(givens, "givens").items()
        }
        results = substitute([*wanted, *new_values.values()], replacements)
        self._shared = [node for node in topological_sort(results) if isinstance(node, Shared)]
        self._program = Program([*self._inputs, *self._shared], results, np.float64)

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self._inputs):
            missing = self._inputs[len(arguments) :]
            raise InputError(
                f"The function takes {len(self._inputs)} inputs, but got {len(arguments)}"
                + (f": {label(missing[0], self._inputs)} is missing." if missing else ".")
            )
        values = [self._argument(node, value) for node, value in zip(self._inputs, arguments)]
        values += [np.asarray(node.get_value(borrow=True), float) for node in self._shared]
        plan = self._program.run(values)
        results = [np.array(dense(plan.values[node]), order="C") for node in self._program.outputs]
        count = len(results) - len(self._updated)
        for variable, value in zip(self._updated, results[count:]):
            if value.shape != (shape := variable.get_value(borrow=True).shape):
                raise InputError(f"{variable} has shape {shape}, but its update has {value.shape}.")
        for variable, value in zip(self._updated, results[count:]):
            variable.set_value(value.astype(variable.get_value(borrow=True).dtype, copy=False))
        return results[0] if self._single else results[:count]

    def _argument(self, node: Node, value: Any) -> Array:
        array = sparse.csr_array(value, dtype=float) if sparse.issparse(value) else as_floats(value)
        if array is None:
            raise InputError(
                f"{label(node, self._inputs)} needs numbers, but got {reprlib.repr(value)}."
            )
        return array


def function(
    inputs: Sequence[Node],
    outputs: Node | Sequence[Node],
    updates: Pairs | None = None,
    givens: Pairs | None = None,
) -> Function:
    """A callable from `inputs` to `outputs`.

    `updates` pairs shared variables with new values; they apply together, after the outputs.
    `givens` pairs nodes with the nodes or constants that stand in for them.
    """
    return Function(inputs, outputs, updates, givens)
