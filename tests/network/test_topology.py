"""Topologies: their layout, their starting weights and the mistakes they refuse."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.neural_network import MLPClassifier

from spark_mlp import graph as g
from spark_mlp.errors import InputError
from spark_mlp.network import Affine, FeedForwardTopology, Residual, Sigmoid, SoftmaxCrossEntropy

mlp, from_graph = FeedForwardTopology.multiLayerPerceptron, FeedForwardTopology.fromGraph
ROWS, LABELS = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3


def test_weights_are_laid_out_as_mllibs():
    topology = FeedForwardTopology([Affine(2, 3), Sigmoid(), Affine(3, 2), SoftmaxCrossEntropy()])
    weights = np.arange(17.0)
    views = topology.split(weights)
    assert [view.tolist() for view in views] == [
        [[0, 1, 2], [3, 4, 5]], [6, 7, 8], [[9, 10], [11, 12], [13, 14]], [15, 16],
    ]  # fmt: skip
    assert all(np.shares_memory(view, weights) for view in views)
    assert topology.penalized().tolist() == [True] * 6 + [False] * 3 + [True] * 6 + [False] * 2
    assert repr(topology) == "FeedForwardTopology(2 features, 2 classes, 17 weights)"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("ours", "theirs"), [("sigmoid", "logistic"), ("tanh",) * 2, ("relu",) * 2]
)
def test_outputs_loss_and_gradient_match_scikit_learn(ours, theirs):
    peer = MLPClassifier(
        [6, 5], theirs, solver="sgd", alpha=0, momentum=0, learning_rate_init=1, random_state=0
    ).partial_fit(ROWS, LABELS, classes=[0, 1, 2])

    def flat():
        return np.concatenate([np.append(w, b) for w, b in zip(peer.coefs_, peer.intercepts_)])

    topology, weights = mlp([4, 6, 5, 3], activation=ours), flat()
    np.testing.assert_allclose(topology.predict(weights, ROWS), peer.predict_proba(ROWS))
    loss, gradient = topology.lossAndGradient(weights, ROWS, LABELS)
    assert loss == pytest.approx(peer.partial_fit(ROWS, LABELS).loss_)
    np.testing.assert_allclose(gradient, weights - flat(), atol=1e-12)


def test_without_softmax_the_outputs_are_sigmoids():
    topology = mlp([4, 3], softmaxOnTop=False)
    w, b = topology.split(weights := np.linspace(-1, 1, 15))
    np.testing.assert_allclose(topology.predict(weights, ROWS), expit(ROWS @ w + b))


def test_residual_layers_add_their_input_through_a_shortcut_if_the_width_changes():
    topology = mlp([4, 5, 5, 2, 3], activation="tanh", residual=True)
    weights = np.random.default_rng(0).normal(size=topology.numWeights)
    w1, b1, w2, b2, w3, b3, short, short_bias, w4, b4 = topology.split(weights)
    h = np.tanh(ROWS @ w1 + b1)
    h = np.tanh(h @ w2 + b2) + h
    h = np.tanh(h @ w3 + b3) + h @ short + short_bias
    np.testing.assert_allclose(topology.predict(weights, ROWS), softmax(h @ w4 + b4, 1))


@pytest.mark.parametrize(("activation", "gain"), [("tanh", 1), ("relu", 2**0.5), ("sigmoid", 1.4)])
def test_starting_weights_suit_the_activation(activation, gain):
    topology = mlp([400, 100, 50], activation=activation)
    w1, b1, w2, b2 = topology.split(topology.initialWeights())
    assert (w1.std(), w2.std()) == pytest.approx((gain / 20, 1 / 10), rel=0.03)
    assert not b1.any() and not b2.any()


def test_starting_weights_follow_the_seed():
    draw = mlp([4, 3]).initialWeights
    assert draw(-7).tolist() == draw(-7).tolist() != draw(7).tolist()


def test_tied_weights_count_once_frozen_ones_not_at_all_and_both_are_copied():
    tied, frozen = g.shared(np.eye(4) / 2), g.shared(np.eye(4, 3), trainable=False)
    topology = from_graph(g.tanh(g.Input() @ tied) @ tied @ frozen)
    tied.set_value(np.zeros((4, 4)))
    frozen.set_value(np.zeros((4, 3)))
    assert topology.numWeights == 16
    expected = softmax(np.tanh(ROWS / 2)[:, :3] / 2, 1)
    np.testing.assert_allclose(topology.predict(topology.initialWeights(), ROWS), expected)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: Affine(7, 3)(x),
        lambda x: Affine(2, 3)(x[:, :2]) + Affine(5, 3)(x[:, 2:]),
        lambda x: Affine(2, 3)(x[:, :2]) + Affine(5, 3)(x[:, 2:7]),
        lambda x: Affine(6, 3)(x[:, :-1]),
        lambda x: Affine(9, 3)(g.concatenate(x, Affine(7, 2)(x))),
    ],
)
def test_the_number_of_features_follows_from_the_graph(build):
    assert from_graph(build(g.Input())).numFeatures == 7


def test_a_very_deep_topology_pickles():
    topology = mlp([4] * 600 + [3], activation="tanh")
    weights, copy = topology.initialWeights(), pickle.loads(pickle.dumps(topology))
    np.testing.assert_array_equal(copy.predict(weights, ROWS), topology.predict(weights, ROWS))


def network(*layers):
    return FeedForwardTopology([*layers, SoftmaxCrossEntropy()])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: FeedForwardTopology([]), "ends in its only loss"),
        (lambda: FeedForwardTopology([Affine(4, 3)]), r"but got \['Affine'\]"),
        (lambda: network(Affine(4, 3), SoftmaxCrossEntropy()), "ends in its only loss"),
        (lambda: network(Affine(4, 5), Sigmoid, Affine(5, 3)), r"layers\[1\] is .*Sigmoid"),
        (lambda: network(Affine(4, 5), Affine(6, 3)), r"Linear \(node 6\) got shapes \(rows, 5\)"),
        (lambda: network(Affine(4, 5), Residual([Affine(5, 3)])), "Plus.*do not broadcast"),
        (lambda: network(Affine(4, 1)), "two or more classes"),
        (lambda: Affine(4, 0), "two positive whole numbers"),
        (lambda: mlp([4]), r"sizes are \[4\]"),
        (lambda: mlp([4, 5, 3], residual=True), "needs two hidden layers"),
        (lambda: mlp([4, 3], activation="rellu"), "Did you mean 'relu'"),
        (lambda: from_graph(g.tanh(g.Input(3))), "has 0 weights"),
        (lambda: from_graph(g.tanh(g.Input(name="x"))), "'x' needs a width"),
        (lambda: from_graph(g.shared(np.eye(2))), "does not depend on an Input"),
        (lambda: from_graph(np.eye(2)), "must end in a node"),
        (lambda: from_graph(Affine(4, 3)(g.Input()) + g.Input(name="y")), "'y' has no value"),
        (lambda: network(Affine(4, 3), g.sum), "Pass the logits, not a loss or a sum"),
        (lambda: network(Affine(4, 3), lambda h: h - g.mean(h, 0)), "Mean.*combines rows"),
        (lambda: mlp([4, 3]).predict(np.zeros(14), ROWS), "Got 14 weights, but the network has 15"),
        (lambda: mlp([4, 3]).predict(np.zeros(15), ROWS[:0]), "one or more rows"),
        (lambda: mlp([5, 3]).predict(np.zeros(18), ROWS), r"\(30, 4\), but need .* of 5 values"),
        (lambda: network(lambda x: x[:, :3], Affine(3, 3)).predict(np.zeros(12), ROWS), "of 3 v"),
        (lambda: mlp([4, 2]).lossAndGradient(np.zeros(10), ROWS, LABELS), "got label 2"),
        (lambda: mlp([4, 3]).lossAndGradient(np.zeros(15), ROWS[:9], LABELS), "each of 9 rows"),
    ],
)
def test_a_mistake_is_refused_with_its_name(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
