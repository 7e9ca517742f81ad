"""The resident engine: one barrier stage whose tasks keep their shards for the whole fit."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

import numpy as np

from spark_mlp.engines.exchange import Caller, Listener
from spark_mlp.engines.shelf import Shelf
from spark_mlp.engines.store import Store
from spark_mlp.engines.watchdog import Background, Deadline, Interrupted
from spark_mlp.engines.work import Stored, Work
from spark_mlp.network.blocks import Sums, add_sums

_GLANCE_SECONDS = 0.1

# A stage takes every slot. Concurrent fits take turns, so that none waits on half of them.
_turn = threading.Lock()


class NoSlots(Interrupted):
    """The barrier stage did not start."""


def _serve(
    task: int, stored: Iterable[Stored], work: Work, caller: Caller, shelf: Shelf | None
) -> list[None]:
    def prepare() -> Callable[[np.ndarray, int], Sums]:
        if shelf is None:
            shards = list(work.shards(stored))
        else:  # Mapped pages can be evicted, so they do not count against a container's limit.
            own = Shelf(shelf.root)
            try:
                shards = [ticket.fetch() for ticket in own.put(work.shards(stored))]
            finally:
                own.clear()
        return lambda weights, step: work.narrowed(work.sums(shards, weights, step))

    caller.serve(task, prepare)
    return []


class ResidentEngine:
    """Raises NoSlots if its tasks wait `patience` seconds without starting."""

    def __init__(
        self,
        store: Store,
        work: Work,
        tasks: Callable[[], int],
        deadline: Deadline,
        patience: float,
    ) -> None:
        self._deadline, self._idle = deadline, False
        with ExitStack() as undo:
            undo.enter_context(_turn)
            self._start(store, work, tasks(), undo)
            self._await_answers(patience)
            self._undo = undo.pop_all()

    def _start(self, store: Store, work: Work, tasks: int, undo: ExitStack) -> None:
        cluster = store.cluster
        host = cluster.setting("spark.driver.host")
        self._listener = Listener(
            cluster.setting("spark.driver.bindAddress", host), tasks, work.dtype
        )
        undo.callback(self._stop_listening)
        caller = Caller(
            f"{host}:{self._listener.port}",
            self._listener.secret,
            work.dtype,
            self._deadline.seconds,
        )
        shelf = None if cluster.local else store.new_shelf()
        stage = (
            store.spread(tasks)
            .barrier()
            .mapPartitionsWithIndex(lambda task, stored: _serve(task, stored, work, caller, shelf))
        )
        self._stage = Background(cluster, stage.collect)
        undo.callback(self._end_stage)

    def sums(self, weights: np.ndarray, step: int) -> Sums:
        self._listener.ask(weights, step)
        self._await_answers()
        return add_sums(sums for _, sums in sorted(self._listener.answers.items()))

    def _await_answers(self, patience: float = 0) -> None:
        self._idle = False
        started = last_busy = glanced = time.monotonic()
        while not self._listener.wait(_GLANCE_SECONDS):
            if self._stage.failure:
                raise self._stage.failure from None
            now = time.monotonic()
            if self._listener.arrived or self._stage.jobs.have_tasks():
                last_busy = now
            elif now - last_busy > patience:
                raise NoSlots(f"The resident engine's tasks got no slots within {patience:.0f} s.")
            else:
                started += now - glanced
            glanced = now
            if now - started > self._deadline.seconds:
                raise self._deadline.missed()
        self._deadline.allow(time.monotonic() - started)
        self._idle = True

    def _end_stage(self) -> None:
        self._listener.dismiss()
        self._stage.end(5 if self._idle else 0)  # tasks that return keep their warm workers

    def _stop_listening(self) -> None:
        # The port closes at once, but the call waits for any frozen peer's open request.
        stopping = threading.Thread(
            target=self._listener.shutdown, name="spark-mlp-listener", daemon=True
        )
        stopping.start()
        stopping.join(5)

    def close(self) -> None:
        self._undo.close()
