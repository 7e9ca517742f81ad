"""Reading the input once, and keeping its parcels for the engines."""

from __future__ import annotations

import math
import pickle
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyspark import SparkFiles, StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_mlp.engines import columns, loading
from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.costs import FAN_IN
from spark_mlp.engines.loading import Census, Loader
from spark_mlp.engines.shelf import Shelf
from spark_mlp.engines.shipping import ship_package
from spark_mlp.engines.watchdog import Deadline, watched, with_retries
from spark_mlp.engines.work import Stored
from spark_mlp.errors import InputError

if TYPE_CHECKING:
    from pyspark import RDD

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """A DataFrame, and how to read it."""

    df: DataFrame
    loader: Loader
    validation_column: str | None = None
    fingerprint: bool = False

    def select(self) -> DataFrame:
        df, loader = self.df, self.loader
        if df.isStreaming:
            raise InputError("A streaming DataFrame can be scored, but not trained on.")
        chosen = {
            f"f{i}": part for i, part in enumerate(columns.features(df, loader.stacker.column))
        }
        chosen["label"] = columns.numeric(df, loader.label_column, "labelCol")
        if loader.weight_column:
            chosen["weight"] = columns.numeric(df, loader.weight_column, "weightCol")
        if self.validation_column:
            flags = columns.numeric(df, self.validation_column, "validationIndicatorCol")
            chosen["held"] = F.coalesce(flags != 0, F.lit(False))
        if self.fingerprint:
            chosen["hash"] = F.xxhash64(*chosen.values())
        return df.select(*(column.alias(name) for name, column in chosen.items()))

    def load(self) -> Store:
        """Evaluate the input. The caller closes the store."""
        selected, cluster = self.select(), Cluster(self.df.sparkSession)
        ship_package(cluster)
        deadline = Deadline(cluster, "spark.mlp.loadTimeout", 1800)
        # A Python task is costly to start, so many small partitions are read by a few tasks.
        tasks = 0 if cluster.dynamic else cluster.slots() * (1 if cluster.local else 4)
        selected = selected.coalesce(tasks) if tasks else selected
        store = (ShelvedStore if cluster.local and cluster.allows_files else CachedStore)(
            self, cluster
        )

        def attempt() -> None:
            started = time.monotonic()
            with watched(cluster, deadline):
                store.fill(selected, tasks or FAN_IN**2)
            store.seconds = time.monotonic() - started

        try:
            with_retries(attempt)
            if store.census.error:
                raise InputError(store.census.error)
            if not store.census.rows:
                raise InputError(
                    "There are no rows to train on: the DataFrame is empty, or every row has "
                    "weight 0 or is marked for validation."
                )
        except BaseException:
            store.close()
            raise
        return store


class Store(ABC):
    """The parcels of one reading of a source, in one order: by partition, then as they came."""

    census: Census
    seconds: float

    def __init__(self, source: Source, cluster: Cluster) -> None:
        self.source, self.cluster = source, cluster

    @abstractmethod
    def fill(self, selected: DataFrame, tasks: int) -> None: ...

    @abstractmethod
    def collect(self) -> Iterable[Stored]:
        """All parcels, on the driver."""

    @abstractmethod
    def spread(self, tasks: int) -> RDD[Stored]:
        """The parcels in `tasks` partitions, each a run of nearly equal rows."""

    @abstractmethod
    def close(self) -> None: ...

    def new_shelf(self) -> Shelf | None:
        root = SparkFiles.getRootDirectory() if self.cluster.local else None
        return Shelf(root) if self.cluster.allows_files else None


