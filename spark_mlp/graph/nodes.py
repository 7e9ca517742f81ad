"""The nodes of a computation graph. They describe a computation; a plan holds its values."""

from __future__ import annotations

import copy
import reprlib
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spark_mlp.errors import InputError

if TYPE_CHECKING:
    from spark_mlp.graph.layer import Layer

Array = Any  # a numpy array or, for feature rows, a scipy CSR array
Shape = tuple[int, ...]


def _operator(layer: str, reflected: bool = False) -> Callable[[Node, Any], Node]:
    def apply(self: Node, other: Any) -> Node:
        from spark_mlp.graph import arithmetic  # its layers build nodes, so it imports this module

        return getattr(arithmetic, layer)()(*((other, self) if reflected else (self, other)))

    return apply


class Node:
    """A value in a graph. `+`, `-`, `*`, `/`, `@` and `x[:, a:b]` build new nodes."""

    inputs: tuple[Node, ...] = ()
    name: str | None = None
    __array_ufunc__ = None  # makes `array * node` call our operator

    __add__, __radd__ = _operator("Plus"), _operator("Plus", True)
    __sub__, __rsub__ = _operator("Minus"), _operator("Minus", True)
    __mul__, __rmul__ = _operator("Times"), _operator("Times", True)
    __truediv__, __rtruediv__ = _operator("Over"), _operator("Over", True)
    __matmul__, __rmatmul__ = _operator("Product"), _operator("Product", True)

    def __neg__(self) -> Node:
        return self * -1.0

    def __getitem__(self, key: tuple[slice, slice]) -> Node:
        from spark_mlp.graph.rearranging import Columns

        match key:
            case (slice(start=None, stop=None, step=None), slice(step=None) as columns) if all(
                isinstance(end, Integral | None) for end in (columns.start, columns.stop)
            ):
                return Columns(columns.start, columns.stop)(self)
        raise InputError(f"{self} can be sliced only by columns, as x[:, 2:5]; got {key!r}.")

    def named(self, name: str) -> Self:
        """Give the node the name that errors and `embeddingLayer` use."""
        self.name = name
        return self

    @property
    def kind(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"{self.kind} {self.name!r}" if self.name else self.kind


class Input(Node):
    """A value given at each call. `width`, the number of columns, is optional."""

    def __init__(self, width: int | None = None, name: str | None = None) -> None:
        self.width = None if width is None else int(width)
        self.name = name


class Constant(Node):
    """A fixed value, copied when the node is made."""

    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        self.value = np.array(value, dtype=np.float64)
        self.name = name


class Parameter(Node):
    """A stretch of a topology's flat weight vector. Without `initial`, each fit draws it."""

    def __init__(
        self, shape: Iterable[int], initial: ArrayLike | None = None, name: str | None = None
    ) -> None:
        self.shape = tuple(shape)
        self.initial = None if initial is None else np.array(initial, dtype=np.float64)
        self.name = name


class Shared(Node):
    """A variable with state. Make one with `shared`."""

    def __init__(self, value: ArrayLike, borrow: bool, name: str | None, trainable: bool) -> None:
        self.name = name
        self.trainable = trainable
        self._borrowed = False
        self.set_value(value, borrow)

    def get_value(self, borrow: bool = False) -> np.ndarray:
        """A copy of the value or, with `borrow`, the variable's own array."""
        return self._value if borrow else self._value.copy()

    def set_value(self, value: ArrayLike, borrow: bool = False) -> None:
        """Alias `value` or copy it. A copy goes into the borrowed array, if there is one."""
        array = np.asarray(value)
        if borrow:
            if array.dtype.kind != "f":
                raise InputError(
                    f"{self} cannot borrow an array of {array.dtype}; convert it to floats first."
                )
            self._value: np.ndarray = array
            self._borrowed = True
        elif not self._borrowed:
            self._value = np.array(array, dtype=array.dtype if array.dtype.kind == "f" else float)
        elif array.shape == self._value.shape:
            self._value[...] = array
        else:
            raise InputError(
                f"{self} borrows an array of shape {self._value.shape}, but got {array.shape}."
            )


def shared(
    value: ArrayLike, borrow: bool = False, name: str | None = None, trainable: bool = True
) -> Shared:
    """A variable with state. `borrow` aliases the array; a fit leaves it alone if not trainable."""
    return Shared(value, borrow, name, trainable)


class Applied(Node):
    """A layer applied to other nodes."""

    def __init__(self, layer: Layer, inputs: Iterable[Any], name: str | None = None) -> None:
        self.layer = layer
        self.inputs = tuple(map(as_node, inputs))
        self.name = name
        if not self.inputs:
            raise InputError(f"{self} needs an input: call the layer on a node.")

    @property
    def kind(self) -> str:
        return type(self.layer).__name__ if type(self) is Applied else type(self).__name__


def as_floats(value: Any) -> np.ndarray | None:
    """`value` as a float64 array, or None if it is not numbers. numpy would read None as NaN."""
    try:
        return None if value is None else np.asarray(value, np.float64)
    except (TypeError, ValueError):
        return None


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    if (array := as_floats(value)) is None:
        raise InputError(f"Each operand must be a node or numbers, but got {reprlib.repr(value)}.")
    return Constant(array)


def topological_sort(outputs: Node | Iterable[Node]) -> list[Node]:
    """Every node that `outputs` depend on, inputs before their users, left to right."""
    roots = [outputs] if isinstance(outputs, Node) else list(outputs)
    order: dict[Node, None] = {}
    stack = [(node, False) for node in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order[node] = None
        elif node not in order:
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(node.inputs))
    return list(order)


def substitute(outputs: list[Node], replacements: dict[Node, Node]) -> list[Node]:
    """Copies of `outputs` with nodes replaced. The replacements themselves are not searched."""
    new = dict(replacements)
    for node in topological_sort(outputs):
        if node not in new and isinstance(node, Applied):
            new[node] = copy.copy(node)
            new[node].inputs = tuple(new.get(child, child) for child in node.inputs)
    return [new.get(node, node) for node in outputs]
