from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_mlp import InputError
from spark_mlp.engines import choice, costs
from spark_mlp.engines.costs import Demand

SMALL = Demand(rounds=100, round_seconds=0.001, data_bytes=10**6, weight_bytes=10**4)
MEDIUM = Demand(rounds=100, round_seconds=2.0, data_bytes=10**10, weight_bytes=10**6)


def cluster(slots=16, memory=1e11, **facts):
    usual = {"sc": object(), "local": False, "dynamic": False, "encrypts_traffic": False}
    return SimpleNamespace(
        **{**usual, "allows_files": True, **facts},
        slots=lambda: slots,
        memory=lambda: memory,
        driver_cores=lambda: 4,
        number=lambda key, default: default,
    )


def test_small_data_stays_on_the_driver_and_larger_data_is_resident():
    assert choice.choose(cluster(), SMALL)[0] == "driver"
    assert choice.choose(cluster(), MEDIUM)[0] == "resident"


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"dynamic": True}, "dynamic allocation"),
        ({"encrypts_traffic": True}, "encrypts"),
        ({"sc": None}, "Connect"),
        ({"memory": 1e9}, "memory"),
    ],
)
def test_auto_takes_the_tree_where_resident_is_unsafe(facts, reason):
    engine, why = choice.choose(cluster(**facts), MEDIUM)
    assert engine == "tree"
    assert reason in why


def test_auto_takes_the_tree_when_weights_would_swamp_the_drivers_link():
    heavy = Demand(rounds=100, round_seconds=5000, data_bytes=10**11, weight_bytes=5 * 10**7)
    assert choice.choose(cluster(slots=1000, memory=1e13), heavy)[0] == "tree"


def test_asking_for_resident_under_encryption_is_an_error():
    with pytest.raises(InputError, match="not encrypted"):
        choice.check("resident", cluster(encrypts_traffic=True))


@given(st.integers(1, 20_000), st.integers(100, 10**8))
def test_the_driver_receives_a_bounded_number_of_results(tasks, weight_bytes):
    results = costs.tree_shape(tasks, costs.tree_depth(tasks, weight_bytes))[1]
    assert 1 <= results <= costs.FAN_IN


@pytest.mark.parametrize(("tasks", "depth"), [(4, 2), (9, 2), (20, 2), (20, 3)])
def test_the_tree_shape_is_sparks(spark, tasks, depth):
    def add(left, right):
        from pyspark import TaskContext

        return left + right if TaskContext.get() is None else [sum(left + right)]

    ones = spark.sparkContext.parallelize([[1]] * tasks, tasks)
    received = ones.treeAggregate([], add, add, depth)
    assert (sum(received), len(received)) == (tasks, costs.tree_shape(tasks, depth)[1])