class ShelvedStore(Store):
    """Local mode: tasks write the parcels to files that the driver and all tasks can map."""

    def __init__(self, source: Source, cluster: Cluster) -> None:
        super().__init__(source, cluster)
        self._shelf = Shelf(SparkFiles.getRootDirectory())

    def fill(self, selected: DataFrame, tasks: int) -> None:
        loader, shelf = self.source.loader, self._shelf
        rows = selected.mapInArrow(
            lambda batches: loader.run(batches, shelf), loading.SCHEMA
        ).collect()
        self.census = _add_censuses(pickle.loads(row.data) for row in rows if row.start < 0)
        parcels = [row for row in rows if row.start >= 0]
        starts = accumulate((row.rows for row in parcels), initial=0)
        self._stored = [
            Stored(start, row.checksum, row.data) for start, row in zip(starts, parcels)
        ]
        self._middles = [item.start + row.rows // 2 for item, row in zip(self._stored, parcels)]

    def collect(self) -> Iterable[Stored]:
        return self._stored

    def spread(self, tasks: int) -> RDD[Stored]:
        runs: list[list[Stored]] = [[] for _ in range(tasks)]
        for middle, stored in zip(self._middles, self._stored):
            runs[middle * tasks // (self.census.rows + 1)].append(stored)
        return self.cluster.sc.parallelize(runs, tasks).flatMap(iter)

    def close(self) -> None:
        self._shelf.clear()


class CachedStore(Store):
    """Everywhere else: Spark keeps the parcels, and rebuilds those that it loses."""

    _frame: DataFrame | None = None

    def fill(self, selected: DataFrame, tasks: int) -> None:
        if self._frame is None:
            loader, unique = self.source.loader, uuid.uuid4()  # or two fits would share a cache

            def task(batches: Iterable[pa.RecordBatch], _: Any = unique) -> Iterator[Any]:
                return loader.run(batches, None)

            frame = selected.mapInArrow(task, loading.SCHEMA)
            self._frame = frame.persist(StorageLevel.DISK_ONLY)
        self.census = gather(self._frame.where("start < 0"), tasks, _add_censuses)

    def _parcels(self) -> DataFrame:
        """Rows of (start, checksum, data, rows), with `start` counted over all partitions."""
        assert self._frame is not None
        keys = range(max(self.census.partition_rows) + 1)
        offsets = accumulate((self.census.partition_rows.get(key, 0) for key in keys), initial=0)
        table = F.from_json(F.lit(str(list(offsets))), "array<long>")
        start = table[F.least(F.col("key"), F.lit(len(keys))).cast("int")] + F.col("start")
        return self._frame.where("start >= 0").select(
            start.alias("start"), "checksum", "data", "rows"
        )

    def collect(self) -> Iterable[Stored]:
        rows = self._parcels().collect()[::-1]
        return (Stored(*rows.pop()[:3]) for _ in range(len(rows)))  # each is freed once used

    def spread_frame(self, tasks: int) -> DataFrame:
        middle = F.col("start") + F.floor(F.col("rows") / 2)
        task = F.least(F.floor(middle * tasks / (self.census.rows + 1)), F.lit(tasks - 1))
        frame = self._parcels().repartition(tasks, _hashing_to(task, tasks))
        return frame.sortWithinPartitions("start", "rows", "checksum").drop("rows")

    def spread(self, tasks: int) -> RDD[Stored]:
        return self.spread_frame(tasks).rdd.map(lambda row: Stored(*row))

    def close(self) -> None:
        if self._frame is not None:
            self._frame.unpersist()


def _hashing_to(partition: Column, partitions: int) -> Column:
    """A key that `repartition` sends to exactly this partition."""
    keys = F.sequence(F.lit(0), F.lit(40 * partitions))  # each partition is hit about 40 times
    return F.filter(keys, lambda key: F.pmod(F.hash(key), F.lit(partitions)) == partition)[0]


def _add_censuses(censuses: Iterable[Census]) -> Census:
    return reduce(Census.add, censuses, Census())


def gather(messages: DataFrame, count: int, add: Callable[[Iterable[T]], T]) -> T:
    """Add up about `count` rows of `loading.message` in key order; on executors first if many."""

    def add_group(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows: list[dict[str, Any]] = [row for batch in batches for row in batch.to_pylist()]
        if rows:
            yield loading.message(rows[0]["key"], add(pickle.loads(row["data"]) for row in rows))

    if count > FAN_IN:
        grouped = messages.repartition(math.isqrt(count), "key").sortWithinPartitions("key")
        messages = grouped.mapInArrow(add_group, loading.SCHEMA)
    return add(
        pickle.loads(row.data) for row in sorted(messages.collect(), key=lambda row: row.key)
    )
