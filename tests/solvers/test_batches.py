"""Which rows each step draws."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_mlp.solvers.batches import Batches


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.integers(1, 300), st.integers(1, 40), st.integers(-(2**63), 2**63), st.integers(0, 3))
def test_an_epoch_uses_each_row_once_in_even_ascending_batches(rows, steps, seed, epoch):
    batches = Batches(rows, steps, seed)
    drawn = [batches.positions(epoch * steps + step).tolist() for step in range(steps)]
    assert sorted(sum(drawn, [])) == list(range(rows))
    assert all(batch == sorted(batch) for batch in drawn)
    assert max(map(len, drawn)) - min(map(len, drawn)) <= 1


def test_every_batch_of_sorted_rows_has_the_class_shares_of_the_whole():
    labels, batches = np.repeat([0, 1, 2], [703, 204, 93]), Batches(1000, 10, seed=0)
    counts = np.array([np.bincount(labels[batches.positions(step)]) for step in range(30)])
    assert np.abs(counts - [70.3, 20.4, 9.3]).max() < 2


def test_batches_differ_by_epoch_and_seed_and_not_by_the_order_of_asking():
    batches, steps = Batches(1000, 10, seed=0), range(0, 200, 10)
    forwards = [tuple(batches.positions(step)) for step in steps]
    assert [tuple(batches.positions(step)) for step in reversed(steps)] == forwards[::-1]
    assert len({*forwards, tuple(Batches(1000, 10, seed=1).positions(0))}) == 21
