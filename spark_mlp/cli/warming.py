"""Starting a Python worker early. It takes two seconds, which the driver spends on its checks."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import LongType

from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.shipping import ship_package
from spark_mlp.engines.versions import arrow_udf


def import_all(*names: str) -> None:
    """Imports make many objects and no garbage, so the collector would only slow them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        for name in names:
            import_module(name)
    finally:
        if collecting:
            gc.enable()


def _prepare(rows: Any) -> Any:
    import_all("spark_mlp.cli.scoring", "pandas")  # pyarrow imports pandas on first use
    return rows


@contextmanager
def warming_worker(spark: SparkSession) -> Iterator[None]:
    """The block's end waits for the worker: a task that found it busy would start another."""

    def run() -> None:
        with suppress(Exception):  # the job's own tasks will meet whatever is wrong
            ship_package(Cluster(spark))
            spark.range(1, numPartitions=1).select(arrow_udf(_prepare, LongType())("id")).collect()

    (thread := threading.Thread(target=run, daemon=True)).start()
    yield
    thread.join()
