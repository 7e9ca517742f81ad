"""Exported models, run by onnxruntime."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.special import expit, softmax

from spark_mlp import graph as g
from spark_mlp.errors import InputError
from spark_mlp.graph.description import BUILT_IN
from spark_mlp.network import Affine, FeedForwardTopology
from spark_mlp.network.evaluation import OutputEvaluator
from spark_mlp.network.onnx_export import to_onnx
from spark_mlp.network.scaling import Moments, Scaling

ROWS = np.random.default_rng(0).normal(3, 2, size=(40, 4))
SCALING = Scaling.of(Moments.of(ROWS))
mlp = FeedForwardTopology.multiLayerPerceptron

# For each built-in layer, a use of it between two hidden nodes of width 5.
USES = {
    "Product": lambda h: h @ g.shared(np.eye(5) + 0.5),
    "Plus": lambda h: g.Add(h, g.Add(h), 2.0),
    "Minus": lambda h: 1 - h,
    "Times": lambda h: h * h,
    "Over": lambda h: h / (2 + h * h),
    "Concatenate": lambda h: g.concatenate(h[:, 3:], h[:, :3]),
    "Columns": lambda h: h[:, -2:-1] * h[:, :],
    "Sum": lambda h: h * g.sum(h, -1, keepdims=True),
    "Mean": lambda h: h - g.mean(h, 1, keepdims=True),
    "Sigmoid": g.sigmoid,
    "Tanh": g.tanh,
    "ReLU": g.relu,
    "GELU": g.gelu,
    "Exp": g.exp,
    "Log": lambda h: g.log(1 + h * h),
    "Softmax": g.softmax,
    "Dropout": g.Dropout(0.5),
    "SoftmaxCrossEntropy": lambda h: h * g.softmax_cross_entropy(g.shared(np.eye(2)), [0, 0]),
    "SigmoidSquaredError": lambda h: h * g.sigmoid_squared_error(g.shared(np.eye(2)), [0, 0]),
}


def score(model, rows):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"features": np.asarray(rows, float)})))


def score_logits(logits, softmaxOnTop=True, thresholds=None):
    """The outputs of a network whose logits are its features."""
    width = len(logits[0])
    weights = np.append(np.eye(width), np.zeros(width))
    topology = mlp([width, width], softmaxOnTop)
    return score(to_onnx(topology, weights, Scaling.identity(width), thresholds), logits)


def assert_agrees(topology, rows=ROWS, scaling=SCALING):
    weights = np.random.default_rng(1).normal(0, 0.5, topology.numWeights)
    embedding = topology.hidden[-1]
    nodes = [topology.logits, topology.loss.probabilities(topology.logits), embedding]
    expected = OutputEvaluator(topology, nodes).values(weights, rows, scaling)
    got = score(to_onnx(topology, weights, scaling, embedding=embedding), rows)
    for name, value in zip(["rawPrediction", "probability", "embedding"], expected):
        np.testing.assert_allclose(got[name], value, rtol=1e-6, atol=1e-6)
    assert got["prediction"].tolist() == expected[1].argmax(1).tolist()


@pytest.mark.parametrize("layer", BUILT_IN)
def test_every_built_in_layer_agrees_with_onnxruntime(layer):
    topology = FeedForwardTopology(
        [Affine(4, 5), USES[layer], Affine(5, 3), g.softmax_cross_entropy]
    )
    assert layer in [entry.get("layer") for entry in topology.describe()["nodes"]]
    assert_agrees(topology)


@pytest.mark.parametrize("softmaxOnTop", [True, False])
def test_a_residual_network_agrees_under_either_loss(softmaxOnTop):
    assert_agrees(mlp([4, 6, 6, 5, 3], softmaxOnTop, "gelu", dropout=0.2, residual=True))


def test_tied_frozen_and_computed_weights_agree():
    x, tied = g.Input(4), g.shared(np.eye(4))
    frozen = g.shared(np.arange(12.0).reshape(4, 3) / 9, trainable=False)
    assert_agrees(FeedForwardTopology.fromGraph(g.tanh(x @ tied) @ (tied - g.mean(tied)) @ frozen))


@pytest.mark.parametrize("rows", [1, 40])
def test_outputs_match_straight_line_numpy_for_any_number_of_rows(rows):
    topology = mlp([4, 5, 3])
    weights = np.random.default_rng(2).normal(size=topology.numWeights)
    w1, b1, w2, b2 = topology.split(weights)
    logits = expit(((ROWS - ROWS.mean(0)) / ROWS.std(0))[:rows] @ w1 + b1) @ w2 + b2
    got = score(to_onnx(topology, weights, SCALING), ROWS[:rows])
    assert list(got) == ["rawPrediction", "probability", "prediction"]
    np.testing.assert_allclose(got["rawPrediction"], logits, atol=1e-12)
    np.testing.assert_allclose(got["probability"], softmax(logits, 1), atol=1e-12)


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(("centre", "unit"), [(1.7e12, 20), (0, 1e60), (0, 1e-60)])
def test_features_that_float32_cannot_hold_survive(width, centre, unit):
    rows = centre + unit * ROWS[:, :width]
    assert_agrees(mlp([width, 5, 3]), rows, Scaling.of(Moments.of(rows)))


def test_extreme_logits_give_probabilities_that_add_up():
    got = score_logits([[-50, -50 + np.log(3)], [-800, -900], [900, -900]], softmaxOnTop=False)
    np.testing.assert_allclose(got["probability"], [[0.25, 0.75], [0.5, 0.5], [1, 0]], atol=1e-6)
    got = score_logits([[-800, -900], [900, 900]])
    np.testing.assert_allclose(got["probability"], [[1, 0], [0.5, 0.5]], atol=1e-12)


def test_thresholds_divide_the_probabilities():
    logits = np.log([[0.5, 0.3, 0.2], [0.9, 0.05, 0.05], [0.1, 0.8, 0.1]])
    assert score_logits(logits, thresholds=[1, 1, 0.2])["prediction"].tolist() == [2, 0, 1]


def test_a_threshold_of_zero_wins_unless_its_probability_is_zero():
    got = score_logits([[-200, 0, 1], [-2000, 0, 1]], thresholds=np.array([0, 0.5, 0.5]))
    assert got["prediction"].tolist() == [0, 2]


def test_a_layer_of_the_users_own_is_refused_by_name():
    class Softer(g.Sigmoid):
        pass

    topology = FeedForwardTopology([Affine(4, 3), Softer(), g.softmax_cross_entropy])
    with pytest.raises(InputError, match="Softer is not a built-in layer"):
        to_onnx(topology, topology.initialWeights(), SCALING)


def test_a_missing_onnx_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install 'spark-mlp\[onnx\]'"):
        to_onnx(mlp([4, 3]), np.zeros(15), SCALING)
