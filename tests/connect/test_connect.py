"""Spark Connect switches the whole process over, so these run in a pytest process of their own."""

import numpy as np
import pyspark
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from spark_mlp import InputError
from spark_mlp import MultilayerPerceptronClassificationModel as Model
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame, plain_loss, plain_probabilities

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(pyspark.__version__ < "4", reason="Connect has ML from PySpark 4.0"),
]

X, Y = clusters()


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.remote("local[2]").getOrCreate()
    session.conf.set("spark.mlp.tasks", "2")
    yield session
    session.stop()


def test_small_data_trains_on_the_driver_and_is_scored_and_evaluated(spark):
    df = frame(spark, X, Y)
    model = Classifier(layers=[4, 5, 3], maxIter=10).fit(df)
    weights = model.weights.toArray()
    assert model.getEngine() == "driver"
    np.testing.assert_allclose(
        column(model.transform(df), "probability"), plain_probabilities([4, 5, 3], weights, X)
    )
    assert model.evaluate(df).logLoss == pytest.approx(plain_loss([4, 5, 3], weights, X, Y))
    assert model.summary().accuracy > 0.9
    assert model.featureImportances(df).sum() == pytest.approx(1)


@pytest.mark.parametrize("solver", ["l-bfgs", "adam"])
def test_the_tree_engine_agrees_with_the_driver(spark, solver):
    df = frame(spark, X, Y).repartition(3).cache()
    estimator = Classifier(solver=solver, maxIter=2, batchSize=60, dropout=0, dtype="float64")
    tree, driver = (estimator.setEngine(engine).fit(df).weights for engine in ("tree", "driver"))
    np.testing.assert_allclose(tree, driver, atol=1e-9)


def test_large_weights_reach_the_executors(spark):
    df = frame(spark, X, Y)
    model = Classifier(layers=[4, 300, 300, 3], maxIter=1).fit(df)
    expected = plain_probabilities([4, 300, 300, 3], model.weights.toArray(), X)
    np.testing.assert_allclose(column(model.transform(df), "probability"), expected)


def test_a_model_is_saved_replaced_and_loaded(spark, tmp_path):
    df, path = frame(spark, X, Y), str(tmp_path / "model")
    old, new = (
        Classifier(maxIter=n, checkpointDir=str(tmp_path / "state")).fit(df) for n in (1, 2)
    )
    old.save(path)
    with pytest.raises(InputError, match="already exists"):
        new.save(path)
    new.write().overwrite().save(path)
    assert Model.load(path).weights == new.weights
    assert (
        len(list(tmp_path.glob("model/arrays-*")))
        == len(list(tmp_path.glob("model/metadata/part*")))
        == 1
    )


def test_a_pipeline_is_saved_and_loaded(spark, tmp_path):
    df = spark.createDataFrame(
        [(*map(float, row), float(y)) for row, y in zip(X, Y)], [*"abcd", "label"]
    )
    assembler = VectorAssembler(inputCols=[*"abcd"], outputCol="features")
    model = Pipeline(stages=[assembler, Classifier(maxIter=10)]).fit(df)
    model.save(path := str(tmp_path / "pipeline"))
    first = PipelineModel.load(path).transform(df).first()
    np.testing.assert_allclose(first.probability, model.stages[1].predictProbability(X[0]))


def test_bad_rows_and_the_resident_engine_are_clear_errors(spark):
    df = spark.createDataFrame([(Vectors.dense(np.nan), 0.0)], ["features", "label"])
    with pytest.raises(InputError, match="holds the value NaN"):
        Classifier().fit(df)
    with pytest.raises(InputError, match="Connect"):
        Classifier(engine="resident").fit(df)
