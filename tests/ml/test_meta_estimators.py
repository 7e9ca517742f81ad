import json

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import OneVsRest
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StandardScaler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit

from spark_mlp import Affine, graph
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame, run_python

X, Y = clusters(90)


def tuned(kind, estimator, **settings):
    grid = ParamGridBuilder().addGrid(estimator.maxIter, [0, 10]).addGrid(estimator.seed, [1, 2])
    evaluator = MulticlassClassificationEvaluator()
    return kind(
        estimator=estimator,
        estimatorParamMaps=grid.build(),
        evaluator=evaluator,
        seed=0,
        **settings,
    )


def test_meta_estimators_fit_save_and_reload_in_a_new_process(spark, tmp_path):
    df = frame(spark, X, Y)
    scaler = StandardScaler(inputCol="features", outputCol="scaled")
    estimators = [
        Pipeline(stages=[scaler, Classifier(featuresCol="scaled")]),
        tuned(CrossValidator, Classifier(validationFraction=0.2), numFolds=2, parallelism=2),
        tuned(TrainValidationSplit, Classifier()),
        OneVsRest(classifier=Classifier(maxIter=10), parallelism=2),
    ]
    expected = {}
    for estimator in estimators:
        model = estimator.fit(df)
        name = f"{type(model).__module__}.{type(model).__name__}"
        model.save(str(tmp_path / name))
        expected[name] = column(model.transform(df), "prediction").tolist()
        assert np.mean(expected[name] == Y) > 0.9
    df.coalesce(1).write.parquet(str(tmp_path / "rows"))
    reloading = f"""
        import json, pydoc
        from pyspark.sql import SparkSession
        df = SparkSession.builder.master("local[1]").getOrCreate().read.parquet("rows")
        scored = {{name: pydoc.locate(name).load(name).transform(df) for name in {list(expected)}}}
        print(json.dumps({{k: [r.prediction for r in v.collect()] for k, v in scored.items()}}))
    """
    assert json.loads(run_python(reloading, tmp_path).stdout.splitlines()[-1]) == expected


def test_concurrent_resident_fits_all_finish(spark):
    model, on_the_driver = (
        tuned(CrossValidator, Classifier(engine=engine), numFolds=2, parallelism=4).fit(
            frame(spark, X, Y)
        )
        for engine in ("resident", "driver")
    )
    assert model.avgMetrics == pytest.approx(on_the_driver.avgMetrics, abs=0.03)


def test_fit_multiple_reads_the_rows_once(spark):
    seen, df, estimator = spark.sparkContext.accumulator(0), frame(spark, X, Y), Classifier()
    counted = spark.createDataFrame(df.rdd.map(lambda row: seen.add(1) or row), df.schema)
    grid = ParamGridBuilder().addGrid(estimator.hiddenLayers, [[2], [3], [4]]).build()
    models = estimator.fit(counted, grid)
    assert seen.value == 90
    assert models[1].weights == estimator.fit(df, grid[1]).weights


@pytest.mark.slow
def test_a_pipeline_logged_with_mlflow_scores_in_a_new_process(spark, tmp_path):
    df = frame(spark, X, Y)
    df.coalesce(1).write.parquet(str(tmp_path / "rows"))
    start = """
        import mlflow, pathlib
        from pyspark.sql import SparkSession
        df = SparkSession.builder.master("local[1]").getOrCreate().read.parquet("rows")
    """
    logging = """
        from pyspark.ml import Pipeline
        from spark_mlp import MultilayerPerceptronClassifier
        model = Pipeline(stages=[MultilayerPerceptronClassifier()]).fit(df)
        logged = mlflow.spark.log_model(model, "model", pip_requirements=["spark-mlp"])
        pathlib.Path("uri").write_text(logged.model_uri)
    """
    scoring = """
        model = mlflow.spark.load_model(pathlib.Path("uri").read_text())
    """
    show = "    print([list(map(float, row.probability)) for row in model.transform(df).collect()])"
    local = {
        "MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "DO_NOT_TRACK": "true",
    }
    before, after = (
        json.loads(run_python(start + step + show, tmp_path, **local).stdout.splitlines()[-1])
        for step in (logging, scoring)
    )
    assert before == after
    assert np.mean(np.argmax(after, 1) == Y) > 0.9


@pytest.mark.slow
def test_a_wide_and_deep_network_scores_the_same_in_a_new_process(spark, tmp_path):
    x = graph.Input(4)
    logits = Affine(2, 3)(x[:, :2]) + Affine(8, 3)(graph.relu(Affine(2, 8)(x[:, 2:])))
    model = Classifier(topology=logits, solver="adam", maxIter=20).fit(frame(spark, X, Y))
    model.save(tmp_path / "model")
    reloading = f"""
        from pyspark.sql import SparkSession
        from spark_mlp import MultilayerPerceptronClassificationModel as Model
        spark = SparkSession.builder.master("local[1]").getOrCreate()
        df = spark.createDataFrame([({X[0].tolist()},)], ["features"])
        print(Model.load("model").transform(df).first().rawPrediction.toArray().tolist())
    """
    found = json.loads(run_python(reloading, tmp_path).stdout.splitlines()[-1])
    np.testing.assert_allclose(found, model.predictRaw(X[0]), rtol=1e-12)
