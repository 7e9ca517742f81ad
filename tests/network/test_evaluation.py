"""Sums and outputs over blocks, whatever their sizes, storage and precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, log_softmax

from spark_mlp import graph as g
from spark_mlp.network import Affine, FeedForwardTopology
from spark_mlp.network.blocks import Block, Sums, add_sums, densify_if_faster, stack_blocks
from spark_mlp.network.evaluation import LossEvaluator, OutputEvaluator
from spark_mlp.network.scaling import Moments, Scaling

mlp = FeedForwardTopology.multiLayerPerceptron
STORAGES = [np.asarray, sparse.csr_array]


def wide_and_deep():
    x, tied = g.Input(6), g.shared(np.eye(3))
    deep = g.gelu(g.tanh(x[:, 3:] @ tied) @ tied)
    return FeedForwardTopology.fromGraph(Affine(9, 3)(g.concatenate(x, deep)) + x[:, :3])


TOPOLOGIES = {
    "linear": mlp([6, 3]),
    **{name: mlp([6, 5, 4, 3], activation=name) for name in ["sigmoid", "tanh", "relu", "gelu"]},
    "squared error": mlp([6, 5, 3], softmaxOnTop=False),
    "residual dropout": mlp([6, 4, 4, 2, 3], activation="tanh", dropout=0.3, residual=True),
    "wide and deep": wide_and_deep(),
}


def make_block(rows, storage=np.asarray, dtype=float, density=0.5):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rows, 6)) * (rng.random((rows, 6)) < density)
    return Block(storage(features.astype(dtype)), rng.integers(3, size=rows), rng.random(rows))


def make_weights(topology):
    return np.random.default_rng(1).normal(0, 0.7, topology.numWeights)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_the_gradient_matches_finite_differences(name, storage):
    topology, block = TOPOLOGIES[name], make_block(11, storage)
    evaluator, weights = LossEvaluator(topology, float), make_weights(topology)

    def sums(at):
        return evaluator.sums(at, [block], rng=np.random.default_rng(0))

    nudges = np.eye(len(weights)) * 1e-6
    measured = [(sums(weights + n).loss - sums(weights - n).loss) / 2e-6 for n in nudges]
    np.testing.assert_allclose(sums(weights).gradient, measured, atol=1e-7)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_float32_stays_close_to_dense_float64(name, storage):
    topology = TOPOLOGIES[name]
    weights, narrow = make_weights(topology), make_block(300, storage, np.float32)
    loss, gradient = LossEvaluator(topology, "float32").sums(weights, [narrow]).means()
    expected = LossEvaluator(topology, float).sums(weights, [make_block(300)]).means()
    assert loss == pytest.approx(expected[0], rel=1e-5)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-5)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(STORAGES)), max_size=6))
def test_sums_do_not_depend_on_how_rows_are_cut_or_stored(pieces):
    topology = TOPOLOGIES["relu"]
    pieces = [*pieces, (1, np.asarray)]
    whole, weights = make_block(sum(rows for rows, _ in pieces)), make_weights(topology)
    blocks, start = [], 0
    for rows, storage in pieces:
        block = whole.take(slice(start, start := start + rows))
        blocks.append(block._replace(features=storage(block.features)))
    expected = LossEvaluator(topology, float).sums(weights, [whole])
    evaluator = LossEvaluator(topology, float)
    for got in (
        evaluator.sums(weights, blocks),
        evaluator.sums(weights, [stack_blocks(blocks)]),
        add_sums([evaluator.sums(weights, [block]) for block in blocks]),
    ):
        assert got[:2] == pytest.approx(expected[:2])
        np.testing.assert_allclose(got.gradient, expected.gradient, atol=1e-10)


@pytest.mark.parametrize("density", [0.5, 0.02])
@pytest.mark.parametrize("storage", STORAGES)
def test_more_rows_than_a_block_holds_match_straight_line_numpy(storage, density):
    topology, rows = mlp([6, 20, 3]), 20_001
    weights, (x, labels, row_weights) = make_weights(topology), make_block(rows, density=density)
    w1, b1, w2, b2 = topology.split(weights)
    logs = log_softmax(expit(x @ w1 + b1) @ w2 + b2, 1)
    sums = LossEvaluator(topology, float).sums(weights, [Block(storage(x), labels, row_weights)])
    assert sums.loss == pytest.approx(-logs[range(rows), labels] @ row_weights)
    np.testing.assert_allclose(sums.gradient[-3:], row_weights @ (np.exp(logs) - np.eye(3)[labels]))

    scaling = Scaling.of(Moments.of(x))
    hidden = expit((x - scaling.shift) / scaling.scale @ w1 + b1)
    evaluator = OutputEvaluator(topology, [topology.hidden[-1], topology.logits])
    for got, expected in zip(
        evaluator.values(weights, storage(x), scaling), [hidden, hidden @ w2 + b2]
    ):
        np.testing.assert_allclose(got, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["sigmoid", "squared error"])
def test_a_row_weight_of_two_repeats_a_row_and_zero_drops_it(name):
    topology, (features, labels, _) = TOPOLOGIES[name], make_block(3)
    evaluator, weights = LossEvaluator(topology, float), make_weights(topology)
    weighted = evaluator.sums(weights, [Block(features, labels, np.array([2.0, 0, 1]))])
    repeated = evaluator.sums(weights, [Block(features, labels).take(np.array([0, 0, 2]))])
    assert weighted[:2] == pytest.approx(repeated[:2])
    np.testing.assert_allclose(weighted.gradient, repeated.gradient)


def test_sums_leave_their_inputs_and_earlier_results_alone():
    topology, block = TOPOLOGIES["wide and deep"], make_block(9)
    evaluator, weights = LossEvaluator(topology, float), make_weights(topology)
    for array in (weights, *block):
        array.flags.writeable = False
    first = evaluator.sums(weights, [block])
    kept = first.gradient.copy()
    add_sums([first, evaluator.sums(weights * 2, [block]), first])
    np.testing.assert_array_equal(first.gradient, kept)
    assert evaluator.sums(weights, [block], with_gradient=False) == (*first[:2], None, 0)


def test_no_rows_give_empty_sums():
    assert LossEvaluator(mlp([6, 3]), float).sums(np.zeros(21), [make_block(0)]) == Sums()
    assert add_sums([]) == Sums()


def test_many_float32_sums_add_up_in_float64():
    parts = [Sums(1, 2, np.array([value], np.float32), 3) for value in [2**24, 1, 1]]
    assert add_sums(parts) == (3, 6, [2**24 + 2], 9)


def test_only_well_filled_sparse_rows_become_dense():
    assert sparse.issparse(densify_if_faster(sparse.csr_array(np.eye(17))))
    np.testing.assert_array_equal(densify_if_faster(sparse.csr_array(np.eye(16))), np.eye(16))
