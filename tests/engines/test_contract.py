"""Every engine gives the same answers."""

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from scipy.optimize import approx_fprime, minimize

from spark_mlp import ANNGradient, FeedForwardTopology, InputError
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, frame, plain_loss

LAYERS = [4, 5, 3]
TOPOLOGY = FeedForwardTopology.multiLayerPerceptron(LAYERS)
WEIGHTS = np.random.default_rng(0).normal(size=TOPOLOGY.numWeights)
X, Y = clusters(100)

each_engine = pytest.mark.parametrize("engine", ["driver", "resident", "tree"])


@pytest.fixture(autouse=True)
def two_tasks(spark):
    spark.conf.set("spark.mlp.tasks", "2")
    yield
    spark.conf.unset("spark.mlp.tasks")


def assert_is_the_row_mean(gradient, x, y, row_weights=None, tolerance=1e-12):
    def expected(weights):
        return plain_loss(LAYERS, weights, x, y, row_weights)

    loss, slopes = gradient(WEIGHTS)
    assert loss == pytest.approx(expected(WEIGHTS), rel=tolerance)
    np.testing.assert_allclose(slopes, approx_fprime(WEIGHTS, expected), atol=2e-6)


@each_engine
@pytest.mark.parametrize("sizes", [[100], [99, 1], [0, 1, 50, 0, 2, 40, 7]])
def test_loss_and_gradient_do_not_depend_on_partitions(spark, engine, sizes):
    with ANNGradient(TOPOLOGY, frame(spark, X, Y, sizes), engine=engine) as gradient:
        assert_is_the_row_mean(gradient, X, Y)


@each_engine
def test_weight_two_is_a_repeated_row_and_zero_a_dropped_one(spark, engine):
    counts = np.arange(100) % 3
    df = frame(spark, X, Y, w=counts)
    with ANNGradient(TOPOLOGY, df, weightCol="w", engine=engine) as gradient:
        assert_is_the_row_mean(gradient, X.repeat(counts, 0), Y.repeat(counts))


@each_engine
def test_sparse_and_dense_rows_mix_in_float32(spark, engine):
    x = X * (np.random.default_rng(0).random(X.shape) < 0.04)
    vectors = [
        Vectors.sparse(4, np.flatnonzero(row), row[row != 0]) if i % 3 else Vectors.dense(row)
        for i, row in enumerate(x)
    ]
    df = spark.createDataFrame(zip(vectors, Y.tolist()), ["features", "label"])
    with ANNGradient(TOPOLOGY, df, engine=engine, dtype="float32") as gradient:
        assert_is_the_row_mean(gradient, x, Y, tolerance=1e-6)


@pytest.mark.parametrize("solver", ["l-bfgs", "gd", "sgd", "adam"])
def test_all_engines_follow_the_same_path(spark, solver):
    df = frame(spark, X, Y, [70, 30], held=np.arange(100) % 10 == 0)
    settings = {"maxIter": 2, "batchSize": 45, "dropout": 0, "dtype": "float64"}
    estimator = Classifier(layers=LAYERS, solver=solver, validationIndicatorCol="held", **settings)
    first, *others = (estimator.setEngine(e).fit(df) for e in ("driver", "resident", "tree"))
    for other in others:
        np.testing.assert_allclose(other.weights, first.weights, atol=1e-9)
        assert other.summary().validationHistory == pytest.approx(first.summary().validationHistory)


@each_engine
def test_a_fit_repeats_exactly(spark, engine):
    df = frame(spark, X, Y, [60, 40])
    estimator = Classifier(solver="adam", dropout=0.3, maxIter=1, batchSize=50, engine=engine)
    assert estimator.fit(df).weights == estimator.fit(df).weights


def test_scipy_can_minimise_an_ann_gradient(spark):
    with ANNGradient(TOPOLOGY, frame(spark, X, Y), engine="driver") as gradient:
        found = minimize(gradient, TOPOLOGY.initialWeights(), jac=True, method="L-BFGS-B")
        with pytest.raises(InputError, match="Got 3 weights, but the network has 43"):
            gradient([1, 2, 3])
    assert plain_loss(LAYERS, found.x, X, Y) < 0.05
    with pytest.raises(InputError, match="closed"):
        gradient(found.x)


@each_engine
def test_the_input_is_evaluated_once(spark, engine):
    seen = spark.sparkContext.accumulator(0)
    df = frame(spark, X, Y)
    counted = spark.createDataFrame(df.rdd.map(lambda row: seen.add(1) or row), df.schema)
    Classifier(maxIter=2, engine=engine).fit(counted)
    assert seen.value == 100
