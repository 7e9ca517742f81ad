"""Keeping a fit's rounds going: it starts an engine, and restarts it or reloads after a fault."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from spark_mlp.engines import choice, costs
from spark_mlp.engines.driver import CancellableDriverEngine, DriverEngine
from spark_mlp.engines.loading import Census
from spark_mlp.engines.store import CachedStore, Store
from spark_mlp.engines.tree import ConnectTreeEngine, TreeEngine
from spark_mlp.engines.watchdog import Deadline, Interrupted, watched, with_retries
from spark_mlp.engines.work import Engine, Shard, Work
from spark_mlp.errors import TrainingError
from spark_mlp.network.blocks import Sums
from spark_mlp.network.folding import first_layers
from spark_mlp.solvers.monitor import log

_PROMPT_SECONDS = 10  # how long `auto` waits for a barrier stage's slots


def demand_of(work: Work, census: Census, rounds: int) -> costs.Demand:
    topology = work.topology
    first = sum(w.shape[0] * w.shape[1] for _, w, _ in first_layers(topology))
    units = sum(node.shape[0] for node in topology.parameters if len(node.shape) == 1)
    rows = census.rows / (work.batches.steps if work.batches else 1)
    seconds = costs.arithmetic_seconds(
        rows,
        census.values / census.rows,
        topology.numFeatures,
        first,
        topology.numWeights,
        units,
    )
    itemsize = np.dtype(work.dtype).itemsize
    sizes = census.bytes, topology.numWeights * itemsize
    locked = rows * units * costs.UNIT_LOCK_SECONDS
    return costs.Demand(rounds, seconds * itemsize / 4, *sizes, locked)


def collect_shards(store: Store, work: Work) -> list[Shard]:
    with watched(store.cluster, Deadline(store.cluster, "spark.mlp.loadTimeout", 1800)):
        return list(work.shards(store.collect()))


class Supervisor:
    """An engine that recovers. `name` is the one in use; the caller closes `store`."""

    def __init__(self, store: Store, work: Work, requested: str, rounds: int) -> None:
        self._given = self.store = store
        self._work, self._auto, self.name = work, requested == "auto", requested
        self._demand = demand_of(work, store.census, rounds)
        self._engine: Engine | None = None
        self._stale, self._restarts = False, 0
        self._deadline = Deadline(store.cluster, "spark.mlp.roundTimeout", 120)
        self._deadline.allow(store.seconds)
        self._deadline.allow(self._demand.round_seconds / max(store.cluster.slots(), 1))
        if self._auto:
            self._choose()

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        narrowed = np.ascontiguousarray(weights, self._work.dtype)
        return with_retries(lambda: self._attempt(narrowed, step))

    def _attempt(self, weights: np.ndarray, step: int) -> Sums:
        if self._stale:
            self._reload()
        try:
            self._engine = self._engine or self._start()
            sums = self._engine.sums(weights, step)
        except Exception as error:
            cancelled = type(error) is TrainingError
            if self.name == "resident":  # a failed barrier stage cannot go on
                started, self._restarts = self._engine is not None, self._restarts + 1
                self._stop()
                if self._auto and not cancelled and (not started or self._restarts > 2):
                    self._choose(failed=("resident", "driver"))
                    raise Interrupted(
                        f"The resident engine failed: {str(error).splitlines()[0]}"
                    ) from None
            raise
        if sums.checksum != self.store.census.checksum:
            self._stale = True
            raise Interrupted("Lost rows came back different, so the input must be read again.")
        return sums

    def _choose(self, failed: tuple[str, ...] = ()) -> None:
        self.name, reason = choice.choose(self.store.cluster, self._demand, failed)
        log.info("Using the %s engine (%s).", self.name, reason)

    def _start(self) -> Engine:
        store, work, deadline = self.store, self._work, self._deadline

        def workers() -> int:
            return choice.workers(self.name, store.cluster, self._demand)

        if self.name == "driver":
            shards = collect_shards(store, work)
            if store.cluster.sc is None or store.cluster.dynamic:  # no executor just for sleeping
                return DriverEngine(work, shards, workers())
            return CancellableDriverEngine(store.cluster, work, shards, workers())
        if self.name == "resident":
            from spark_mlp.engines.resident import ResidentEngine  # Flight is slow to import

            patience = _PROMPT_SECONDS if self._auto else deadline.seconds
            return ResidentEngine(store, work, workers, deadline, patience)
        if store.cluster.sc is None:
            assert isinstance(store, CachedStore)
            return ConnectTreeEngine(store, work, workers(), deadline)
        return TreeEngine(store, work, workers(), deadline)

    def _reload(self) -> None:
        self.close()
        source, topology = self._given.source, self._work.topology
        stacker = replace(source.loader.stacker, width=topology.numFeatures)
        loader = replace(source.loader, stacker=stacker, classes=topology.numClasses)
        self.store, self._stale = replace(source, loader=loader).load(), False
        if batches := self._work.batches:
            rows = self.store.census.rows
            self._work = replace(
                self._work, batches=replace(batches, rows=rows, steps=min(batches.steps, rows))
            )

    def _stop(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close()

    def close(self) -> None:
        try:
            self._stop()
        finally:
            if self.store is not self._given:
                self.store.close()
