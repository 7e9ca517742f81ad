"""The record of a run, and when it stops."""

import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_mlp.errors import TrainingError
from spark_mlp.solvers.monitor import Monitor, State


def recorded(losses, weights=(0.0,), **options):
    monitor = Monitor(State(np.array(weights)), 10, **options)
    for loss in losses:
        monitor.record(loss)
    return monitor


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=15), st.integers(1, 5))
def test_a_run_stops_after_patience_iterations_without_a_new_best(losses, patience):
    state = State(np.zeros(1))  # its one weight counts the iterations
    monitor = Monitor(state, len(losses), lambda weights: losses[int(weights[0]) - 1], patience)
    monitor.record(1.0)
    while monitor.running:
        state.weights += 1
        monitor.record(1.0)

    best, waited = 1, 0
    for last, loss in enumerate(losses[1:], 2):
        best, waited = (last, 0) if loss < losses[best - 1] else (best, waited + 1)
        if waited == patience:
            break
    assert state.iterations == best + waited
    assert monitor.reason == ("earlyStopping" if waited == patience else "maxIter")
    assert monitor.result(chance=1) == best


def test_a_loss_may_rise_to_twice_that_of_chance_and_no_further():
    assert recorded([0.1, 1.3], weights=[7.0]).result(chance=0.7) == 7
    with pytest.raises(TrainingError, match="rose from 0.1 to 1.5 after 1 iterations"):
        recorded([0.1, 1.5]).result(chance=0.7)


def test_weights_that_are_not_finite_are_never_returned():
    with pytest.raises(TrainingError, match="diverged"):
        recorded([1.0, 0.5], weights=[1, np.inf]).result(chance=1)


def test_a_validation_loss_that_is_not_finite_is_a_divergence():
    with pytest.raises(TrainingError, match="its loss is inf"):
        recorded([1.0, 0.5], validate=lambda weights: np.inf)


def test_each_iteration_is_logged_with_its_progress(caplog, monkeypatch):
    logger = logging.getLogger("spark_mlp")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with caplog.at_level(logging.DEBUG, "spark_mlp"):
        recorded([1.0, 0.5], validate=lambda weights: 0.75)
    assert [(record.message, record.progress) for record in caplog.records] == [
        ("Iteration 1/10: loss 0.5, validation loss 0.75", (1, 10))
    ]
