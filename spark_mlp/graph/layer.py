"""What a layer is: one class with a forward and a backward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from spark_mlp.graph.nodes import Applied, Array, Node, Shape


class Step:
    """One use of a layer in a plan.

    `inputs` are the arrays it was given and `output` is what `forward` returned. `out` is a reused
    buffer of the output's shape. `rng` is a generator during mini-batch training, otherwise None.
    """

    inputs: list[Array]
    output: Array
    rng: np.random.Generator | None

    def __init__(self, out: np.ndarray, allocate: Callable[..., np.ndarray]) -> None:
        self.out = out
        self._allocate = allocate
        self._scratch: dict[str, np.ndarray] = {}

    def scratch(self, name: str, like: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
        """A buffer shaped as `like` that starts as zeros and keeps what this step writes."""
        if name not in self._scratch:
            order = "C" if like.flags.c_contiguous else "F"
            self._scratch[name] = self._allocate(name, like.shape, order, dtype)
        return self._scratch[name]


class Layer:
    """An operation with its derivative. Calling a layer on nodes gives a node.

    A layer keeps no state between calls and never changes its inputs or the gradient it is given.
    Its attributes are its constructor's arguments, as JSON values: that is how it is saved.
    """

    accepts_sparse: ClassVar[bool] = False
    """Whether the first input may be a CSR array. Otherwise the plan makes it dense."""
    in_place: ClassVar[bool] = False
    """Whether `out` may be the input itself, so that `backward` must not read the input."""
    reads_output: ClassVar[bool] = True
    """Whether `backward` reads `step.output`. If not, the next layer may overwrite it."""
    reduces_rows: ClassVar[bool] = False
    """Whether it reduces each row of its input, which is faster on column-major buffers."""
    gain: ClassVar[float] = 1.0
    """Weights that feed this layer start with deviation `gain / sqrt(inputs)`."""

    def shape(self, *inputs: Shape) -> Shape:
        """The output's shape; the first input's by default. Raise ValueError on a mismatch."""
        return inputs[0]

    def forward(self, step: Step) -> Array:
        """Return the output for `step.inputs`. Writing it into `step.out` saves an allocation."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward.")

    def backward(self, step: Step, index: int, gradient: Array, out: Array) -> Array:
        """Return the gradient for input `index`, given the output's. It may go into `out`."""
        raise NotImplementedError(f"{type(self).__name__} defines no backward.")

    def __call__(self, *inputs: Any, name: str | None = None) -> Node:
        return Applied(self, inputs, name)
