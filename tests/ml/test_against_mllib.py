"""MLlib as the independent answer, and its own test scenarios."""

import numpy as np
import pytest
from pyspark.ml import classification as spark_ml
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.special import softmax

from spark_mlp import InputError
from spark_mlp import MultilayerPerceptronClassificationModel as Model
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame

X, Y = clusters(128, spread=1)
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


@pytest.fixture(scope="module")
def df(spark):
    return frame(spark, X * [1, 100, 0.01, 1] + [5000, 0, 0, -3], Y, w=1 + np.arange(128) % 3)


@pytest.fixture(scope="module")
def theirs(spark):
    estimator = spark_ml.MultilayerPerceptronClassifier(layers=[4, 5, 3], maxIter=8, seed=1)
    return estimator.fit(frame(spark, X, Y)).setThresholds([0.2, 0.5, 0.3])


def assert_same_outputs(ours, theirs, df):
    one, other = ours.transform(df), theirs.transform(df)
    assert one.columns == other.columns
    for name in ("rawPrediction", "probability", "prediction"):
        np.testing.assert_allclose(column(one, name), column(other, name), atol=1e-9, rtol=0)
        assert one.schema[name].dataType == other.schema[name].dataType
        assert one.schema[name].metadata == other.schema[name].metadata


def test_our_model_scores_the_same_in_mllib(df):
    ours = Classifier(layers=[4, 6, 5, 3], maxIter=20).fit(df)
    assert_same_outputs(ours, ours.toMLlib(), df)


def test_mllibs_model_scores_the_same_here_whether_converted_or_loaded(spark, theirs, tmp_path):
    theirs.write().overwrite().save(str(tmp_path))
    for ours in (Model.fromMLlib(theirs), Model.load(str(tmp_path))):
        assert ours.weights == theirs.weights
        assert_same_outputs(ours, theirs, frame(spark, X, Y))


def test_gradient_descent_follows_mllibs_weights(spark):
    df = frame(spark, X, Y, [64, 64])
    start = Vectors.dense(np.random.default_rng(0).normal(size=43))
    shared = {"layers": [4, 5, 3], "solver": "gd", "maxIter": 12, "stepSize": 0.5, "blockSize": 32}
    theirs = spark_ml.MultilayerPerceptronClassifier(initialWeights=start, **shared).fit(df)
    plain = {"standardization": False, "regParam": 0, "dtype": "float64"}
    ours = Classifier(initialWeights=start, **shared, **plain).fit(df)
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-8, rtol=0)


def test_the_summary_has_mllibs_metrics(spark, theirs):
    df = frame(spark, X, Y)
    expected, found = theirs.evaluate(df), Model.fromMLlib(theirs).evaluate(df)
    for name in (name for name in dir(expected) if name[0] != "_" and name != "predictions"):
        values = [getattr(summary, name) for summary in (found, expected)]
        ours, mllibs = (value(2.0) if callable(value) else value for value in values)
        assert ours == pytest.approx(mllibs), name


def test_every_public_name_and_default_of_mllib_is_here(theirs):
    estimator = spark_ml.MultilayerPerceptronClassifier()
    for ours, other in ((Classifier(), estimator), (Model.fromMLlib(theirs), theirs)):
        assert {name for name in dir(other) if name[0] != "_"} <= set(dir(ours))
    for param, default in estimator.extractParamMap().items():
        assert param.name == "seed" or Classifier().getOrDefault(param.name) == default


def test_defaults_learn_xor(spark):
    df = frame(spark, *XOR)
    assert (
        column(Classifier(layers=[2, 5, 2]).fit(df).transform(df), "prediction").tolist() == XOR[1]
    )


def test_conflicting_rows_get_even_odds(spark):
    df = frame(spark, [[1, 2, 3, 4], [4, 3, 2, 1], [1, 1, 1, 1], [1, 1, 1, 1]], [0, 1, 0, 1])
    model = Classifier(layers=[4, 5, 5, 2], regParam=0).fit(df)
    found = column(model.transform(df), "probability")[:, 0]
    np.testing.assert_allclose(found, [1, 0, 0.5, 0.5], atol=1e-3)


def test_initial_weights_replace_the_seed_and_zero_iterations_return_them(df):
    start = Vectors.dense(np.random.default_rng(0).normal(size=43) * 1e-3)
    estimator = Classifier(layers=[4, 5, 3], initialWeights=start, maxIter=3)
    assert estimator.setSeed(1).fit(df).weights == estimator.setSeed(2).fit(df).weights
    assert estimator.setMaxIter(0).fit(df).weights == start


def test_initial_weights_apply_to_raw_features(df):
    first = Classifier(layers=[4, 5, 3], regParam=0, maxIter=10).fit(df)
    again = Classifier(layers=[4, 5, 3], regParam=0, maxIter=1, initialWeights=first.weights).fit(
        df
    )
    resumed, ended = again.summary().objectiveHistory[0], first.summary().objectiveHistory[-1]
    assert resumed == pytest.approx(ended, rel=1e-4)


def test_every_numeric_label_type_gives_the_same_weights(df):
    estimator = Classifier(maxIter=2)
    expected = estimator.fit(df).weights
    for kind in ("byte", "short", "int", "long", "float", "decimal(10,0)"):
        assert estimator.fit(df.withColumn("label", F.col("label").cast(kind))).weights == expected


def test_it_agrees_with_logistic_regression_on_logistic_data(spark):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 4))
    y = (softmax(x @ rng.normal(size=(4, 3)), 1).cumsum(1) < rng.random((1000, 1))).sum(1)
    df = frame(spark, x, y)
    ours, theirs = (
        np.bincount(3 * y + column(estimator.fit(df).transform(df), "prediction").astype(int))
        for estimator in (Classifier(layers=[4, 5, 4, 3]), spark_ml.LogisticRegression(maxIter=15))
    )
    assert np.abs(ours - theirs).max() < 100


@pytest.mark.parametrize(
    ("params", "named"),
    [({"activation": "relu"}, "ReLU"), ({"residual": True}, "Plus")],
)
def test_to_mllib_refuses_what_mllib_cannot_express(df, params, named):
    with pytest.raises(InputError, match=f"cannot express this network's {named}"):
        Classifier(maxIter=0, **params).fit(df).toMLlib()
