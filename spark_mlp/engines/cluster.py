"""What a Spark session offers and allows."""

import os
from functools import cached_property
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_mlp.engines import versions
from spark_mlp.errors import InputError


class Cluster:
    """Facts about a session. Over Connect, `sc` is None."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark
        self.sc: Any = None if versions.is_connect(spark) else spark.sparkContext

    def setting(self, key: str, default: str = "") -> str:
        return self.spark.conf.get(key, None) or default

    def number(self, key: str, default: float) -> float:
        text = self.setting(key, str(default))
        try:
            return float(text)
        except ValueError:
            raise InputError(f"{key} is {text!r}, but must be a plain number.") from None

    def _enabled(self, *keys: str) -> bool:
        return any(self.setting(key).strip().lower() == "true" for key in keys)

    @cached_property
    def local(self) -> bool:
        """Whether tasks run on this machine, inside the driver's JVM."""
        return self.sc is not None and self.sc.master.partition("[")[0] == "local"

    @cached_property
    def dynamic(self) -> bool:
        return not self.local and self._enabled("spark.dynamicAllocation.enabled")

    @cached_property
    def encrypts_traffic(self) -> bool:
        return self._enabled(
            "spark.network.crypto.enabled",
            "spark.authenticate.enableSaslEncryption",
            "spark.ssl.rpc.enabled",
        )

    @cached_property
    def allows_files(self) -> bool:
        """Whether rows may rest in plain files of ours on the executors."""
        return self.sc is not None and not self._enabled("spark.io.encryption.enabled")

    @cached_property
    def _connect_parallelism(self) -> int:
        places = self.spark.range(2**16).select(F.spark_partition_id().alias("place"))
        last = places.agg(F.max("place")).collect()[0][0]
        return max(1, int((last + 1) / self.task_cpus))

    @cached_property
    def task_cpus(self) -> float:
        return self.number("spark.task.cpus", 1)

    def slots(self) -> int:
        """How many tasks can run at once now. It is 0 until an executor has started."""
        return versions.concurrent_tasks(self.sc) if self.sc else self._connect_parallelism

    def driver_cores(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, max(1, int(self.slots() * self.task_cpus)) if self.local else 8)

    def memory(self) -> float:
        """The bytes of rows that all executors together can hold."""
        if self.local:
            return machine_memory() / 2
        cores = self.number("spark.executor.cores", self.task_cpus)
        return versions.executor_bytes(self.sc) * self.slots() * self.task_cpus / cores / 2


def machine_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
