"""Everything that differs between PySpark versions, or that reaches past its public API."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import Column, SparkSession


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


# Queries are planned long after `transform` returns, so these stay set. They change no result.
_ARROW_SETTINGS = {
    # With this on, Spark 4.3 fails when a UDF reads vectors straight from a Parquet or ORC scan.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
    # From 4.0. Wide rows reach Python in half the time when a batch fits in the cache.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(3 * 2**20),
}


def set_up_arrow(spark: SparkSession) -> None:
    """Give the session those of our Arrow settings that its user has not set."""
    for key, value in _ARROW_SETTINGS.items():
        if spark.conf.get(key, None) is None:
            spark.conf.set(key, value)


def arrow_udf(function: Callable[..., pa.Array], returns: DataType) -> Callable[..., Column]:
    """A scalar UDF from Arrow arrays to an Arrow array. A vector is returned as its struct."""
    if hasattr(F, "arrow_udf"):  # from 4.1
        return F.arrow_udf(lambda *columns: function(*columns), returns)  # type: ignore[call-overload]
    from spark_mlp.engines.pandas_bridge import pandas_udf

    return pandas_udf(function, returns)


def _scala(sc: SparkContext) -> Any:
    return sc._jsc.sc()


def concurrent_tasks(sc: SparkContext) -> int:
    """How many tasks the present executors run at once. No public call says."""
    scala = _scala(sc)
    return scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile())


def executor_bytes(sc: SparkContext) -> int:
    """The heap of one executor."""
    return _scala(sc).executorMemory() * 2**20


def jobs_with_tag(sc: SparkContext, tag: str) -> list[int]:
    return list(_scala(sc).statusTracker().getJobIdsForTag(tag))


def java_system(sc: Any) -> Any:
    return sc._jvm.System


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Hadoop's FileSystem and Path objects for `path`. Classic sessions only.

    Local files get no checksum file beside them.
    """
    session: Any = spark
    location = getattr(session._jvm, "org.apache.hadoop.fs.Path")(path)
    system = location.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
    return system.getRawFileSystem() if system.getUri().getScheme() == "file" else system, location


def delete_over_connect(path: str) -> None:
    """Remove a file or folder on the server's file system. Only ML's writer can."""
    from pyspark.ml.connect.readwrite import RemoteMLWriter

    RemoteMLWriter.handleOverwrite(path, True)
