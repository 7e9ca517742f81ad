"""Carrying many columns to Python as one, and summing something over all of a table's rows."""

import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.columns import sql_name
from spark_mlp.engines.shipping import ship_package
from spark_mlp.engines.watchdog import unwrapped
from spark_mlp.errors import InputError, suggestion

T = TypeVar("T")

LONGEST_CELL = 256
"""Characters of a cell that count. Anything longer is free text, and would only fill memory."""


def _plain(name: str) -> str:
    return re.sub(r"(?<=[^\W_])[\s_.-]+(?=[^\W_])", " ", normalize("NFKC", name).strip().casefold())


def match_columns(wanted: Sequence[str], columns: Sequence[str], source: str) -> list[str]:
    """The table's own name for each wanted column, whatever its case or what joins its words."""
    exact, spare = set(columns), sorted(set(columns) - set(wanted))
    uses = Counter(map(_plain, spare))
    found = {_plain(column): column for column in spare if uses[_plain(column)] == 1}
    names = [name if name in exact else found.pop(_plain(name), None) for name in wanted]
    if absent := [name for name, match in zip(wanted, names) if match is None]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        spare = sorted(set(spare) - set(names))
        raise InputError(
            f"{source} {', '.join(map(repr, absent[:5]))}{more}, but the table has no such column. "
            + (suggestion(absent[0], spare) if spare else "Add it; its cells may be empty.")
        )
    return [name for name in names if name is not None]


def as_cells(names: Sequence[str]) -> Column:
    """The columns as one array of strings. One expression is quick to build and to plan."""
    casts = ", ".join(f"CAST({sql_name(name)} AS STRING)" for name in names)
    return F.expr(f"array({casts or 'CAST(NULL AS STRING)'})")


def split_cells(cells: pa.Array) -> Iterator[pa.Array]:
    """The columns that `as_cells` joined."""
    flat = cells.flatten().cast(pa.string())
    if len(flat) and pc.max(pc.binary_length(flat).fill_null(0)).as_py() > LONGEST_CELL:
        flat = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(flat), 0, LONGEST_CELL)
    width = len(flat) // max(len(cells), 1)
    for column in range(width):
        yield flat.take(pa.array(np.arange(column, len(flat), width)))


def summarise(
    df: DataFrame, columns: Sequence[Column], summary: Callable[[Iterator[list[pa.Array]]], T]
) -> Iterator[T]:
    """`summary(batches)` of each partition, in order. Their number does not grow with the rows."""
    cluster = Cluster(df.sparkSession)
    ship_package(cluster)

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        result = summary(batch.columns for batch in batches if batch.num_rows)
        yield pa.record_batch([pa.array([pickle.dumps(result)])], ["summary"])

    plain = df.select(*(column.alias(f"c{place}") for place, column in enumerate(columns)))
    bounded = plain.coalesce(min(max(cluster.slots(), 8), 64))
    rows = collect(bounded.mapInArrow(task, "summary binary"))
    return (pickle.loads(row.summary) for row in rows)


def collect(df: DataFrame) -> list[Row]:
    """The rows, with a bad row's error freed from Spark's exception."""
    with unwrapped():
        return df.collect()
