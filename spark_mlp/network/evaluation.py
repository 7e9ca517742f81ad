"""Running a topology over many rows, a cache-sized block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from spark_mlp.graph.nodes import Array, Input, Node
from spark_mlp.graph.plan import Program, dense
from spark_mlp.network.blocks import Block, Sums, densify_if_faster
from spark_mlp.network.scaling import Scaling

if TYPE_CHECKING:
    from spark_mlp.network.topology import FeedForwardTopology


def _spans(features: Array, widest: int, training: bool) -> Iterator[slice]:
    """Even blocks: long enough for BLAS and short enough for the cache."""
    rows, width = features.shape
    if training:
        longest = min(max(2**18 // max(widest, width), 1024), 2**15)
    else:
        longest = max(2**16 // widest, 256)
    if not isinstance(features, np.ndarray):
        # A block's gradient is dense however sparse its rows are, so cover many values with each.
        longest = max(longest, 4 * width * rows // max(features.nnz, 1))
    count = -(-rows // min(longest, max(2**23 // widest, 16)))
    return (slice(rows * i // count, rows * (i + 1) // count) for i in range(count))


class LossEvaluator:
    """Sums of the loss and its gradient. It reuses buffers, so each thread needs its own."""

    def __init__(self, topology: FeedForwardTopology, dtype: DTypeLike) -> None:
        self._topology, self._dtype = topology, np.dtype(dtype)
        self._parameters = tuple(topology.parameters)
        self._programs = {}
        for per_row in ([Input()], [Input(), Input()]):  # labels, then row weights too
            loss = topology.loss(topology.logits, *per_row)
            leaves = [*self._parameters, topology.features, *per_row]
            self._programs[len(per_row) == 2] = Program(leaves, [loss], dtype)

    def sums(
        self,
        weights: np.ndarray,
        rows: Iterable[Block],
        with_gradient: bool = True,
        rng: np.random.Generator | None = None,
    ) -> Sums:
        """The gradient is a new array: float64 if it adds up several blocks."""
        topology, one = self._topology, np.ones((), self._dtype)
        parameters = topology.split(weights.astype(self._dtype, copy=False))
        loss, row_weight, total = 0.0, 0.0, None
        with np.errstate(all="ignore"):  # the solver reports a loss that is not finite
            for block in self._blocks(rows):
                weighted = block.row_weights is not None
                program = self._programs[weighted]
                plan = program.run([*parameters, *block[: 2 + weighted]], rng)
                loss += float(plan.values[program.outputs[0]])
                row_weight += (
                    block.rows if block.row_weights is None else block.row_weights.sum(dtype=float)
                )
                if not with_gradient:
                    continue
                parts = plan.backward(program.outputs[0], one, self._parameters)
                if total is None:
                    total = np.concatenate([part.ravel() for part in parts], dtype=self._dtype)
                else:
                    total = total.astype(np.float64, copy=False)
                    for view, part in zip(topology.split(total), parts):
                        view += part
        return Sums(loss, row_weight, total)

    def _blocks(self, rows: Iterable[Block]) -> Iterator[Block]:
        for stacked in rows:
            for span in _spans(stacked.features, self._topology.widest, training=True):
                yield stacked if span == slice(0, stacked.rows) else stacked.take(span)


class OutputEvaluator:
    """The float64 values of some of a topology's nodes. Each thread needs its own."""

    def __init__(self, topology: FeedForwardTopology, outputs: Sequence[Node]) -> None:
        self._topology = topology
        self._program = Program([*topology.parameters, topology.features], outputs, np.float64)

    def values(
        self, weights: np.ndarray, features: Array, scaling: Scaling | None = None
    ) -> list[np.ndarray]:
        """A new (rows, width) matrix for each output. `features` has at least one row."""
        parameters = self._topology.split(weights)
        results: list[np.ndarray] = []
        for span in _spans(features, self._topology.widest, training=False):
            block = densify_if_faster(features[span])
            plan = self._program.run(
                [*parameters, scaling.apply(block, float) if scaling else block]
            )
            values = [dense(plan.values[node]) for node in self._program.outputs]
            results = results or [np.empty((features.shape[0], v.shape[1])) for v in values]
            for result, value in zip(results, values):
                result[span] = value
        return results
