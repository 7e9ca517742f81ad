import pickle

import numpy as np
import onnxruntime
import pytest
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from sklearn import metrics

from spark_mlp import InputError
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame, plain_probabilities

X, Y = clusters(spread=1)
ROW_WEIGHTS = 1 + np.arange(120) % 4


@pytest.fixture(scope="module")
def df(spark):
    return frame(spark, X, Y, w=ROW_WEIGHTS)


@pytest.fixture(scope="module")
def model(df):
    return Classifier(layers=[4, 5, 3], weightCol="w", maxIter=15).fit(df)


@pytest.fixture(scope="module")
def expected(model):
    return plain_probabilities([4, 5, 3], model.weights.toArray(), X)


def test_one_row_batches_score_as_whole_ones(spark, df, model, expected):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "1")
    try:
        np.testing.assert_allclose(column(model.transform(df), "probability"), expected)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def test_single_vectors_score_without_the_jvm(model, expected, monkeypatch):
    monkeypatch.setattr("py4j.java_gateway.GatewayClient.send_command", None)
    for row in (X[0], X[0].tolist(), Vectors.dense(X[0]), Vectors.sparse(4, range(4), X[0])):
        np.testing.assert_allclose(model.predictProbability(row), expected[0])
        assert model.predict(row) == np.argmax(model.predictRaw(row)) == expected[0].argmax()
    assert pickle.loads(pickle.dumps(model)).predictRaw(X[0]) == model.predictRaw(X[0])


@pytest.mark.parametrize("thresholds", [[0.9, 0.05, 0.05], [0.5, 0.0, 0.5]])
def test_thresholds_apply_to_transform_and_predict(df, model, expected, thresholds):
    biased = model.copy().setThresholds(thresholds)
    wanted = (expected / (np.array(thresholds) + 1e-200)).argmax(1).tolist()
    assert column(biased.transform(df), "prediction").tolist() == wanted
    assert [biased.predict(row) for row in X] == wanted


def test_arrays_and_odd_column_names_work_and_empty_names_drop_columns(df, model):
    odd = df.select(vector_to_array("features").alias("a.b c"), F.col("label").alias("y.`1"), "w")
    names = {"featuresCol": "a.b c", "labelCol": "y.`1", "predictionCol": "p. q"}
    other = Classifier(
        layers=[4, 5, 3], weightCol="w", maxIter=15, rawPredictionCol="", **names
    ).fit(odd)
    assert other.transform(odd).columns == [*odd.columns, "probability", "p. q"]
    assert other.weights == model.weights
    assert other.summary().accuracy == model.summary().accuracy


def test_wide_sparse_rows_train_and_score(spark):
    rows = [(Vectors.sparse(200_000, {i % 2: 1.0, 1000 + 97 * i: 2.0}), i % 2) for i in range(60)]
    df = spark.createDataFrame(rows, ["features", "label"])
    model = Classifier(hiddenLayers=[2], maxIter=8).fit(df)
    assert column(model.transform(df), "prediction").tolist() == [0, 1] * 30


def test_two_models_in_one_query_keep_their_own_outputs(df, model, expected):
    names = {"rawPredictionCol": "", "predictionCol": "", "probabilityCol": "other"}
    other = Classifier(layers=[4, 3], maxIter=3, **names).fit(df)
    rows = other.transform(model.transform(df)).collect()
    np.testing.assert_allclose([row.probability for row in rows], expected)
    wanted = plain_probabilities([4, 3], other.weights.toArray(), X)
    np.testing.assert_allclose([row.other for row in rows], wanted)


def test_the_summary_agrees_with_scikit_learn(model, expected):
    summary, given = model.summary(), {"sample_weight": ROW_WEIGHTS}
    predicted = expected.argmax(1)
    assert summary.logLoss == pytest.approx(metrics.log_loss(Y, expected, **given))
    assert summary.accuracy == pytest.approx(metrics.accuracy_score(Y, predicted, **given))
    assert summary.fMeasureByLabel() == pytest.approx(
        metrics.f1_score(Y, predicted, average=None, **given)
    )
    assert (summary.totalIterations, len(summary.objectiveHistory)) == (15, 16)
    assert (model.hasSummary, summary.stopReason) == (True, "maxIter")


def test_evaluate_refuses_null_labels(df, model):
    with pytest.raises(InputError, match="'label' holds the value null"):
        _ = model.evaluate(df.withColumn("label", F.lit(None).cast("double"))).accuracy


def test_the_embedding_is_the_last_hidden_layer(df, model):
    matrix, biases = np.split(model.weights.toArray()[:25], [20])
    found = column(model.copy().setEmbeddingCol("e").transform(df), "e")
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-X @ matrix.reshape(4, 5) - biases)))


def test_parameters_borrow_the_models_weights(df):
    model = Classifier(layers=[4, 3], maxIter=3).fit(df)
    model.transform(df)
    matrix, biases = model.parameters
    matrix.set_value(np.zeros((4, 3)))
    biases.get_value(borrow=True)[:] = [1, 2, 3]
    assert (
        model.transform(df).first().rawPrediction
        == model.predictRaw(X[0])
        == Vectors.dense(1, 2, 3)
    )


def test_importances_find_the_features_that_decide(spark):
    x = np.random.default_rng(0).normal(size=(600, 4))
    df = frame(spark, x, 3 * x[:, 2] + x[:, 0] > 0)
    model = Classifier(hiddenLayers=[4]).fit(df)
    shares = model.featureImportances(df.orderBy("label"))
    assert shares.sum() == pytest.approx(1)
    assert shares[2] > shares[0] > 10 * max(shares[1], shares[3])
    assert model.featureImportances(df, [[1, 3], [0, 2]])[1] > 0.98


def test_a_stream_is_scored(spark, df, model, expected, tmp_path):
    df.coalesce(1).write.parquet(source := str(tmp_path / "in"))
    scored = model.transform(spark.readStream.schema(df.schema).parquet(source))
    writer = scored.writeStream.option("checkpointLocation", str(tmp_path / "state"))
    writer.trigger(availableNow=True).start(sink := str(tmp_path / "out")).awaitTermination()
    np.testing.assert_allclose(column(spark.read.parquet(sink), "probability"), expected)


def test_onnxruntime_scores_raw_features_alike(model, expected, tmp_path):
    model.toONNX(path := tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(path).run(["probability"], {"features": X})
    np.testing.assert_allclose(found, expected, atol=1e-4)
