"""A bounded summary of a column's values, which merges across batches and partitions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Sketch(NamedTuple):
    """Distinct values with the rows that each stands for; exact until it outgrows its capacity.

    From then on it is a priority sample (Duffield, Lund and Thorup): common values keep their
    true counts, and a random few of the rest stand for them all, so sums stay unbiased.
    """

    values: pa.Array
    rows: np.ndarray
    sightings: np.ndarray
    """How often each value was really met."""
    exact: bool = True

    @staticmethod
    def of(text: pa.Array) -> Sketch:
        counted = text.value_counts()
        counts = counted.field("counts").to_numpy().astype(float)
        return Sketch(counted.field("values"), counts, counts)

    @staticmethod
    def merge(sketches: Sequence[Sketch], capacity: int) -> Sketch:
        values = pa.concat_arrays([pa.array([], pa.string()), *(s.values for s in sketches)])
        distinct = values.dictionary_encode(null_encoding="encode")
        places, size = distinct.indices.to_numpy(), len(distinct.dictionary)
        rows = np.bincount(places, np.concatenate([[], *(s.rows for s in sketches)]), size)
        seen = np.bincount(places, np.concatenate([[], *(s.sightings for s in sketches)]), size)
        if size <= capacity:
            return Sketch(distinct.dictionary, rows, seen, all(s.exact for s in sketches))
        priority = rows / (1 - np.random.default_rng([size, int(rows.sum())]).random(size))
        order = np.argpartition(-priority, capacity)
        kept, threshold = np.sort(order[:capacity]), priority[order[capacity]]
        values = distinct.dictionary.take(pa.array(kept))
        return Sketch(values, np.maximum(rows[kept], threshold), seen[kept], False)


class Sketcher:
    """Builds one column's sketch from batches, merging seldom enough to stay linear."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._pending = capacity, 0
        self._parts: list[Sketch] = []

    def add(self, sketch: Sketch) -> None:
        self._parts.append(sketch)
        self._pending += len(sketch.values) + 64
        if self._pending > 4 * self._capacity:
            self._parts, self._pending = [self.result()], 0

    def result(self) -> Sketch:
        return Sketch.merge(self._parts, self._capacity)
