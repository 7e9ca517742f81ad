import logging
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from spark_mlp import MultilayerPerceptronClassifier as Classifier
from spark_mlp import graph
from spark_mlp.ml import recipe
from tests.samples import clusters, column, frame


def probabilities(model, x):
    return np.array([model.predictProbability(row) for row in x])


def test_the_penalised_optimum_is_scikit_learns(spark):
    x, y = clusters(spread=1)
    weights = 1 + np.arange(120) % 5
    settings = {"regParam": 0.1, "standardization": False, "dtype": "float64", "tol": 1e-12}
    estimator = Classifier(layers=[4, 3], weightCol="w", classWeight=[1, 3, 1], **settings)
    model = estimator.fit(frame(spark, x, y, w=weights))
    combined = weights * np.array([1, 3, 1])[y]
    peer = LogisticRegression(C=1 / (0.1 * combined.sum()), tol=1e-10).fit(x, y, combined)
    np.testing.assert_allclose(probabilities(model, x), peer.predict_proba(x), atol=1e-5)


def test_weight_two_trains_as_a_repeated_row(spark):
    (x, y), counts = clusters(), np.arange(120) % 4
    estimator = Classifier(layers=[4, 5, 3], maxIter=5, dtype="float64")
    repeated = estimator.fit(frame(spark, x.repeat(counts, 0), y.repeat(counts)))
    weighted = estimator.setWeightCol("w").fit(frame(spark, x, y, w=counts))
    np.testing.assert_allclose(weighted.weights, repeated.weights, atol=1e-9)


@pytest.mark.parametrize("solver", ["l-bfgs", "adam"])
def test_balanced_classes_get_even_odds_without_evidence(spark, solver):
    df = frame(spark, np.ones((200, 1)), np.arange(200) < 20)
    model = Classifier(solver=solver, hiddenLayers=[4], classWeight="balanced").fit(df)
    assert model.predictProbability([1])[1] == pytest.approx(0.5, abs=0.05)


def test_relu_and_adam_alone_learn_digits_sorted_by_label(spark, caplog):
    x, y = load_digits(return_X_y=True)
    train = np.flatnonzero(np.arange(len(y)) % 5)
    train = train[np.argsort(y[train])]
    with caplog.at_level(logging.INFO, "spark_mlp"):
        model = Classifier(activation="relu", solver="adam").fit(frame(spark, x[train], y[train]))
    assert np.mean(probabilities(model, x[::5]).argmax(1) == y[::5]) > 0.97
    assert model.getLayers() == [64, 256, 128, 10]
    assert f"maxIter={model.getMaxIter()}, " in caplog.text
    assert f"batchSize={model.getBatchSize()}" in caplog.text
    assert f"Using the {model.getEngine()} engine" in caplog.text


def test_labels_that_are_noise_give_the_class_shares(spark):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1300, 10)), rng.random(1300) < 0.3
    model = Classifier(activation="relu", solver="adam").fit(frame(spark, x[:300], y[:300]))
    shares = np.full(1000, y[:300].mean())
    assert log_loss(y[300:], probabilities(model, x[300:])) < log_loss(y[300:], shares) + 0.01


@pytest.mark.parametrize(
    "params",
    [
        {"activation": "tanh", "solver": "sgd", "maxIter": 20},
        {"activation": "gelu", "solver": "adam", "maxIter": 20, "residual": True, "dropout": 0.1},
        {"activation": "relu", "hiddenLayers": [6, 4], "residual": True},
    ],
)
def test_each_kind_of_layer_trains(spark, params):
    assert Classifier(**params).fit(frame(spark, *clusters())).summary().accuracy > 0.95


@pytest.mark.parametrize("solver", ["l-bfgs", "gd", "sgd", "adam"])
def test_early_stopping_returns_the_best_weights(spark, solver):
    (x, y), held = clusters(60, 20, spread=0.3), np.arange(60) >= 30
    df = frame(spark, x, y, [30, 30], held=held)
    settings = {"maxIter": 500, "patience": 3, "regParam": 0, "validationIndicatorCol": "held"}
    step = {"stepSize": 1.0} if solver == "gd" else {}
    model = Classifier(solver=solver, activation="tanh", **settings, **step).fit(df)
    summary = model.summary()
    assert (summary.stopReason, summary.totalIterations) == (
        "earlyStopping",
        summary.bestIteration + 3,
    )
    found = log_loss(y[held], probabilities(model, x[held]))
    assert found == pytest.approx(min(summary.validationHistory), rel=1e-4)


def test_early_stopping_works_with_six_rows_and_a_class_of_one(spark):
    df = frame(spark, [[0], [0.1], [0.2], [5], [5.1], [10]], [0, 0, 0, 1, 1, 2], [1, 0, 5])
    model = Classifier(validationFraction=0.5).fit(df)
    assert model.summary().validationHistory
    assert [model.predict([value]) for value in (0, 5, 10)] == [0, 1, 2]


def test_label_metadata_gives_classes_that_the_rows_lack(spark):
    label = F.col("label").alias("label", metadata={"ml_attr": {"type": "nominal", "num_vals": 5}})
    assert (
        Classifier(maxIter=1).fit(frame(spark, *clusters()).select("features", label)).numClasses
        == 5
    )


@pytest.mark.parametrize(
    ("engine", "solver"), [("driver", "adam"), ("resident", "l-bfgs"), ("tree", "gd")]
)
def test_a_network_with_a_layer_of_ones_own_trains_on_each_engine(spark, engine, solver):
    class Cube(graph.Layer):
        def forward(self, step):
            return step.inputs[0] ** 3

        def backward(self, step, index, gradient, out):
            return 3 * step.inputs[0] ** 2 * gradient

    x, y = clusters()
    frozen = graph.shared(np.eye(4) / 2, trainable=False)
    features = graph.Input()
    logits = graph.Linear(features + Cube()(features @ frozen), graph.shared(np.zeros((4, 3))), 0.0)
    df = frame(spark, x, y)
    model = Classifier(topology=logits, engine=engine, solver=solver, maxIter=5, stepSize=0.5).fit(
        df
    )
    scaled = (x - x.mean(0)) / x.std(0)
    expected = (scaled + (scaled / 2) ** 3) @ model.weights.toArray().reshape(4, 3)
    np.testing.assert_allclose(column(model.transform(df), "rawPrediction"), expected, atol=1e-9)
    assert np.mean(expected.argmax(1) == y) > 0.9


@given(st.floats(0, 9), st.integers(1, 10**6), st.sampled_from(["sgd", "adam"]))
def test_the_rounds_stay_bounded_at_any_size(digits, features, solver):
    rows = round(10**digits)
    chosen = recipe.choose(
        Classifier(solver=solver), recipe.Facts(rows, rows, features, 3, features)
    )
    assert 400 <= chosen.maxIter * chosen.epoch_steps(rows) <= 12_000
    assert math.prod(chosen.layers[:2]) <= 10**7
    assert 0 < chosen.regParam * chosen.stepSize < 0.01
