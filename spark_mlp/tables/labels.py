"""The classes of a label column, from the spellings that it holds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_mlp.engines.columns import quoted
from spark_mlp.errors import InputError
from spark_mlp.tables import cells
from spark_mlp.tables.scanning import collect
from spark_mlp.tables.vocabulary import Vocabulary, key, merged

MAX_CLASSES = 1000
_MAX_SPELLINGS = 5 * MAX_CLASSES


@dataclass
class Labels:
    """Class `i` is spelled `names[i]` and had `counts[i]` rows."""

    column: str
    sql_type: str
    names: list[str]
    counts: list[int]
    unlabelled: dict[str, int]
    """Rows without a label, by what their cell holds."""

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    def indices(self, text: pa.Array) -> np.ndarray:
        """Each cell's class, or `Vocabulary.MISSING` or `Vocabulary.UNKNOWN`."""
        return self._vocabulary.places(_present(text.cast(pa.string()), "NA" in self.names))

    @staticmethod
    def of(df: DataFrame, column: str, trusted: bool) -> Labels:
        """Unless it is `trusted` to be a category, a column of measurements is refused."""
        kind = df.schema[column].dataType
        if not isinstance(kind, T.AtomicType) or isinstance(kind, T.BinaryType):
            raise InputError(
                f"The label {column!r} is {kind.simpleString()}, but must be text, true or false, "
                "or whole numbers."
            )
        counted = df.groupBy(quoted(column).cast("string").alias("label")).count()
        found = collect(counted.limit(_MAX_SPELLINGS + 1))
        raw = pa.array([row[0] for row in found], pa.string())
        codes = [text for text in cells.present(raw).to_pylist() if text]
        among_codes = all(re.fullmatch("[A-Z]{2,4}", code) for code in codes)
        spellings = _present(raw, among_codes and not _answers(codes)).to_pylist()
        labelled = [(text, row[1]) for text, row in zip(spellings, found) if text is not None]
        counts = merged((text for text, _ in labelled), (count for _, count in labelled))
        unlabelled: dict[str, int] = {}
        for text, (spelling, count) in zip(spellings, found):
            if text is None:
                unlabelled[spelling or ""] = unlabelled.get(spelling or "", 0) + count
        names = _ordered(column, counts, trusted, bool(found))
        sizes = [int(counts[name]) for name in names]
        names = [key(name) for name in names] if isinstance(kind, T.NumericType) else names
        return Labels(column, kind.simpleString(), names, sizes, dict(sorted(unlabelled.items())))


def _answers(codes: list[str]) -> bool:
    return not np.isnan(cells.booleans(pa.array(codes, pa.string()))).any()


def _present(text: pa.Array, keeps_na: bool) -> pa.Array:
    """Among codes such as `EU` and `AS`, `NA` is one of them."""
    cleaned = cells.present(text)
    if keeps_na:
        is_na = pc.equal(pc.utf8_trim_whitespace(text), "NA")
        return pc.if_else(is_na, "NA", cleaned)
    return cleaned


def _ordered(column: str, counts: dict[str, float], trusted: bool, has_rows: bool) -> list[str]:
    names, sizes = list(counts), np.array(list(counts.values()))
    if len(names) < 2:
        if not has_rows:
            raise InputError("The table has no rows to train on.")
        found = f"is always {names[0]!r}" if names else "is empty in every row"
        raise InputError(f"The label {column!r} {found}, but training needs two classes or more.")
    values = cells.numbers(pa.array(names))
    numeric = np.isnan(values).mean() < 0.1
    examples = ", ".join(repr(name[:30]) for name in names[:3])
    fractional, rare = (values % 1 > 0).any(), (sizes < 3).mean()
    if numeric and not trusted:
        many = len(names) > (10 if fractional else 20)
        if (many and (fractional or rare > 0.05 or sizes.max() > 20 * sizes.min())) or (
            fractional and rare > 0.5
        ):
            raise InputError(
                f"The label {column!r} looks continuous ({examples}, …), but a classifier needs "
                'classes. Bin it or, if they are classes, set it to "category" under [columns].'
            )
    if len(names) > MAX_CLASSES or (len(names) > 20 and rare > 0.8 and not trusted):
        raise InputError(
            f"The label {column!r} has {'over ' * (len(names) > MAX_CLASSES)}"
            f"{min(len(names), MAX_CLASSES):,} different values ({examples}, …), but needs at most "
            f"{MAX_CLASSES:,} classes with several rows each. Is it the right column?"
        )
    by_value = dict(zip(names, np.nan_to_num(values, nan=np.inf)))
    return sorted(names, key=lambda name: (by_value[name], key(name)))
