"""Deadlines for Spark jobs, and telling a lost worker from a cancelled or a faulty job."""

import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from pyspark import InheritableThread

from spark_mlp.engines import versions
from spark_mlp.engines.cluster import Cluster
from spark_mlp.errors import InputError, TrainingError
from spark_mlp.solvers.monitor import log

T = TypeVar("T")

_ATTEMPTS = 4
_CANCELLED = re.compile(r"SPARK_JOB_CANCELLED|Job \d+ cancelled|OPERATION_CANCELED")
_LOST = re.compile(
    "Python worker exited unexpectedly|ExecutorLostFailure|FetchFailed|Connection reset"
    "|Broken pipe|EOFException|pyarrow._flight.Flight"
)


class Interrupted(TrainingError):
    """Workers died or fell silent, so another attempt may succeed."""


class Deadline:
    """How long a job may run: a floor, or ten times the slowest so far."""

    def __init__(self, cluster: Cluster, setting: str, default: float) -> None:
        self.setting, self.seconds = setting, cluster.number(setting, default)

    def allow(self, duration: float) -> None:
        self.seconds = max(self.seconds, 10 * duration)

    def missed(self) -> Interrupted:
        """The error to raise. The job may only have been slow, so the next attempt gets longer."""
        text = f"Tasks did not answer within {self.seconds:.0f} s (see {self.setting})."
        self.seconds *= 4
        return Interrupted(text)


class Jobs:
    """The Spark jobs that are started inside `tagged()`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._tag = cluster, f"spark-mlp-{uuid.uuid4().hex}"

    @contextmanager
    def tagged(self) -> Iterator[None]:
        sc, spark = self._cluster.sc, self._cluster.spark
        (sc.addJobTag if sc else spark.addTag)(self._tag)
        try:
            yield
        finally:
            (sc.removeJobTag if sc else spark.removeTag)(self._tag)

    def cancel(self) -> None:
        sc = self._cluster.sc
        (sc.cancelJobsWithTag if sc else self._cluster.spark.interruptTag)(self._tag)

    def have_tasks(self) -> bool:
        """Whether any task is running, as against waiting for a slot. Connect cannot tell."""
        if not (sc := self._cluster.sc):
            return True
        tracker = sc.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, versions.jobs_with_tag(sc, self._tag)))
        stages = (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)
        return any(stage and stage.numActiveTasks for stage in stages)


class Background:
    """A Spark job in a thread that inherits the caller's job group and tags."""

    def __init__(self, cluster: Cluster, action: Callable[[], object]) -> None:
        self.jobs = Jobs(cluster)
        self.failure: Exception | None = None

        def run() -> None:
            try:
                with self.jobs.tagged():
                    action()
            except Exception as error:
                self.failure = explained(error)

        self._thread = InheritableThread(run, name="spark-mlp-job", daemon=True)
        self._thread.start()

    def end(self, grace: float = 0) -> None:
        """Cancel the job unless it ends by itself within `grace` seconds."""
        self._thread.join(grace)
        for _ in range(300):  # a job that was still being submitted misses a cancellation
            if self._thread.is_alive():
                self.jobs.cancel()
                self._thread.join(0.1)


@contextmanager
def idle_job(cluster: Cluster) -> Iterator[Background]:
    """One sleeping JVM task. It shows work on the driver in Spark's UI, and can be cancelled."""
    flag, system = f"spark-mlp-{uuid.uuid4().hex}", versions.java_system(cluster.sc)
    nap = "java_method('java.lang.Thread', 'sleep', 20L)"
    ended = f"java_method('java.lang.System', 'getProperty', '{flag}')"

    def sleep() -> None:
        cluster.sc.setLocalProperty("spark.job.interruptOnCancel", "true")
        cluster.sc.setJobDescription("spark_mlp is training on the driver")
        cluster.spark.range(0, 2**40, 1, 1).where(f"concat({nap}, {ended}) LIKE '%ended'").first()

    job = Background(cluster, sleep)
    try:
        yield job
    finally:
        system.setProperty(flag, "ended")  # a local task sees this, which spares Spark's warning
        job.end(1 if cluster.local else 0)
        system.clearProperty(flag)


def explained(error: Exception) -> Exception:
    """What a failed job's exception means for the fit."""
    text = str(error)
    if _CANCELLED.search(text):
        return TrainingError("The fit stopped because its Spark job was cancelled.")
    if found := _LOST.search(text):
        return Interrupted(f"A worker was lost ({found[0]}).")
    return input_error_in(error) or error


def input_error_in(error: BaseException) -> InputError | None:
    """The error of ours that a task raised, if that is what Spark's exception wraps."""
    found = re.search(r"spark_mlp\.errors\.InputError: (.*)", str(error))
    return InputError(found[1]) if found else None


@contextmanager
def unwrapped() -> Iterator[None]:
    """Let a task's InputError out as itself, with no Java stack trace."""
    try:
        yield
    except Exception as error:
        if found := input_error_in(error):
            raise found from None
        raise


@contextmanager
def watched(cluster: Cluster, deadline: Deadline) -> Iterator[None]:
    """Cancel the jobs started inside once their tasks have run past the deadline."""
    jobs, done, expired = Jobs(cluster), threading.Event(), threading.Event()

    def watch() -> None:
        strikes = 0
        while not done.wait(deadline.seconds / 8):
            strikes += jobs.have_tasks()
            if strikes >= 8:
                expired.set()
                jobs.cancel()

    watcher = threading.Thread(target=watch, name="spark-mlp-watchdog", daemon=True)
    watcher.start()
    started = time.monotonic()
    try:
        with jobs.tagged():
            yield
        deadline.allow(time.monotonic() - started)
    except KeyboardInterrupt:
        jobs.cancel()
        raise
    except Exception as error:
        meaning = deadline.missed() if expired.is_set() else explained(error)
        if meaning is error:
            raise
        raise meaning from None
    finally:
        done.set()
        watcher.join()


def with_retries(attempt: Callable[[], T]) -> T:
    for number in count(1):
        try:
            return attempt()
        except Interrupted as error:
            if number == _ATTEMPTS:
                raise TrainingError(f"{error} Gave up after {number} attempts.") from None
            log.warning("%s Trying again.", error)
    raise AssertionError
