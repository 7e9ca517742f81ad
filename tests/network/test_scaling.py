"""Column statistics, standardisation, and folding it into the first layer."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from spark_mlp import graph as g
from spark_mlp.graph.plan import dense
from spark_mlp.network import Affine, FeedForwardTopology
from spark_mlp.network.folding import first_layers, fold, mute, unfold
from spark_mlp.network.scaling import Moments, Scaling

STORAGES = [np.asarray, sparse.csr_array]
quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
cuts = st.lists(st.tuples(st.integers(1, 20), st.sampled_from(STORAGES)), min_size=1, max_size=5)


def merged(rows, row_weights, pieces):
    parts, start = [], 0
    for count, storage in pieces:
        span = slice(start, start := start + count)
        parts.append(Moments.of(storage(rows[span]), row_weights[span]))
    return reduce(Moments.merge, parts)


@quick
@given(cuts, st.integers(0, 2**16))
def test_moments_match_numpy_however_rows_are_cut_or_stored(pieces, seed):
    rng, count = np.random.default_rng(seed), sum(rows for rows, _ in pieces)
    rows = rng.normal(3, 2, (count, 4)) * (rng.random((count, 4)) < [1, 0.7, 0.1, 0])
    row_weights = rng.uniform(0.1, 3, count)
    moments, mean = merged(rows, row_weights, pieces), np.average(rows, 0, row_weights)
    assert moments.row_weight == pytest.approx(row_weights.sum())
    np.testing.assert_allclose(moments.mean, mean, atol=1e-12)
    np.testing.assert_allclose(moments.squares, row_weights @ (rows - mean) ** 2, atol=1e-10)
    np.testing.assert_allclose(moments.zeros, row_weights @ (rows == 0), atol=1e-10)


@quick
@given(cuts, st.floats(-1e100, 1e100), st.integers(0, 2**16))
def test_a_constant_column_keeps_scale_one(pieces, value, seed):
    count = sum(rows for rows, _ in pieces)
    row_weights = np.random.default_rng(seed).uniform(0.1, 3, count)
    moments = merged(np.full((count, 1), value), row_weights, pieces)
    assert moments.constant.all()
    scaling = Scaling.of(moments)
    assert scaling.scale == 1
    assert scaling.shift == pytest.approx(value, rel=0, abs=1e-300)


@pytest.mark.parametrize("storage", STORAGES)
def test_scaling_matches_scikit_learn(storage):
    rng = np.random.default_rng(0)
    rows, row_weights = rng.normal([5, -1, 0], [1, 100, 1e-3], (30_000, 3)), rng.random(30_000)
    expected = StandardScaler().fit(rows, sample_weight=row_weights).transform(rows)
    scaled = Scaling.of(Moments.of(storage(rows), row_weights)).apply(storage(rows), float)
    np.testing.assert_allclose(dense(scaled), expected, atol=1e-9)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_timestamp_is_scaled_before_it_is_narrowed(storage):
    offsets = np.random.default_rng(0).integers(-40, 41, (500, 1))
    rows = storage(1.7e12 + offsets)
    scaled = Scaling.of(Moments.of(rows)).apply(rows, np.float32)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(dense(scaled), (offsets - offsets.mean()) / offsets.std(), atol=1e-4)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_mostly_zero_column_keeps_its_zeros_and_a_half_zero_one_does_not(storage):
    rows = storage([[0.0, 0, 0], [0, 0, 0], [0, 6, 0], [-5, 6, 0]])
    scaled = Scaling.of(Moments.of(rows)).apply(rows, float)
    assert sparse.issparse(scaled) == sparse.issparse(rows)
    np.testing.assert_allclose(dense(scaled), [[0, -1, 0], [0, -1, 0], [0, 1, 0], [-1, 1, 0]])


def test_stored_zeros_count_as_zeros():
    assert Moments.of(sparse.csr_array(([0.0, 2.0], [0, 0], [0, 1, 2, 2]))).zeros.tolist() == [2]


ROWS = np.random.default_rng(0).normal([5, -1, 0, 40], [1, 10, 0.1, 3], (20, 4))
SCALING = Scaling.of(Moments.of(ROWS))


def test_one_scaling_after_another_equals_it_alone():
    earlier, out = Scaling.of(Moments.of(ROWS[:5])), np.empty((20, 4))
    SCALING.after(earlier).apply(earlier.apply(ROWS, float), float, out)
    np.testing.assert_allclose(out, (ROWS - ROWS.mean(0)) / ROWS.std(0))


def topology_of(build):
    return FeedForwardTopology.fromGraph(build(g.Input(4)))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: Affine(5, 3)(g.tanh(Affine(4, 5)(x))),
        lambda x: Affine(4, 3)(x) + g.relu(Affine(2, 3)(x[:, 1:][:, :-1])),
    ],
)
def test_folded_weights_give_on_raw_rows_what_the_others_give_on_scaled_ones(build):
    topology = topology_of(build)
    weights = np.random.default_rng(1).normal(size=topology.numWeights)
    folded = fold(topology, weights, SCALING)
    expected = topology.predict(weights, (ROWS - ROWS.mean(0)) / ROWS.std(0))
    np.testing.assert_allclose(topology.predict(folded, ROWS), expected)
    np.testing.assert_allclose(unfold(topology, folded, SCALING), weights)


TIED = g.shared(np.eye(4))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x @ TIED,
        lambda x: Affine(4, 4)(x) + x,
        lambda x: Affine(4, 3)(g.tanh(x)),
        lambda x: g.Linear(x, TIED, g.shared(np.zeros(4))) @ TIED,
        lambda x: g.Linear(x, TIED, g.shared(0.0)),
        lambda x: g.Linear(x, TIED, np.zeros(4)),
    ],
)
def test_a_network_that_cannot_absorb_a_scaling_has_no_first_layers(build):
    assert first_layers(topology_of(build)) == []


def test_a_muted_feature_changes_no_result():
    topology = topology_of(lambda x: Affine(4, 3)(x) + Affine(2, 3)(x[:, 2:]))
    weights = topology.initialWeights()
    mute(topology, weights, np.array([False, False, True, False]))
    before, muted, other = topology.predict(weights, [[1, 1, 1, 1], [1, 1, 99, 1], [1, 1, 1, 2]])
    np.testing.assert_allclose(muted, before)
    assert not np.allclose(other, before)


def test_muting_leaves_weights_that_the_user_gave():
    topology = topology_of(lambda x: g.Linear(x, TIED, g.shared(np.zeros(4))))
    weights = topology.initialWeights()
    mute(topology, weights, np.ones(4, bool))
    np.testing.assert_array_equal(topology.split(weights)[0], np.eye(4))
