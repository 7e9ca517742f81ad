"""What every engine's workers do: build shards from parcels, and sum over them.

A *shard* is a run of standardised rows in one matrix. Blocks and batches are cut from shards.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from spark_mlp.engines.loading import Parcel
from spark_mlp.engines.shelf import Ticket
from spark_mlp.network.blocks import Block, Sums, densify_if_faster, stack_blocks
from spark_mlp.network.evaluation import LossEvaluator
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.solvers.batches import Batches

# A round's `step` is a mini-batch step from 0 up, or one of these.
ALL_ROWS, VALIDATION = -1, -2

_SHARD_VALUES = 2**24


class Engine(Protocol):
    def sums(self, weights: np.ndarray, step: int) -> Sums: ...

    def close(self) -> None: ...


class Stored(NamedTuple):
    """A pickled parcel or its ticket. `start` counts the training rows before it."""

    start: int
    checksum: int
    data: bytes

    def open(self) -> Parcel:
        value = pickle.loads(self.data)
        return value.fetch() if isinstance(value, Ticket) else value


class Shard(NamedTuple):
    start: int
    checksum: int
    block: Block
    validation: bool = False


@dataclass(frozen=True)
class Work:
    """The part of a fit that travels to the workers. Each thread needs its own copy."""

    topology: FeedForwardTopology
    dtype: str
    scaling: Scaling
    class_factors: np.ndarray | None = None
    """What each class's row weights are multiplied by; None if all rows weigh 1."""
    batches: Batches | None = None

    @cached_property
    def _evaluator(self) -> LossEvaluator:
        return LossEvaluator(self.topology, self.dtype)

    def shards(self, stored: Iterable[Stored]) -> Iterator[Shard]:
        """Join and standardise parcels that come in order, holding few of them at a time."""
        runs: dict[tuple[bool, bool], list[tuple[Stored, Parcel]]] = {}
        sizes: dict[tuple[bool, bool], int] = {}
        for item in stored:
            parcel = item.open()
            features = parcel.block.features
            kind = (parcel.validation, isinstance(features, np.ndarray))
            if (other := (kind[0], not kind[1])) in runs:  # a shard is all dense or all sparse
                yield self._shard(runs.pop(other))
            sizes[kind] = features.size + (sizes[kind] if kind in runs else 0)
            runs.setdefault(kind, []).append((item._replace(data=b""), parcel))
            if sizes[kind] >= _SHARD_VALUES:
                yield self._shard(runs.pop(kind))
        yield from map(self._shard, runs.values())

    def _shard(self, run: list[tuple[Stored, Parcel]]) -> Shard:
        parcels = [parcel for _, parcel in run]
        matrices, labels, weights = zip(*(parcel.block for parcel in parcels))
        if isinstance(matrices[0], np.ndarray):
            ends = np.cumsum([len(matrix) for matrix in matrices])
            features = np.empty((ends[-1], self.topology.numFeatures), self.dtype)
            for parcel, out in zip(parcels, np.split(features, ends[:-1])):
                scaling = self.scaling.after(parcel.scaling) if parcel.scaling else self.scaling
                scaling.apply(parcel.block.features, self.dtype, out)
        else:
            features = sparse.vstack(matrices, format="csr")
            features = densify_if_faster(self.scaling.apply(features, self.dtype))
        block = Block(features, np.concatenate(labels))
        if self.class_factors is not None:
            given = 1.0 if weights[0] is None else np.concatenate(weights)
            block = block._replace(
                row_weights=(self.class_factors[block.labels] * given).astype(self.dtype)
            )
        checksum = sum(item.checksum for item, _ in run)
        return Shard(run[0][0].start, checksum, block, parcels[0].validation)

    def sums(self, shards: Iterable[Shard], weights: np.ndarray, step: int) -> Sums:
        """The sums over this step's rows of the shards, which are read once and one at a time."""
        checksum, rng = 0, None

        def chosen() -> Iterator[Shard]:
            nonlocal checksum
            for shard in shards:
                checksum += shard.checksum
                if shard.validation == (step == VALIDATION):
                    yield shard

        blocks: Iterable[Block] = (shard.block for shard in chosen())
        if step >= 0:
            assert self.batches is not None
            positions, parts, first = self.batches.positions(step), [], 0
            for shard in chosen():
                low, high = positions.searchsorted((shard.start, shard.start + shard.block.rows))
                if high > low:
                    parts.append(shard.block.take(positions[low:high] - shard.start))
                    first = int(low)
            blocks = [stack_blocks(parts)] if parts else []
            rng = np.random.Generator(np.random.SFC64([self.batches.seed, step, first]))
        sums = self._evaluator.sums(weights, blocks, step != VALIDATION, rng)
        return sums._replace(checksum=checksum)

    def narrowed(self, sums: Sums) -> Sums:
        """Sums as they are sent between machines: in the precision of the arithmetic."""
        if sums.gradient is None:
            return sums
        return sums._replace(gradient=sums.gradient.astype(self.dtype, copy=False))
