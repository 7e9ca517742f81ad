"""The tree engine: each round is a Spark job that broadcasts the weights and adds up the sums."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, TaskContext

from spark_mlp.engines import costs, loading
from spark_mlp.engines.shelf import Ticket
from spark_mlp.engines.shipping import ByValue
from spark_mlp.engines.store import CachedStore, Store, gather
from spark_mlp.engines.watchdog import Deadline, watched
from spark_mlp.engines.work import Shard, Stored, Work
from spark_mlp.network.blocks import Sums, add_sums

if TYPE_CHECKING:
    from pyspark import RDD

_REBUILDS = 2  # after this many, shards go into Spark's cache, which any executor can read


class Ordered:
    """Tasks' sums that wait to be added, so that the order of arrival cannot change the total.

    They are added, in task order, when they leave their process.
    """

    def __init__(self, parts: Iterable[tuple[int, Sums]] = ()) -> None:
        self.parts = list(parts)

    def merge(self, other: Ordered) -> Ordered:
        return Ordered(self.parts + other.parts)

    def total(self) -> Sums:
        return add_sums(sums for _, sums in sorted(self.parts, key=lambda part: part[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self.parts) < 2:
            return Ordered, (self.parts,)
        return Ordered, ([(min(task for task, _ in self.parts), self.total())],)


def _fetched(items: Iterable[Shard | Ticket]) -> Iterator[Shard]:
    for item in items:
        with suppress(FileNotFoundError):  # on another executor; the checksum will show the gap
            yield item.fetch() if isinstance(item, Ticket) else item


class TreeEngine:
    """Spark would send cached shards to Python again in each round, which takes longer than the
    arithmetic. So it caches only their tickets, and that draws each task to its files."""

    def __init__(self, store: Store, work: Work, tasks: int, deadline: Deadline) -> None:
        self._store, self._tasks, self._deadline = store, tasks, deadline
        self._sc, self._shelf = store.cluster.sc, store.new_shelf()
        self._work = self._sc.broadcast(ByValue(work))
        self._depth = costs.tree_depth(
            tasks, work.topology.numWeights * np.dtype(work.dtype).itemsize
        )
        self._builds, self._placed = 0, False
        self._shards = self._build()

    def _build(self) -> RDD[Any]:
        work, shelf = self._work, self._shelf if self._builds <= _REBUILDS else None
        self._builds += 1
        shards = self._store.spread(self._tasks).mapPartitions(
            lambda items: work.value.shards(items)
        )
        kept = shards.mapPartitions(shelf.put) if shelf else shards
        return kept.persist(StorageLevel.MEMORY_AND_DISK)

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        work, shared = self._work, self._sc.broadcast(weights)

        def task(index: int, items: Iterable[Shard | Ticket]) -> list[Ordered]:
            sums = work.value.sums(_fetched(items), shared.value, step)
            return [Ordered([(index, work.value.narrowed(sums))])]

        def run() -> Sums:
            with watched(self._store.cluster, self._deadline):
                parts = self._shards.mapPartitionsWithIndex(task)
                return parts.treeAggregate(
                    Ordered(), Ordered.merge, Ordered.merge, self._depth
                ).total()

        try:
            sums = run()
            if sums.checksum != self._store.census.checksum and self._shelf and self._placed:
                self._shards.unpersist()
                self._shards = self._build()
                sums = run()
            self._placed = True
            return sums
        finally:
            shared.destroy()

    def close(self) -> None:
        cluster, shelf = self._store.cluster, self._shelf
        if shelf and cluster.local:
            shelf.clear()
        elif shelf and (slots := cluster.slots()):
            # One task a slot reaches every free executor. Spark removes what this misses.
            with (
                suppress(Exception),
                watched(cluster, Deadline(cluster, "spark.mlp.roundTimeout", 20)),
            ):
                self._sc.parallelize([], slots).foreachPartition(lambda _: shelf.clear())
        self._shards.unpersist()
        self._work.destroy()


class ConnectTreeEngine:
    """The same rounds through `mapInArrow`, as Connect has no RDD and no broadcast."""

    def __init__(self, store: CachedStore, work: Work, tasks: int, deadline: Deadline) -> None:
        self._store, self._work, self._tasks, self._deadline = store, work, tasks, deadline
        self._parcels = store.spread_frame(tasks).persist(StorageLevel.MEMORY_AND_DISK)

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        work = self._work

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            rows = (
                batch.slice(i, 1).to_pylist()[0] for batch in batches for i in range(len(batch))
            )
            sums = work.sums(work.shards(Stored(**row) for row in rows), weights, step)
            context = TaskContext.get()
            yield loading.message(context.partitionId() if context else 0, work.narrowed(sums))

        with watched(self._store.cluster, self._deadline):
            return gather(self._parcels.mapInArrow(task, loading.SCHEMA), self._tasks, add_sums)

    def close(self) -> None:
        self._parcels.unpersist()
