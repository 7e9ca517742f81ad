"""One pass that sketches every column, and the treatments that follow from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_mlp.engines import columns
from spark_mlp.errors import InputError
from spark_mlp.tables.choosing import Profile, infer, treat
from spark_mlp.tables.encoding import conventions_in, holds_cells
from spark_mlp.tables.scanning import as_cells, collect, split_cells, summarise
from spark_mlp.tables.sketch import Sketch, Sketcher
from spark_mlp.tables.treatments import Treatment, Vector

MAX_COLUMNS = 10_000
_SKETCHED_VALUES = 1_000_000  # in all columns together


def _holds_vectors(kind: T.DataType) -> bool:
    numbers = isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType)
    return numbers or columns.is_vector(kind)


def _sketch_partition(
    width: int, capacity: int, batches: Iterator[list[pa.Array]]
) -> list[list[Sketch]]:
    """For each column, a sketch of the rows that are kept and one of those held out."""
    sketchers = [(Sketcher(capacity), Sketcher(capacity)) for _ in range(width)]
    for cells, held_out in batches:
        for side in (False, True):
            chosen = held_out.to_numpy(zero_copy_only=False) == side
            rows = cells if chosen.all() else cells.filter(pa.array(chosen))
            for pair, text in zip(sketchers, split_cells(rows)):
                pair[side].add(Sketch.of(text))
    return [[sketcher.result() for sketcher in pair] for pair in sketchers]


@dataclass
class Survey:
    """Decides the treatments of `df`'s columns. `kinds` holds those that the user chose."""

    df: DataFrame
    names: Sequence[str]
    kinds: Mapping[str, str]
    max_categories: int
    bins: int | None

    def treatments(self, held_out: Column | None) -> list[list[Treatment]]:
        """Those fitted to all rows and, given `held_out`, those fitted to the other rows."""
        if len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"The table has {len(self.names):,} columns, but may have {MAX_COLUMNS:,}. "
                "Put the features in one vector or array column."
            )
        fields = {field.name: field for field in self.df.schema.fields}
        ready = "features" in self.names and _holds_vectors(fields["features"].dataType)
        ready = ready and self.kinds.get("features") != "ignore"
        settled = {name: self._by_type(fields[name], ready) for name in self.names}
        scalars = [name for name in self.names if settled[name] is None]
        fits: list[dict[str, Treatment]] = [{} for _ in range(1 + (held_out is not None))]
        for name, sketches in zip(scalars, self._sketches(scalars, held_out)):
            whole = Profile(name, sketches[0], conventions_in(fields[name]))
            kind, reason = (self.kinds[name], "") if name in self.kinds else infer(whole)
            profiles = [whole, Profile(name, sketches[1], whole.conventions)]
            for fit, profile in zip(fits, profiles):
                if kind == "ignore":
                    fit[name] = Treatment(name, reason)
                else:
                    bins = self.bins or _bins(whole, len(scalars))
                    fit[name] = treat(profile, kind, self.max_categories, bins)
        chosen = [[settled[name] or fit[name] for name in self.names] for fit in fits]
        return [sorted(each, key=lambda t: isinstance(t, Vector)) for each in chosen]

    def _by_type(self, field: T.StructField, ready: bool) -> Treatment | None:
        """The treatment, where the column's cells need not be looked at."""
        name, kind = field.name, self.kinds.get(field.name)
        if kind == "ignore":
            return Treatment(name, "dropped on request")
        if ready and name != "features" and kind is None:
            return Treatment(name, "the table has ready features")
        if _holds_vectors(field.dataType) and kind in (None, "vector"):
            return self._vector(name)
        if holds_cells(field.dataType) and kind != "vector":
            return None
        if kind:
            raise InputError(
                f"Column {name!r} is {field.dataType.simpleString()}, so it cannot be a {kind}."
            )
        return Treatment(name, f"of type {field.dataType.typeName()}")

    def _vector(self, name: str) -> Vector:
        parts = columns.features(self.df, name)
        size = F.size(parts[0]) if len(parts) == 1 else F.greatest(F.size(parts[0]), parts[1])
        head = self.df.where(parts[0].isNotNull()).select(size, F.size(parts[0]))
        if not (rows := collect(head.limit(100))) or rows[0][0] < 1:
            raise InputError(f"Column {name!r} is empty, but needs a vector in each row.")
        filled = int(np.mean([row[1] for row in rows]))
        return Vector(name, f"{rows[0][0]:,} ready features", rows[0][0], filled)

    def _sketches(self, names: list[str], held_out: Column | None) -> Iterator[list[Sketch]]:
        """For each column, a sketch of all rows and one of those not held out."""
        if not names:
            return
        capacity = max(min(_SKETCHED_VALUES // len(names), 20_000), 500)
        capacity = max(capacity, 2 * self.max_categories) if len(names) <= 500 else capacity
        inputs = [as_cells(names), F.lit(False) if held_out is None else held_out]
        totals = [(Sketcher(capacity), Sketcher(capacity)) for _ in names]
        for found in summarise(self.df, inputs, partial(_sketch_partition, len(names), capacity)):
            for (whole, kept), (kept_part, held_part) in zip(totals, found):
                whole.add(kept_part)
                whole.add(held_part)
                kept.add(kept_part)
        for pair in totals:
            yield [sketcher.result() for sketcher in pair]


def _bins(profile: Profile, columns: int) -> int | None:
    """Few rows do better with a rank than with bins, and many columns leave room for neither."""
    if profile.rows.sum() + profile.missing < 2000:
        return None if columns <= 50 else 1
    return min(8, max(512 // columns, 1))
