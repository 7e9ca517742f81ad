"""A network of 12M weights, ten times the rows, and more data than the executors have memory."""

import os
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pyspark
from pyspark.ml.classification import MultilayerPerceptronClassifier as MLlib
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.harness import PeakMemory, accuracy, frame, report, session, timed, verdict
from spark_mlp import MultilayerPerceptronClassifier as Ours

DEEP = [784, 2500, 2000, 1500, 1000, 500, 10]


def _products_alone(rows):
    """One gradient's multiplications at the speed of a large float32 product, on two cores."""
    square = np.ones((3000, 3000), np.float32)
    with threadpool_limits(1):
        speed = 2 * 3000**3 / timed(lambda: square @ square).seconds
    weights = sum(before * after for before, after in pairwise(DEEP))
    return rows * (6 * weights - 2 * DEEP[0] * DEEP[1]) / speed / 2


def deep():
    """A fit of one iteration is taken from a fit of four."""
    spark, split = (
        session(**{"spark.driver.memory": "12g", "spark.driver.maxResultSize": "0"}),
        data.load("fashion"),
    )
    df = frame(spark, split.x[:10_000], split.y[:10_000])
    for solver in ("l-bfgs", "gd"):
        each = []
        for side in (Ours, MLlib):
            side(layers=[784, 100, 10], solver=solver, maxIter=2).fit(df)
            estimators = (side(layers=DEEP, solver=solver, maxIter=n, seed=0) for n in (1, 4))
            short, long = (timed(partial(each_one.fit, df), most=1) for each_one in estimators)
            each.append((long.seconds - short.seconds) / 3)
        ratio = each[1] / each[0]
        yield {
            "12M weights, 10,000 rows": solver,
            "ours s an iteration": each[0],
            "MLlib s": each[1],
            "products alone s": _products_alone(10_000),
            "ratio": ratio,
            "target": f"2.5x {verdict(ratio >= 2.5)}",
        }
    spark.stop()


def growth():
    spark, first = session(), None
    estimator = Ours(layers=[100, 32, 5], solver="gd", maxIter=30)
    for rows in (300_000, 3_000_000):
        split = data.blobs(rows, 100, 5)
        df, size = frame(spark, split.x, split.y, cached=False), split.x.nbytes / 2**20
        del split
        estimator.fit(df.limit(20_000))
        with PeakMemory(spark) as memory:
            now = timed(lambda rows=df: estimator.fit(rows), most=1).seconds
        now, first = (now, memory.megabytes), first or (now, memory.megabytes)
        growths = [new / old for new, old in zip(now, first)]
        yield {
            "rows of 100": rows,
            "seconds": now[0],
            "MB": now[1],
            "Python's MB": memory.python,
            "float64 data's MB": size,
            "time grew": growths[0],
            "memory grew": growths[1],
            "target": f"11x {verdict(max(growths) <= 11)}",
        }
    spark.stop()


def beyond_memory():
    os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
    spark = session("local-cluster[2,1,512]", **{"spark.executor.memory": "512m"})
    rows, width, label = 5_400_000, 100, F.col("id") % 2
    values = F.array(*(F.randn(seed) + label * 0.3 for seed in range(width)))
    df = spark.range(rows, numPartitions=8).select(values.alias("features"), label.alias("label"))
    with PeakMemory(spark) as memory:
        seconds, model = timed(lambda: Ours(layers=[width, 16, 2], maxIter=10).fit(df), most=1)
    yield {
        "executors' MB": 1024,
        "float32 data's MB": rows * width * 4 // 2**20,
        "engine": model.getEngine(),
        "seconds": seconds,
        "Python's MB": memory.python,
        "accuracy": accuracy(model, df.limit(20_000)),
    }
    spark.stop()


if __name__ == "__main__":
    for part in (deep, growth, beyond_memory):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            report(part.__name__, part())
