"""Column statistics that merge, and the standardisation that follows from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from spark_mlp.graph.nodes import Array

_CHUNK = 2**16  # values of a dense matrix handled at a time, so that passes stay in the cache


def _chunks(matrix: np.ndarray) -> list[slice]:
    rows = max(1, _CHUNK // matrix.shape[1])
    return [slice(start, start + rows) for start in range(0, len(matrix), rows)]


class Moments(NamedTuple):
    """For each column: the mean, the summed squared deviation and the row weight of its zeros."""

    row_weight: float
    mean: np.ndarray
    squares: np.ndarray
    zeros: np.ndarray

    @staticmethod
    def of(features: Array, row_weights: np.ndarray | None = None) -> Moments:
        """Two passes; the second also removes the rounding error of the first one's mean."""
        rows, width = features.shape
        weights = np.ones(rows) if row_weights is None else row_weights
        total = float(weights.sum())
        mean = weights @ features / total
        if isinstance(features, np.ndarray):
            drift, squares, zeros = np.zeros((3, width))
            for chunk in _chunks(features):
                work = features[chunk] - mean
                drift += weights[chunk] @ work
                squares += weights[chunk] @ np.square(work, out=work)
                work[...] = features[chunk] == 0
                zeros += weights[chunk] @ work
        else:
            columns, each = features.indices, np.repeat(weights, np.diff(features.indptr))
            # Exactly zero for a full column: rounding here would swamp a small deviation.
            absent = total - np.bincount(columns, each, width)
            absent[np.bincount(columns, minlength=width) == rows] = 0
            deviations = features.data - mean[columns]
            drift = np.bincount(columns, each * deviations, width) - absent * mean
            squares = np.bincount(columns, each * deviations**2, width) + absent * mean**2
            zeros = absent + np.bincount(columns, each * (features.data == 0), width)
        drift /= total
        return Moments(total, mean + drift, np.maximum(squares - total * drift**2, 0), zeros)

    def merge(self, other: Moments) -> Moments:
        total = self.row_weight + other.row_weight
        gap, share = other.mean - self.mean, other.row_weight / total
        squares = self.squares + other.squares + gap**2 * (self.row_weight * share)
        return Moments(total, self.mean + gap * share, squares, self.zeros + other.zeros)

    @property
    def constant(self) -> np.ndarray:
        """Which columns vary by less than float64 can express."""
        return np.sqrt(self.squares / self.row_weight) <= np.abs(self.mean) * 2.0**-56


@dataclass(frozen=True)
class Scaling:
    """`(x - shift) / scale`, for each column."""

    shift: np.ndarray
    scale: np.ndarray

    @staticmethod
    def identity(width: int) -> Scaling:
        return Scaling(np.zeros(width), np.ones(width))

    @staticmethod
    def of(moments: Moments) -> Scaling:
        """Mean 0 and deviation 1, except that mostly-zero columns keep their zeros.

        Those are scaled so that their other values have a root mean square of 1. Dividing by the
        deviation would turn a rare 1 into a huge input.
        """
        total, mean, squares, zeros = moments
        mostly_zero = zeros > total * (0.5 + 1e-9)  # an exact half must not depend on rounding
        spread = np.where(
            mostly_zero,
            (squares + total * mean**2) / np.maximum(total - zeros, total * 1e-12),
            squares / total,
        )
        return Scaling(
            np.where(mostly_zero, 0, mean), np.where(moments.constant, 1, np.sqrt(spread))
        )

    def after(self, earlier: Scaling) -> Scaling:
        """What turns values that `earlier` has scaled into values that this has."""
        return Scaling((self.shift - earlier.shift) / earlier.scale, self.scale / earlier.scale)

    @cached_property
    def shifted(self) -> np.ndarray:
        """The columns whose zeros do not stay zero."""
        return np.flatnonzero(self.shift)

    def apply(self, features: Array, dtype: DTypeLike, out: np.ndarray | None = None) -> Array:
        """Scale in the precision of `features`, then narrow. Dense rows may go into `out`."""
        if not isinstance(features, np.ndarray):
            return self._apply_sparse(features, dtype)
        out = np.empty(features.shape, dtype) if out is None else out
        shift, factor = self.shift.astype(features.dtype), (1 / self.scale).astype(features.dtype)
        for chunk in _chunks(features):
            work = features[chunk] - shift
            work *= factor
            out[chunk] = work
        return out

    def _apply_sparse(self, features: Array, dtype: DTypeLike) -> Array:
        rows, count = features.shape[0], len(self.shifted)
        if count:
            starts = np.arange(rows + 1) * count
            shifts = (np.tile(self.shift[self.shifted], rows), np.tile(self.shifted, rows), starts)
            features = features - sparse.csr_array(shifts, shape=features.shape)
        values = (features.data / self.scale[features.indices]).astype(dtype, copy=False)
        places = (features.indices.astype(np.int32), features.indptr.astype(np.int32))
        return sparse.csr_array((values, *places), shape=features.shape)
