"""The task that reads the input: it checks each row, takes the census and narrows the features.

A *parcel* is the rows of part of one Arrow batch. The input's standardisation is unknown until
all of it has been read, so a dense parcel is scaled by its own statistics before it is narrowed.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from scipy import sparse

from spark_mlp.engines.shelf import Shelf
from spark_mlp.errors import InputError
from spark_mlp.network.blocks import SPARSE_BELOW, Block, densify_if_faster
from spark_mlp.network.limits import MAX_CLASSES, MAX_MAGNITUDE
from spark_mlp.network.scaling import Moments, Scaling
from spark_mlp.network.stacker import DataStacker, to_floats

_PARCEL_VALUES = 2**20
_PARCEL_ROWS = 256

# One row for each parcel. `start` counts the partition's training rows before it, and `rows` its
# own. The partition's last row has a `start` of -1 and holds its census.
SCHEMA = "key long, start long, rows long, checksum long, data binary"


def message(key: int, value: Any, start: int = -1, rows: int = 0) -> pa.RecordBatch:
    data = pickle.dumps(value, 5)
    row = {"key": key, "start": start, "rows": rows, "checksum": zlib.crc32(data), "data": data}
    return pa.RecordBatch.from_pylist([row])


class Parcel(NamedTuple):
    block: Block
    scaling: Scaling | None
    """What has been applied to the features."""
    validation: bool


@dataclass
class Census:
    """What some partitions hold. All but `validation_rows` and `classes` count training rows."""

    partition_rows: dict[int, int] = field(default_factory=dict)
    validation_rows: int = 0
    classes: int = 0
    class_weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    moments: Moments | None = None
    values: int = 0
    bytes: int = 0
    checksum: int = 0
    """Of the parcels as stored: it changes with the order of the rows."""
    fingerprint: int = 0
    """Of the rows, in any order."""
    error: str | None = None

    @property
    def rows(self) -> int:
        return sum(self.partition_rows.values())

    def class_factors(self, class_weights: np.ndarray) -> np.ndarray:
        """`class_weights`, scaled so that the mean training row weighs 1, as float32 needs."""
        return (
            class_weights
            * self.rows
            / (self.class_weights @ class_weights[: len(self.class_weights)])
        )

    def add(self, other: Census) -> Census:
        """Merge `other` into this census, and return it."""
        for key, rows in other.partition_rows.items():
            self.partition_rows[key] = self.partition_rows.get(key, 0) + rows
        for name in ("validation_rows", "values", "bytes", "checksum", "fingerprint"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.classes = max(self.classes, other.classes)
        shorter, longer = sorted([self.class_weights, other.class_weights], key=len)
        self.class_weights = longer.copy()
        self.class_weights[: len(shorter)] += shorter
        self.error = self.error or other.error
        if not (self.moments and other.moments):
            self.moments = self.moments or other.moments
        elif (ours := len(self.moments.mean)) == (theirs := len(other.moments.mean)):
            self.moments = self.moments.merge(other.moments)
        else:
            self.error = (
                f"The features have {ours} values in some rows and {theirs} in others. "
                "Every row needs the same number."
            )
        return self


@dataclass(frozen=True)
class Loader:
    """Turns batches with the columns that `Source.select` gives into rows of `SCHEMA`."""

    stacker: DataStacker
    label_column: str = "label"
    weight_column: str | None = None
    classes: int | None = None
    dtype: str = "float32"
    standardize: bool = True
    validation_fraction: float = 0.0
    seed: int = 0

    def run(
        self, batches: Iterable[pa.RecordBatch], shelf: Shelf | None
    ) -> Iterator[pa.RecordBatch]:
        """With a shelf, parcels go there and the rows hold their tickets."""
        context = TaskContext.get()
        key, census = context.partitionId() if context else 0, Census()
        parcels = self._parcels(batches, key, census)
        start = 0
        try:
            for item in shelf.put(parcels) if shelf else parcels:
                row = message(key, item, start, census.rows - start)
                census.checksum += row["checksum"][0].as_py()
                start = census.rows
                yield row
        except InputError as error:  # raised here, it would be retried and wrapped in a Java trace
            census.error = str(error)
        yield message(key, census)

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        """The checked rows, in float64."""
        return (block for block, _ in self._checked(batches))

    def _checked(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Block, pa.RecordBatch]]:
        stacker = replace(self.stacker)
        for batch in _regrouped(map(self._without_weightless, batches)):
            yield self._block(batch, stacker), batch

    def _parcels(
        self, batches: Iterable[pa.RecordBatch], key: int, census: Census
    ) -> Iterator[Parcel]:
        splitter = _Splitter(self.validation_fraction, self.seed, key)
        for block, part in self._checked(batches):
            if "hash" in part.schema.names:
                census.fingerprint += int(part["hash"].to_numpy().view(np.uint32).sum(dtype="u8"))
            if "held" in part.schema.names:
                held = part["held"].to_numpy(zero_copy_only=False)
            else:
                held = splitter.choose(block.labels)
            for validation, mask in ((False, ~held), (True, held)):
                if mask.any():
                    chosen = block if mask.all() else block.take(np.flatnonzero(mask))
                    yield self._narrow(chosen, validation, key, census)

    def _without_weightless(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.weight_column is None:
            return batch
        weights = to_floats(batch["weight"])
        usable = (weights >= 0) & (weights <= MAX_MAGNITUDE)
        _require(
            usable, weights, self.weight_column, "row weights must be finite and not negative."
        )
        return batch if weights.all() else batch.filter(pa.array(weights > 0))

    def _block(self, batch: pa.RecordBatch, stacker: DataStacker) -> Block:
        features = stacker.stack(*(batch[name] for name in batch.schema.names if name[0] == "f"))
        labels = checked_labels(batch["label"], self.label_column, self.classes)
        weights = None if self.weight_column is None else to_floats(batch["weight"])
        return Block(densify_if_faster(features), labels, weights)

    def _narrow(self, block: Block, validation: bool, key: int, census: Census) -> Parcel:
        features, scaling = block.features, None
        moments = Moments.of(features, block.row_weights)
        if isinstance(features, np.ndarray):
            if moments.zeros.mean() > (1 - SPARSE_BELOW) * moments.row_weight:
                features = sparse.csr_array(features)
            elif self.standardize and self.dtype == "float32":
                scaling = Scaling.of(moments)
                features = scaling.apply(features, self.dtype)
            else:
                features = features.astype(self.dtype, copy=False)
        value_bytes = features.dtype.itemsize + (0 if isinstance(features, np.ndarray) else 4)
        found = Census(
            classes=int(block.labels.max()) + 1,
            bytes=features.size * value_bytes + block.labels.nbytes,
        )
        if validation:
            found.validation_rows = block.rows
        else:
            found.partition_rows, found.moments, found.values = (
                {key: block.rows},
                moments,
                features.size,
            )
            found.class_weights = np.bincount(block.labels, block.row_weights).astype(float)
        census.add(found)
        return Parcel(block._replace(features=features), scaling, validation)


def _regrouped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows in parcels: small enough for the cache, long enough to repay their statistics."""
    waiting, rows, values = [], 0, 0
    for batch in batches:
        size = len(batch["f0"].values)
        count = min(-(-batch.num_rows // _PARCEL_ROWS), size // _PARCEL_VALUES + 1)
        for index in range(count):
            waiting.append(batch[len(batch) * index // count : len(batch) * (index + 1) // count])
            rows, values = rows + len(waiting[-1]), values + size // count
            if rows >= _PARCEL_ROWS // 2 or values >= 16 * _PARCEL_VALUES:
                yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
                waiting, rows, values = [], 0, 0
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def checked_labels(column: pa.Array, name: str, classes: int | None) -> np.ndarray:
    labels, limit = to_floats(column), classes or MAX_CLASSES
    usable = (labels >= 0) & (labels < limit) & (labels == np.floor(labels))
    bound = (
        f"the network has {classes} outputs"
        if classes
        else f"at most {limit:,} classes are supported"
    )
    rule = f"labels must be whole numbers from 0 to {limit - 1} ({bound}). Use StringIndexer."
    _require(usable, labels, name, rule)
    return labels.astype(np.int32)


def _require(usable: np.ndarray, values: np.ndarray, column: str, rule: str) -> None:
    if not usable.all():
        value = values[~usable][0]
        shown = "null or NaN" if np.isnan(value) else f"{value:.15g}"
        raise InputError(f"Column {column!r} holds the value {shown}, but {rule}")


class _Splitter:
    """Holds out every n-th row of each class, from a random start, but never its first row."""

    def __init__(self, fraction: float, seed: int, partition: int) -> None:
        self._fraction = fraction
        self._seen = np.zeros(MAX_CLASSES if fraction else 0, np.int64)
        self._phases = np.random.default_rng([seed, partition]).random(len(self._seen))

    def choose(self, labels: np.ndarray) -> np.ndarray:
        if not self._fraction:
            return np.zeros(len(labels), bool)
        order = np.argsort(labels, kind="stable")
        ordered, ranks = labels[order], np.empty(len(labels), np.int64)
        ranks[order] = (
            np.arange(len(labels)) - np.searchsorted(ordered, ordered) + self._seen[ordered]
        )
        np.add.at(self._seen, labels, 1)
        return (ranks > 0) & ((ranks * self._fraction + self._phases[labels]) % 1 < self._fraction)
