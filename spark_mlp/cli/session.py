"""The Spark session that a job runs on."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from spark_mlp.engines.cluster import machine_memory
from spark_mlp.errors import InputError


def _defaults() -> dict[str, str]:
    lines = resources.files("spark_mlp.cli").joinpath("spark.properties").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if line and not line.startswith("#"))


@contextmanager
def session(name: str, verbose: bool) -> Iterator[SparkSession]:
    """The active session, left as it is; or a new one, local unless spark-submit says otherwise."""
    if active := SparkSession.getActiveSession():
        yield active
        return
    settings = _defaults() | {"spark.app.name": name}
    if verbose:
        del settings["spark.log.level"]
    elif PySparkLogger := getattr(sys.modules.get("pyspark.logger"), "PySparkLogger", None):
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(logger).disabled = True  # they print errors again, as JSON
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started the JVM
        SparkContext._ensure_initialized()
        given = SparkConf()
        settings = {key: value for key, value in settings.items() if not given.contains(key)}
    else:
        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise InputError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings["spark.driver.memory"] = f"{min(max(machine_memory() // 2**22, 1024), 8192)}m"
        settings["spark.ui.enabled"] = "false"
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()
