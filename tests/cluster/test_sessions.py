"""Sessions with other settings, long ones and killed ones."""

import gc
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyspark import SparkFiles

from spark_mlp import InputError
from spark_mlp import MultilayerPerceptronClassificationModel as Model
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, frame, run_python

pytestmark = pytest.mark.slow

X, Y = clusters(200, spread=1)


def assert_engines_agree(spark, *engines):
    df, estimator = frame(spark, X, Y, [50, 70, 80]), Classifier(maxIter=4, dtype="float64")
    expected = estimator.setEngine("driver").fit(df).weights
    for engine in engines:
        np.testing.assert_allclose(estimator.setEngine(engine).fit(df).weights, expected, atol=1e-9)


def test_dynamic_allocation_from_no_executors(start_cluster):
    dynamic = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.executorIdleTimeout": "2s",
    }
    with start_cluster(**dynamic) as spark:
        assert_engines_agree(spark, "tree", "auto")
        with pytest.raises(InputError, match="dynamic allocation"):
            Classifier(engine="resident").fit(frame(spark, X, Y))


def test_tasks_of_two_cpus(start_cluster):
    with start_cluster(
        "local-cluster[2,2,2048]", **{"spark.task.cpus": "2", "spark.mlp.tasks": "0"}
    ) as spark:
        assert_engines_agree(spark, "tree", "resident", "auto")


def test_encryption_keeps_rows_out_of_our_files_and_our_sockets(start_cluster, monkeypatch):
    keys = ["spark.authenticate", "spark.network.crypto.enabled", "spark.io.encryption.enabled"]
    monkeypatch.setattr("spark_mlp.engines.shelf.Shelf.put", None)  # no task could be given it
    with start_cluster("local[2]", **dict.fromkeys(keys, "true")) as spark:
        assert_engines_agree(spark, "tree", "auto")
        with pytest.raises(InputError, match="not encrypted"):
            Classifier(engine="resident").fit(frame(spark, X, Y))


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[2,1,2048]"])
def test_fifty_fits_leak_nothing(start_cluster, master, tmp_path):
    def holdings():
        gc.collect()
        time.sleep(1)
        me, sc = psutil.Process(), spark.sparkContext
        folders = [
            Path(SparkFiles.getRootDirectory()).parent,
            Path(os.environ.get("TMPDIR", "/tmp")),
        ]
        ours = [
            *folders[0].rglob("spark-mlp-*"),
            *folders[1].glob("spark-*/executor-*/**/spark-mlp-*"),
        ]
        return {
            "cached": sc._jsc.getPersistentRDDs().size(),
            "tables": spark._jsparkSession.sharedState().cacheManager().isEmpty(),
            "broadcasts": len(os.listdir(sc._temp_dir)),
            "files": [path for path in ours if path.stat().st_mtime > started],
            "threads": threading.active_count(),
            "ports": sum(link.status == "LISTEN" for link in me.net_connections()),
        }

    def fit(number):
        Classifier(maxIter=1, engine=("tree", "resident", "driver")[number % 3]).fit(df)

    started = time.time()
    with start_cluster(master) as spark:
        df = frame(spark, X, Y)
        before = holdings()
        for number in range(50):
            fit(number)
            if number == 5:
                descriptors = psutil.Process().num_fds()
        assert holdings() == before
        assert psutil.Process().num_fds() <= descriptors + 4


def test_a_killed_driver_resumes_when_the_same_command_is_run(start_cluster, tmp_path):
    command = """
        import logging, os, psutil, signal
        from pyspark.sql import SparkSession
        from spark_mlp import MultilayerPerceptronClassifier
        from tests.samples import clusters, frame

        def die(record):
            if getattr(record, "progress", [0])[0] == int(os.environ["LAST"]):
                for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
                    process.kill()
            return True

        logging.basicConfig()
        logging.getLogger("spark_mlp").setLevel("DEBUG")
        logging.getLogger("spark_mlp").addFilter(die)
        spark = SparkSession.builder.config("spark.mlp.checkpointInterval", "0").getOrCreate()
        estimator = MultilayerPerceptronClassifier(solver="adam", maxIter=8, checkpointDir="state")
        estimator.fit(frame(spark, *clusters(200, spread=1), [200])).save("model")
    """
    assert run_python(command, tmp_path, check=False, LAST="4").returncode == -signal.SIGKILL
    assert "Resuming after iteration 3" in run_python(command, tmp_path, LAST="-1").stderr
    with start_cluster("local[2]") as spark:
        whole = Classifier(solver="adam", maxIter=8).fit(frame(spark, X, Y, [200]))
        assert Model.load(tmp_path / "model").weights == whole.weights
