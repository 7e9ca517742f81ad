"""How one column becomes features. Each treatment is a record of plain values, saved as JSON."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from spark_mlp.graph.nodes import Array
from spark_mlp.network.stacker import DataStacker
from spark_mlp.tables import cells
from spark_mlp.tables.cells import Conventions
from spark_mlp.tables.vocabulary import Vocabulary, key

Encoded = tuple[Array, dict[str, int]]
"""A column's features, `(rows, width)`, and how many of its cells were surprising in what way."""

_SERIAL_1970 = 25_569  # a spreadsheet may save a date as its count of days since 1900
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass
class Treatment:
    """A column that is set aside, and the base of the other treatments."""

    kind: ClassVar[str] = "ignore"
    column: str
    note: str
    """What was found and done, in words for the user."""

    @property
    def width(self) -> int:
        return 0

    @property
    def filled(self) -> int:
        """How many of a row's features may be other than zero."""
        return self.width

    def encode(self, text: pa.Array, conventions: Conventions) -> Encoded:
        """`text` is as `cells.present` gives it."""
        raise NotImplementedError


@dataclass
class Number(Treatment):
    """The value, its position among the training values, and whether it is missing."""

    kind = "number"
    fill: float
    knots: list[float]
    """From the least value in training to the greatest."""
    ranks: list[float]
    """If given, a value's position is its rank, which has these values at the knots. Otherwise
    each gap between knots has a feature, which rises from 0 to 1 across it."""
    peaks: int
    """Features that are 1 at evenly spaced ranks, and fall to 0 at the next."""
    flags_missing: bool
    conventions: list[str] = field(default_factory=list)
    unit: str = ""

    @property
    def width(self) -> int:
        gaps = len(self.knots) - 1
        return 1 + (1 + self.peaks if self.ranks else gaps * (gaps > 1)) + self.flags_missing

    def read(self, text: pa.Array, conventions: Conventions) -> np.ndarray:
        return cells.numbers(text, conventions.decimal, self.unit)

    def cyclic(self, values: np.ndarray) -> list[np.ndarray]:
        return []

    def encode(self, text: pa.Array, conventions: Conventions) -> Encoded:
        values = self.read(text, conventions.otherwise(Conventions(*self.conventions)))
        missing = np.isnan(values)
        low, high = self.knots[0], self.knots[-1]
        span = (high - low) or 1.0
        given = np.where(missing, self.fill, values)
        bounded = np.clip(given, low - span, high + span)
        features = [(bounded - self.fill) / span, *self.cyclic(values)]
        if self.ranks:
            features[0] += 2  # the classifier fully standardises only what is seldom zero
            rank = np.interp(bounded, self.knots, self.ranks)[:, None]
            distances = np.abs(rank * (self.peaks - 1) - np.arange(self.peaks))
            features += [rank, np.maximum(1 - distances, 0) * ~missing[:, None]]
        elif len(knots := np.array(self.knots)) > 2:
            features.append(np.clip((bounded[:, None] - knots[:-1]) / np.diff(knots), 0, 1))
        surprises = {
            f"unreadable {self.kind}s": int(missing.sum()) - text.null_count,
            "values far outside the training range": int((bounded != given).sum()),
        }
        return np.column_stack(features + [missing] * self.flags_missing), surprises


@dataclass
class Boolean(Number):
    kind = "boolean"

    def read(self, text: pa.Array, conventions: Conventions) -> np.ndarray:
        return cells.booleans(text)


@dataclass
class Date(Number):
    """Days as a number, and the position within each of `cycles`."""

    kind = "date"
    cycles: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.cycles)

    def read(self, text: pa.Array, conventions: Conventions) -> np.ndarray:
        days = cells.days(text, conventions.date_order)
        if np.isnan(days).sum() > text.null_count:
            serials = cells.numbers(text, conventions.decimal)
            days = np.where((serials > 20_000) & (serials < 80_000), serials - _SERIAL_1970, days)
        return days

    def cyclic(self, values: np.ndarray) -> list[np.ndarray]:
        turns = values[:, None] / [PERIODS[cycle] for cycle in self.cycles] % 1 * (2 * np.pi)
        return [np.nan_to_num(np.sin(turns)), np.nan_to_num(np.cos(turns))]


def fingerprint(spelling: str) -> int:
    return zlib.crc32(key(spelling).encode())


@dataclass
class Category(Treatment):
    """A feature for each name, one that rare values share, and one for a missing value."""

    kind = "category"
    names: list[str]
    rare: list[int]
    """Fingerprints, so that a model does not hold one person's value."""
    flags_missing: bool
    complete: bool = True
    """Whether training saw no values but these."""

    @property
    def width(self) -> int:
        return len(self.names) + bool(self.rare) + self.flags_missing

    @property
    def filled(self) -> int:
        return 1

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    def encode(self, text: pa.Array, conventions: Conventions) -> Encoded:
        places = self._vocabulary.places(text)
        unseen = unknown = places == Vocabulary.UNKNOWN
        if self.rare and unknown.any():
            others = text.filter(pa.array(unknown)).dictionary_encode()
            seen = np.isin([fingerprint(v) for v in others.dictionary.to_pylist()], self.rare)
            unseen = ~seen[others.indices.to_numpy()]
            places[unknown] = len(self.names)
        if self.flags_missing:
            places[places == Vocabulary.MISSING] = self.width - 1
        used = places >= 0
        parts = (np.ones(used.sum()), places[used], np.concatenate([[0], np.cumsum(used)]))
        surprise = "unseen categories" if self.complete else "rare or unseen categories"
        return sparse.csr_array(parts, shape=(len(text), self.width)), {surprise: int(unseen.sum())}


@dataclass
class Vector(Treatment):
    """Ready features, passed on as they are."""

    kind = "vector"
    size: int
    nonzeros: int

    @property
    def width(self) -> int:
        return self.size

    @property
    def filled(self) -> int:
        return self.nonzeros

    def stack(self, parts: list[pa.Array], open_ended: bool) -> Encoded:
        """A LIBSVM file is `open_ended`: its width is only the last index that it mentions."""
        stacker = DataStacker(self.column, None if open_ended else self.size, "training had")
        matrix = stacker.stack(*parts)
        if matrix.shape[1] == self.size:
            return matrix, {}
        matrix = sparse.csr_array(matrix, copy=True)
        entries = matrix.nnz
        matrix.resize((matrix.shape[0], self.size))
        return matrix, {"features beyond those of training": entries - matrix.nnz}


KINDS = {kind.kind: kind for kind in (Number, Boolean, Date, Category, Vector, Treatment)}
