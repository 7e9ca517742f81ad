"""These tests start real executors, so they run in a pytest process of their own."""

import os
import time
from contextlib import contextmanager

import pyspark
import pytest
from pyspark.sql import SparkSession

from tests.samples import bare_python


@pytest.fixture(scope="session")
def start_cluster(tmp_path_factory):
    python = bare_python(tmp_path_factory.mktemp("bin"))
    os.environ.pop("PYTHONPATH", None)
    os.environ.update(
        SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13", PYSPARK_PYTHON=python
    )

    @contextmanager
    def start(master="local-cluster[2,1,2048]", **settings):
        assert SparkSession.getActiveSession() is None, "Run tests/cluster by itself."
        quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        small = {"spark.sql.shuffle.partitions": "2", "spark.mlp.tasks": "2"}
        spark = (
            SparkSession.builder.master(master).config(map=quiet | small | settings).getOrCreate()
        )
        spark.sparkContext.setLogLevel("OFF")
        yield spark
        spark.stop()
        for key in settings:  # the JVM keeps them as system properties
            pyspark.SparkContext._jvm.System.clearProperty(key)

    return start


@pytest.fixture(scope="module")
def cluster(start_cluster):
    with start_cluster() as spark:
        yield spark


@pytest.fixture
def spark(cluster):
    """The module's cluster, once Spark has replaced any executor that an earlier test killed."""
    for _ in range(300):
        if len(cluster.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3:
            break
        time.sleep(0.2)
    return cluster
