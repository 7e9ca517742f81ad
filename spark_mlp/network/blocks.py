"""Stacked rows, dense or CSR, and the sums that a network gives over them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from spark_mlp.graph.nodes import Array

# scipy's CSR products do a multiplication in about the time that BLAS does sixteen.
SPARSE_BELOW = 1 / 16


class Block(NamedTuple):
    """`features` is (rows, width). Without `row_weights`, every row weighs 1."""

    features: Array
    labels: np.ndarray
    row_weights: np.ndarray | None = None

    @property
    def rows(self) -> int:
        return len(self.labels)

    def take(self, rows: slice | np.ndarray) -> Block:
        """The chosen rows; for a slice of dense rows, a view."""
        features, labels, weights = self
        if isinstance(features, np.ndarray) and not isinstance(rows, slice):
            features = features.take(rows, axis=0)  # faster than indexing
        else:
            features = features[rows]
        return Block(features, labels[rows], None if weights is None else weights[rows])


class Sums(NamedTuple):
    """Weighted sums over some rows. `checksum` says which stored rows they came from."""

    loss: float = 0.0
    row_weight: float = 0.0
    gradient: np.ndarray | None = None
    checksum: int = 0

    def means(self) -> tuple[float, np.ndarray]:
        """The mean loss, and its gradient in float64."""
        assert self.gradient is not None
        return self.loss / self.row_weight, np.divide(self.gradient, self.row_weight, dtype=float)


def add_sums(parts: Iterable[Sums]) -> Sums:
    """The total, added in the order given. It changes none of the parts."""
    losses, row_weights, gradients, checksums = zip(Sums(), *parts)
    present = [gradient for gradient in gradients if gradient is not None]
    total = present[0] if present else None
    if len(present) > 1:  # adding two rounds once, so only longer sums need float64
        total = np.add(present[0], present[1], dtype=np.float64 if len(present) > 2 else None)
        for gradient in present[2:]:
            total += gradient
    return Sums(sum(losses), sum(row_weights), total, sum(checksums))


def stack_blocks(blocks: Sequence[Block]) -> Block:
    """One block of all their rows; sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    features, labels, weights = zip(*blocks)
    if all(isinstance(matrix, np.ndarray) for matrix in features):
        stacked = np.concatenate(features)
    else:
        stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in features], format="csr")
    return Block(
        stacked, np.concatenate(labels), None if weights[0] is None else np.concatenate(weights)
    )


def densify_if_faster(features: Array) -> Array:
    """CSR rows as a dense matrix if enough of their values are set; other rows as they are."""
    if isinstance(features, np.ndarray):
        return features
    rows, width = features.shape
    return features.toarray() if features.nnz >= SPARSE_BELOW * rows * width else features
