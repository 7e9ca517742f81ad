"""What a scoring task does with an Arrow batch. It imports none of Spark's slow ML package."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_mlp.errors import InputError
from spark_mlp.network.stacker import DataStacker
from spark_mlp.network.trained import Scorer


class _Pass(NamedTuple):
    """A batch's forward pass. It holds `values`, so no later batch can lie at their address."""

    key: tuple[Any, ...]
    values: pa.Array
    outputs: list[np.ndarray]
    valid: np.ndarray | None


# A task runs all of a model's UDFs on one batch before the next, and they share its forward pass.
_last: list[_Pass] = []


@dataclass(frozen=True)
class BatchScorer:
    """`shared.value` is the Scorer. With `keep`, rows that cannot be scored get nulls."""

    shared: Any
    stacker: DataStacker
    keep: bool
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def output(self, role: str, *column: pa.Array) -> pa.Array:
        """The values of the output column that the param `role` names."""
        scorer: Scorer = self.shared.value
        _, _, (logits, *hidden), valid = self._forward(scorer, column)
        if role == "predictionCol":
            array = pa.array(scorer.predictions(logits))
            return array if valid is None else array.take(pa.array(valid.cumsum() - 1, mask=~valid))
        if role == "probabilityCol":
            return dense_vectors(scorer.probabilities(logits), valid)
        return dense_vectors(hidden[0] if role == "embeddingCol" else logits, valid)

    def _forward(self, scorer: Scorer, column: tuple[pa.Array, ...]) -> _Pass:
        values = column[0]
        addresses = (buffer and buffer.address for part in column for buffer in part.buffers())
        key = (self.name, len(values), values.offset, *addresses)
        if _last and _last[0].key == key:
            return _last[0]
        _last.clear()
        features, valid = self.stacker.stack_valid(*column, skip=self.keep)
        empty = np.zeros((0, scorer.network.topology.numClasses))
        outputs = scorer.forward(features) if features.shape[0] else [empty, empty]
        if not np.isfinite(outputs[0].sum()):
            if not self.keep:
                raise InputError(
                    f"Column {self.stacker.column!r} has a row for which the network's output is "
                    f"not finite. {self.stacker.advice}"
                )
            finite = np.isfinite(outputs[0]).all(1)
            valid = np.ones(len(values), bool) if valid is None else valid.copy()
            valid[valid] = finite
            outputs = [output[finite] for output in outputs]
        _last.append(_Pass(key, values, outputs, valid))
        return _last[0]


def dense_vectors(matrix: np.ndarray, valid: np.ndarray | None = None) -> pa.StructArray:
    """A C-ordered matrix as the struct that Spark stores vectors in, without a copy.

    With the mask `valid`, the matrix holds only its true rows, and the others are null.
    """
    counts = np.arange(len(matrix) + 1) if valid is None else np.append(0, valid.cumsum())
    rows, offsets = len(counts) - 1, (counts * matrix.shape[1]).astype(np.int32)
    parts = {
        "type": pa.array(np.ones(rows, np.int8)),
        "size": pa.nulls(rows, pa.int32()),
        "indices": pa.nulls(rows, pa.list_(pa.int32())),
        "values": pa.ListArray.from_arrays(offsets, matrix.ravel()),
    }
    mask = None if valid is None else pa.array(~valid)
    return pa.StructArray.from_arrays(list(parts.values()), list(parts), mask=mask)
