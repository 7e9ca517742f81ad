"""From Arrow columns to checked float64 matrices, with no Python work for each row."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from spark_mlp.errors import InputError
from spark_mlp.graph.nodes import Array
from spark_mlp.network.limits import MAX_FEATURES, MAX_MAGNITUDE


def to_floats(column: pa.Array) -> np.ndarray:
    """The values as float64, with NaN for null; a view where Arrow allows one."""
    return column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)


def _flatten(lists: pa.ListArray) -> tuple[pa.Array, np.ndarray]:
    """All values in one array, and the offset of each row in it."""
    if pa.types.is_null(lists.type):
        lists = lists.cast(pa.list_(pa.float64()))
    offsets = lists.offsets.to_numpy()
    return lists.values[offsets[0] : offsets[-1]], offsets - offsets[0]


@dataclass
class DataStacker:
    """Stacks a features column. Without a `width`, the first row sets it.

    A column is a list of `values` for each row. If rows may be sparse it also has `sizes`, which
    is -1 for a dense row, and `indices`, which is empty for one.
    """

    column: str = "features"
    width: int | None = None
    expectation: str = "its first row has"
    """Where the width comes from, in the words of an error: "layers[0] is"."""
    advice: str = "Drop or repair such rows."

    def stack(self, *column: pa.Array) -> Array:
        """A dense or CSR matrix of all rows. Dense rows are a read-only view of the Arrow data."""
        return self.stack_valid(*column, skip=False)[0]

    def stack_valid(
        self,
        values: pa.ListArray,
        sizes: pa.Array | None = None,
        indices: pa.ListArray | None = None,
        *,
        skip: bool = True,
    ) -> tuple[Array, np.ndarray | None]:
        """A matrix of the usable rows, and a mask of them unless all are."""
        flat, offsets = _flatten(values)
        numbers, lengths = to_floats(flat), np.diff(offsets)
        declared = np.full(len(values), -1) if sizes is None else sizes.to_numpy()
        widths = np.where(declared < 0, lengths, declared)
        invalid = self._invalid_rows(values, numbers, offsets, widths, skip)
        if invalid.any():
            valid = pa.array(~invalid)
            kept = [part.filter(valid) for part in (values, sizes, indices) if part is not None]
            return self.stack(*kept), ~invalid
        shape = (len(values), self.width or 0)
        is_sparse = declared >= 0
        if not is_sparse.any():
            return numbers.reshape(shape), None
        given, index_offsets = _flatten(indices)
        places = given.to_numpy()
        if not np.array_equal(np.diff(index_offsets), lengths * is_sparse) or (
            places.size and not 0 <= places.min() <= places.max() < shape[1]
        ):
            raise InputError(
                f"Column {self.column!r} has a sparse vector whose indices do not fit its size, "
                f"{shape[1]}, or its values. {self.advice}"
            )
        if not is_sparse.all():
            mixed = np.arange(numbers.size, dtype=np.int32) - np.repeat(offsets[:-1], lengths)
            mixed[np.repeat(is_sparse, lengths)] = places
            places = mixed
        return sparse.csr_array((numbers, places, offsets), shape=shape), None

    def _invalid_rows(
        self,
        values: pa.ListArray,
        numbers: np.ndarray,
        offsets: np.ndarray,
        widths: np.ndarray,
        skip: bool,
    ) -> np.ndarray:
        name = f"Column {self.column!r}"
        invalid = values.is_null().to_numpy(zero_copy_only=False)
        if not skip and invalid.any():
            raise InputError(f"{name} has a null row, but needs a vector in each. {self.advice}")
        if self.width is None and not invalid.all():
            self.width = int(widths[~invalid][0])
            if not 0 < self.width <= MAX_FEATURES:
                raise InputError(
                    f"{name} has {self.width:,} values per row, "
                    f"but must have 1 to {MAX_FEATURES:,}."
                )
        invalid = invalid | (widths != self.width)
        if not skip and invalid.any():
            raise self.width_error(widths[invalid][0])
        with np.errstate(over="ignore", invalid="ignore"):
            all_usable = numbers @ numbers <= MAX_MAGNITUDE**2  # the fastest look at every value
        if not all_usable:
            (places,) = np.nonzero(~(np.abs(numbers) <= MAX_MAGNITUDE))
            if not skip and places.size:
                value = "NaN or null" if np.isnan(numbers[places[0]]) else f"{numbers[places[0]]:g}"
                raise InputError(
                    f"{name} holds the value {value}, but features must be finite and within "
                    f"±{MAX_MAGNITUDE:g}. {self.advice}"
                )
            invalid[np.searchsorted(offsets, places, side="right") - 1] = True
        return invalid

    def width_error(self, found: int) -> InputError:
        return InputError(
            f"Column {self.column!r} has {found} values per row, but {self.expectation} "
            f"{self.width}. Every row needs that many."
        )
