"""What the benchmarks share: a session with native BLAS, cached DataFrames, timing and tables."""

import json
import os
import statistics
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType
from scipy import sparse

from benchmarks import data
from spark_mlp.engines.scoring import dense_vectors

RESULTS = Path(__file__).parents[1] / "build" / "bench"


def session(master="local[2]", **settings):
    """MLlib gets Debian's OpenBLAS with one thread a task: its fastest set-up."""
    library = next(data.debian("libopenblas0-pthread").rglob("openblas-pthread"))
    os.environ["LD_LIBRARY_PATH"] = str(library)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # our own numpy has loaded already
    defaults = {
        "spark.driver.memory": "8g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master(master).config(map=defaults | settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        sys.exit(f"MLlib uses {blas}, not native OpenBLAS. Install libgfortran5.")
    return spark


def _vectors(x):
    if not sparse.issparse(x):
        return dense_vectors(np.ascontiguousarray(x, float))
    rows, width = x.shape
    lists = [pa.ListArray.from_arrays(x.indptr, part) for part in (x.indices, x.data)]
    parts = [np.zeros(rows, np.int8), np.full(rows, width, np.int32), *lists]
    return pa.StructArray.from_arrays(parts, ["type", "size", "indices", "values"])


def frame(spark, x, y, partitions=2, cached=True, name="rows"):
    """The rows in order, as vectors in a DataFrame of this many partitions."""
    folder = RESULTS / "frames" / f"{name}-{x.shape[0]}x{x.shape[1]}-{partitions}"
    folder.mkdir(parents=True, exist_ok=True)
    cuts = np.linspace(0, len(y), partitions + 1).astype(int)
    for index, (start, stop) in enumerate(zip(cuts, cuts[1:])):
        table = pa.table({"features": _vectors(x[start:stop]), "label": y[start:stop] * 1.0})
        pq.write_table(table, folder / f"{index:04}.parquet", row_group_size=20_000)
    schema = StructType([StructField("features", VectorUDT()), StructField("label", DoubleType())])
    for key in ("spark.sql.files.maxPartitionBytes", "spark.sql.files.openCostInBytes"):
        spark.conf.set(key, "8g")  # one partition a file
    df = spark.read.schema(schema).parquet(str(folder))
    if cached:
        df.cache().count()
    return df


def accuracy(model, df):
    hit = (F.col("prediction") == F.col("label")).cast("double")
    return model.transform(df).agg(F.avg(hit)).first()[0]


def drain(df):
    """Compute every column of every row, and keep none."""
    df.write.format("noop").mode("overwrite").save()


class Timing(NamedTuple):
    seconds: float
    result: Any


def timed(action, budget=6.0, most=5):
    """The median of as many runs as fit in `budget` seconds, and at least one."""
    times, result = [], None
    while not times or (len(times) < most and sum(times) + times[-1] < budget):
        started = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - started)
    return Timing(statistics.median_low(times), result)


class PeakMemory:
    """The most megabytes that Python's processes and the JVM's heap hold above their start.

    The heap counts after garbage collections only. Pages of mapped files count.
    """

    def __init__(self, spark):
        beans = spark._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
        self._old = next(
            bean for bean in beans if "Old" in bean.getName() or "Tenured" in bean.getName()
        )
        spark._jvm.System.gc()
        self._done, self.python, self.heap = threading.Event(), 0.0, 0.0
        self._thread = threading.Thread(target=self._watch, args=self._now())

    def _now(self):
        me, total = psutil.Process(), 0
        for process in [me, *me.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss * (process.name() != "java")
        return total / 2**20, self._old.getUsage().getUsed() / 2**20

    def _watch(self, python, heap):
        while not self._done.wait(0.25):
            now = self._now()
            self.python, self.heap = (
                max(self.python, now[0] - python),
                max(self.heap, now[1] - heap),
            )

    @property
    def megabytes(self):
        return self.python + self.heap

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()


def _shown(value):
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def report(name, rows):
    """Print the rows as a Markdown table as they come, and keep them under build/bench."""
    kept = []
    for row in rows:
        if not kept:
            print(f"\n## {name}\n\n| {' | '.join(row)} |\n|{' --- |' * len(row)}")
        print(f"| {' | '.join(map(_shown, row.values()))} |", flush=True)
        kept.append(row)
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(kept, indent=1))


def verdict(met):
    return "met" if met else "MISSED"
