"""The loading task, without Spark."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_mlp import DataStacker, FeedForwardTopology
from spark_mlp.engines.loading import Loader
from spark_mlp.engines.work import ALL_ROWS, Stored, Work
from spark_mlp.graph.plan import dense
from spark_mlp.network.scaling import Scaling
from tests.samples import plain_loss


def load(x, y, batch_rows, **settings):
    table = pa.table({"f0": x.tolist(), "label": y * 1.0})
    messages = Loader(DataStacker(), **settings).run(table.to_batches(batch_rows), None)
    *rows, last = (message.to_pylist()[0] for message in messages)
    stored = [Stored(row["start"], row["checksum"], row["data"]) for row in rows]
    return stored, pickle.loads(last["data"])


@given(
    st.integers(0, 999), st.integers(2, 400), st.integers(1, 400), st.sampled_from([0.03, 0.4, 1])
)
def test_any_batching_gives_the_standardised_rows_and_their_loss(seed, rows, batch_rows, density):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5)) * (rng.random((rows, 5)) < density)
    x[:, 0] += 1.7e12 * (density == 1)
    y = rng.integers(3, size=rows)
    stored, census = load(x, y, batch_rows)
    scaling = Scaling.of(census.moments)
    topology = FeedForwardTopology.multiLayerPerceptron([5, 4, 3])
    work, weights = Work(topology, "float32", scaling), topology.initialWeights(seed)

    shards = list(work.shards(stored))
    sums = work.sums(shards, weights, ALL_ROWS)

    expected = (x - scaling.shift) / scaling.scale
    stacked = np.concatenate([dense(shard.block.features) for shard in shards])
    np.testing.assert_allclose(stacked, expected, atol=1e-5)
    assert sums.loss / rows == pytest.approx(plain_loss([5, 4, 3], weights, expected, y), rel=1e-5)
    assert sums.checksum == census.checksum


@given(st.integers(0, 999), st.floats(0.05, 0.9))
def test_the_validation_share_holds_for_each_class_and_leaves_each_a_row(seed, fraction):
    y = np.random.default_rng(seed).permutation([0] * 200 + [1] * 50 + [2])
    _, census = load(np.ones((251, 1)), y, 64, validation_fraction=fraction, seed=seed)
    assert census.rows + census.validation_rows == 251
    assert census.class_weights.min() >= 1
    np.testing.assert_allclose(
        census.class_weights[:2], np.array([200, 50]) * (1 - fraction), atol=2
    )


def test_dense_rows_are_kept_in_half_their_float64_size():
    x = np.random.default_rng(0).normal(size=(2000, 100))
    stored, _ = load(x, np.zeros(2000), 2000)
    assert sum(len(item.data) for item in stored) < 0.52 * x.nbytes
