"""The driver engine: the rows are on the driver, and its threads are the workers."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.watchdog import Background, idle_job
from spark_mlp.engines.work import Shard, Work
from spark_mlp.errors import TrainingError
from spark_mlp.network.blocks import Sums, add_sums

_UNSEEN_SECONDS = 2


class DriverEngine:
    def __init__(self, work: Work, shards: Iterable[Shard], threads: int) -> None:
        self._workers: list[tuple[Work, list[Shard]]] = [
            (replace(work), []) for _ in range(threads)
        ]
        for shard in shards:
            cuts = np.linspace(0, shard.block.rows, threads + 1).astype(int).tolist()
            for (_, own), start, stop in zip(self._workers, cuts, cuts[1:]):
                block, checksum = (
                    shard.block.take(slice(start, stop)),
                    0 if start else shard.checksum,
                )
                if block.rows:
                    own.append(Shard(shard.start + start, checksum, block, shard.validation))
        self._pool = ThreadPoolExecutor(threads, "spark-mlp-driver")

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        (work, own), *others = self._workers
        futures = [self._pool.submit(w.sums, shards, weights, step) for w, shards in others]
        first = work.sums(own, weights, step)
        return add_sums([first, *(future.result() for future in futures)]) if futures else first

    def close(self) -> None:
        for _, shards in self._workers:
            shards.clear()  # a thread still in its round stops at the end of its shard
        self._pool.shutdown()


class CancellableDriverEngine(DriverEngine):
    """Cancelling reaches only Spark jobs, so a fit that takes a while keeps one running."""

    def __init__(self, cluster: Cluster, work: Work, shards: Iterable[Shard], threads: int) -> None:
        super().__init__(work, shards, threads)
        self._cluster, self._due = cluster, time.monotonic() + _UNSEEN_SECONDS
        self._job: Background | None = None
        self._undo = ExitStack()

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        if self._job is None and time.monotonic() > self._due:
            self._job = self._undo.enter_context(idle_job(self._cluster))
        if self._job and type(self._job.failure) is TrainingError:
            raise self._job.failure
        return super().sums(weights, step)

    def close(self) -> None:
        super().close()
        self._undo.close()


_limiters: list[Any] = []
_lock = threading.Lock()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It brings a second BLAS, which L-BFGS uses.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin, which takes cores from tasks and from our own threads.

    The limit is the whole process's, so concurrent fits undo it last in, first out.
    """
    with _lock:
        _limiters.append(_libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limiters.pop().restore_original_limits()
