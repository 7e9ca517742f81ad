"""The layers that own weights. Each use of one makes parameters of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

from spark_mlp.errors import InputError
from spark_mlp.graph.arithmetic import Linear
from spark_mlp.graph.nodes import Node, Parameter

Stage = Callable[[Node], Node]


@dataclass(frozen=True)
class Affine:
    """`X @ W + b`, with `W` of shape (numIn, numOut)."""

    numIn: int
    numOut: int

    def __post_init__(self) -> None:
        if not all(isinstance(n, Integral) and n > 0 for n in (self.numIn, self.numOut)):
            raise InputError(f"{self} needs two positive whole numbers.")

    def __call__(self, x: Node, name: str | None = None) -> Node:
        rows, columns = int(self.numIn), int(self.numOut)
        return Linear(x, Parameter((rows, columns)), Parameter((columns,)), name)


@dataclass(frozen=True)
class Residual:
    """`x + layers(x)`. Where the layers change the width, `shortcut` changes that of `x`."""

    layers: Sequence[Stage]
    shortcut: Affine | None = None

    def __call__(self, x: Node) -> Node:
        return chain(self.layers, x) + (self.shortcut(x) if self.shortcut else x)


def chain(layers: Sequence[Stage], x: Node) -> Node:
    for index, layer in enumerate(layers):
        if isinstance(layer, type) or not callable(layer):
            raise InputError(
                f"layers[{index}] is {layer!r}, but must be a layer such as Affine(4, 5) or "
                "Sigmoid(), or a function from a node to a node."
            )
        x = layer(x)
        if not isinstance(x, Node):
            raise InputError(f"A network must end in a node, but got a {type(x).__name__}.")
    return x
