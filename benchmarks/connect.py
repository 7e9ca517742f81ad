"""Fitting and scoring over Spark Connect, with the server on this machine."""

import os

from pyspark.sql import SparkSession

from benchmarks import data
from benchmarks.harness import accuracy, drain, frame, report, timed
from spark_mlp import MultilayerPerceptronClassifier


def measure(spark):
    for name, layers in (("letter", [16, 64, 26]), ("fashion", [784, 128, 10])):
        split = data.load(name)
        train, test = frame(spark, split.x, split.y), frame(spark, split.test_x, split.test_y)
        for engine in ("driver", "tree"):
            estimator = MultilayerPerceptronClassifier(layers=layers, engine=engine, maxIter=30)
            estimator.fit(test, {estimator.maxIter: 2})
            seconds, model = timed(lambda e=estimator, df=train: e.fit(df))
            yield {
                "30 iterations": name,
                "engine": engine,
                "fit s": seconds,
                "accuracy": accuracy(model, test),
                "score s": timed(lambda m=model, df=train: drain(m.transform(df))).seconds,
            }


if __name__ == "__main__":
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.remote("local[2]").config("spark.driver.memory", "8g")
    report("connect", measure(builder.getOrCreate()))
