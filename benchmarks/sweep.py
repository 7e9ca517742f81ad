"""Every public feature at the edges of its range, beside MLlib where it has the same feature."""

import subprocess
import sys
import tempfile
from functools import partial

import pyarrow as pa
from pyspark.ml import classification
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F

import spark_mlp
from benchmarks import data
from benchmarks.harness import drain, frame, report, session, timed, verdict

SIDES = [spark_mlp.MultilayerPerceptronClassifier, classification.MultilayerPerceptronClassifier]

# The data, its partitions, the network and the iterations.
SHAPES = {
    "150 rows": (partial(data.blobs, 150, 4, 3, 1), 2, [4, 8, 3], 100),
    "20M rows, 2 classes": (partial(data.blobs, 20_000_000, 4, 2, 2), 2, [4, 8, 2], 10),
    "1,000 classes": (partial(data.blobs, 20_000, 32, 1000, 3), 2, [32, 32, 1000], 20),
    "1 feature": (partial(data.blobs, 50_000, 1, 3, 4), 2, [1, 8, 3], 30),
    "1M features": (partial(data.words, 512, 2**20, 64, 5), 2, [2**20, 4, 2], 2),
    "1 partition": (partial(data.blobs, 50_000, 40, 5, 6), 1, [40, 32, 5], 30),
    "500 partitions": (partial(data.blobs, 50_000, 40, 5, 7), 500, [40, 32, 5], 10),
    "uncached": (partial(data.blobs, 200_000, 40, 5, 8), 2, [40, 32, 5], 30),
}


def compare(work, ours, theirs=None, least=1):
    """Each side first runs untimed, to warm the JVM, unless that alone takes 20 s."""
    seconds = []
    for action in filter(None, (ours, theirs)):
        first = timed(action, 2, most=8).seconds
        seconds.append(first if first > 20 else timed(action, 4).seconds)
    ratio = theirs and seconds[1] / seconds[0]
    return {
        "work": work, "ours s": seconds[0], "MLlib s": theirs and seconds[1], "ratio": ratio,
        "target": ratio and f"{least}x {verdict(ratio >= least)}",
    }  # fmt: skip


def shapes(spark):
    for name, (load, partitions, layers, iterations) in SHAPES.items():
        split = load()
        df = frame(spark, split.x, split.y, partitions, cached=name != "uncached")
        del split
        block = {"blockSize": 16} if layers[0] > 10**5 else {}  # MLlib makes its blocks dense
        estimators = [side(layers=layers, maxIter=iterations, tol=1e-12, **block) for side in SIDES]
        yield compare(f"fit, {name}", *(partial(each.fit, df) for each in estimators), least=2)
        model = estimators[0].setMaxIter(1).fit(df)
        scorers = (lambda m=m, d=df: drain(m.transform(d)) for m in (model, model.toMLlib()))
        yield compare(f"transform, {name}", *scorers)
        if name in ("150 rows", "500 partitions"):
            nothing = F.arrow_udf(lambda labels: pa.nulls(len(labels), pa.float64()), "double")
            yield compare(
                f"floor: an empty UDF, {name}",
                partial(drain, df.withColumn("none", nothing("label"))),
            )
        spark.catalog.clearCache()


def settings(spark):
    """MLlib has only sigmoid, l-bfgs and gd, so its nearest fit is the peer of the others."""
    split = data.blobs(100_000, 50, 8, 9)
    df, shared = (
        frame(spark, split.x, split.y),
        {"layers": [50, 64, 8], "maxIter": 20, "tol": 1e-12},
    )
    for solver in ("l-bfgs", "gd"):
        fits = (partial(side(**shared, solver=solver).fit, df) for side in SIDES)
        yield (row := compare(f"fit, solver={solver}", *fits, least=2))
        if solver == "l-bfgs":
            peer = row["MLlib s"]
    for name, values in {
        "solver": ["sgd", "adam"], "engine": ["driver", "resident", "tree"],
        "activation": ["tanh", "relu", "gelu"], "dtype": ["float64"], "classWeight": ["balanced"],
        "validationFraction": [0.1], "checkpointDir": [tempfile.mkdtemp()],
    }.items():  # fmt: skip
        for value in values:
            label = name if name == "checkpointDir" else f"{name}={value}"
            row = compare(f"fit, {label}", partial(SIDES[0](**shared, **{name: value}).fit, df))
            ratio = peer / row["ours s"]
            yield row | {"MLlib s": peer, "ratio": ratio, "target": f"2x {verdict(ratio >= 2)}"}


def features(spark):
    split = data.blobs(30_000, 30, 4, 10)
    df, folder = frame(spark, split.x, split.y), tempfile.mkdtemp()
    estimators = [side(layers=[30, 32, 4], maxIter=20) for side in SIDES]
    models, vector = [estimator.fit(df) for estimator in estimators], Vectors.dense(split.x[0])

    def search(estimator):
        grid = ParamGridBuilder().addGrid(estimator.layers, [[30, n, 4] for n in (8, 16, 32, 64)])
        grid = grid.addGrid(estimator.maxIter, [10, 30]).build()
        evaluator = MulticlassClassificationEvaluator()
        CrossValidator(estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator).fit(df)

    for work, action in {
        "evaluate(df).accuracy": lambda model: model.evaluate(df).accuracy,
        "save": lambda model: model.write().overwrite().save(f"{folder}/{model.uid}"),
        "load": lambda model: type(model).load(f"{folder}/{model.uid}"),
        "predict, 100 vectors": lambda model: [model.predict(vector) for _ in range(100)],
    }.items():
        yield compare(work, *(partial(action, model) for model in models))
    summaries = (lambda e=e: e.fit(df).summary().accuracy for e in estimators)
    yield compare("fit, then summary().accuracy", *summaries, least=2)
    yield compare(
        "CrossValidator, 8 points, 3 folds", *(partial(search, e) for e in estimators), least=2
    )
    imports = (f"from {side.__module__} import {side.__name__}" for side in SIDES)
    yield compare(
        "import", *(partial(subprocess.check_call, [sys.executable, "-c", i]) for i in imports)
    )
    yield compare("featureImportances", partial(models[0].featureImportances, df))
    yield compare("toMLlib", models[0].toMLlib)
    yield compare("toONNX", partial(models[0].toONNX, f"{folder}/model.onnx"))


if __name__ == "__main__":
    spark = session()
    for part in (features, settings, shapes):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            report(part.__name__, part(spark))
