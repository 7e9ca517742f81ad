"""Each fault is done by a task to its own processes, at a point that the test chooses."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyspark import TaskContext, cloudpickle
from pyspark.sql import functions as F

from spark_mlp import Affine, Sigmoid, SoftmaxCrossEntropy, TrainingError, graph
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame

pytestmark = pytest.mark.slow
cloudpickle.register_pickle_by_value(sys.modules[__name__])

X, Y = clusters(400, spread=1)
each_engine = pytest.mark.parametrize("engine", ["tree", "resident"])
each_victim = pytest.mark.parametrize("victim", ["worker", "executor"])


def strike(trigger):
    """If the file exists, one task takes it and does what it says."""
    taken = Path(f"{trigger}.taken")
    try:
        os.rename(trigger if TaskContext.get() else "", taken)
    except OSError:
        return
    me, fault = psutil.Process(), taken.read_text()
    taken.write_text(str(me.pid))
    if fault == "executor":
        next(parent for parent in me.parents() if parent.name() == "java").kill()
    me.send_signal(signal.SIGSTOP if fault == "freeze" else signal.SIGKILL)


class Saboteur(graph.Layer):
    def __init__(self, trigger):
        self.trigger = trigger

    def forward(self, step):
        strike(self.trigger)
        return step.inputs[0]

    def backward(self, step, index, gradient, out):
        return gradient


@pytest.fixture
def trigger(tmp_path):
    return tmp_path / "trigger"


def struck(trigger):
    return not trigger.exists() and Path(f"{trigger}.taken").exists()


def estimator(trigger, engine, **params):
    layers = [Affine(4, 5), Saboteur(str(trigger)), Sigmoid(), Affine(5, 3), SoftmaxCrossEntropy()]
    return Classifier(topology=layers, engine=engine, **{"maxIter": 8, "dtype": "float64"} | params)


@contextmanager
def after_iteration(number, action):
    def hook(record):
        if getattr(record, "progress", [0])[0] == number:
            action()
        return True

    log = logging.getLogger("spark_mlp")
    log.setLevel("DEBUG")
    log.addFilter(hook)
    try:
        yield
    finally:
        log.removeFilter(hook)


def assert_undisturbed(model, trigger, df, **params):
    assert struck(trigger)
    calm = estimator(trigger, "driver", **params).fit(df)
    np.testing.assert_allclose(model.weights, calm.weights, atol=1e-8)


@each_engine
@each_victim
def test_a_kill_in_training_changes_nothing(spark, trigger, engine, victim):
    df = frame(spark, X, Y, [150, 250])
    params = {"solver": "adam", "batchSize": 400} if victim == "worker" else {}
    with after_iteration(3, lambda: trigger.write_text(victim)):
        model = estimator(trigger, engine, **params).fit(df)
    assert_undisturbed(model, trigger, df, **params)


@each_engine
@each_victim
def test_a_kill_in_loading_changes_nothing(spark, trigger, engine, victim):
    df, path = frame(spark, X, Y, [150, 250]), str(trigger)
    risky = df.withColumn("label", F.udf(lambda label: strike(path) or label, "double")("label"))
    trigger.write_text(victim)
    assert_undisturbed(estimator(trigger, engine).fit(risky), trigger, df)


@each_victim
def test_a_kill_in_scoring_loses_and_repeats_no_row(spark, trigger, victim):
    df = frame(spark, X, Y, [150, 250])
    model = estimator(trigger, "driver").fit(df)
    trigger.write_text(victim)
    found = column(model.transform(df), "probability")
    assert struck(trigger)
    np.testing.assert_allclose(found, [model.predictProbability(row) for row in X])


@each_engine
def test_rows_that_come_back_different_are_all_read_again(spark, trigger, engine, caplog):
    coin = F.udf(lambda: os.urandom(1)[0] > 64, "boolean").asNondeterministic()
    df = frame(spark, X, Y, [200, 200])
    with after_iteration(3, lambda: trigger.write_text("executor")):
        model = estimator(trigger, engine, maxIter=15).fit(df.where(coin()))
    assert "must be read again" in caplog.text
    assert model.summary().totalIterations > 3
    calm = estimator(trigger, "driver", maxIter=15).fit(df)
    assert model.evaluate(df).accuracy > calm.evaluate(df).accuracy - 0.04


@each_engine
def test_a_frozen_worker_ends_in_recovery(spark, trigger, engine, caplog):
    df = frame(spark, X, Y, [150, 250])
    estimator(trigger, engine).fit(df)  # warm workers, so that no slow start widens the deadline
    spark.conf.set("spark.mlp.roundTimeout", "4")
    try:
        with after_iteration(3, lambda: trigger.write_text("freeze")):
            model = estimator(trigger, engine).fit(df)
    finally:
        spark.conf.unset("spark.mlp.roundTimeout")
        with suppress(psutil.Error):
            psutil.Process(int(Path(f"{trigger}.taken").read_text())).kill()
    assert "did not answer" in caplog.text
    assert_undisturbed(model, trigger, df)


def endless(engine):
    return Classifier(solver="gd", tol=0, maxIter=10**8, engine=engine)


@pytest.mark.parametrize("engine", ["tree", "resident", "driver"])
def test_ctrl_c_stops_a_fit_and_leaves_the_session_usable(spark, engine):
    df, timer = frame(spark, X, Y), threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT))
    with after_iteration(3, timer.start), pytest.raises(KeyboardInterrupt):
        endless(engine).fit(df)
    assert Classifier(maxIter=2, engine=engine).fit(df).summary().totalIterations == 2


@pytest.mark.parametrize("engine", ["tree", "resident", "driver"])
def test_cancelling_the_job_group_stops_a_fit(spark, engine):
    sc, df, stopped = spark.sparkContext, frame(spark, X, Y), threading.Event()

    def cancel():  # Spark ignores a cancellation that falls between two jobs
        while not stopped.wait(0.7):
            sc.cancelJobGroup("fit")

    sc.setJobGroup("fit", "a fit")
    canceller = threading.Thread(target=cancel, daemon=True)
    with after_iteration(3, canceller.start), pytest.raises(TrainingError, match="cancelled"):
        endless(engine).fit(df)
    stopped.set()
    sc.setJobGroup("other", "the next fit")
    assert Classifier(maxIter=2, engine=engine).fit(df).summary().totalIterations == 2


def test_auto_takes_the_tree_when_the_slots_are_busy(spark, monkeypatch, tmp_path):
    def occupy(_):
        (tmp_path / "busy").touch()
        while not (tmp_path / "done").exists():
            time.sleep(0.1)

    hog = threading.Thread(target=spark.sparkContext.parallelize([0], 1).foreach, args=[occupy])
    hog.start()
    while not (tmp_path / "busy").exists():
        time.sleep(0.1)
    monkeypatch.setattr("spark_mlp.engines.choice.fits_on_driver", lambda *_: False)
    try:
        assert Classifier(maxIter=10).fit(frame(spark, X, Y)).getEngine() == "tree"
    finally:
        (tmp_path / "done").touch()
        hog.join()


def test_the_package_ships_itself(spark):
    Classifier(maxIter=1).fit(frame(spark, X, Y))
    (home,) = (
        spark.sparkContext.parallelize([0], 1)
        .map(lambda _: __import__("spark_mlp").__file__)
        .collect()
    )
    assert ".zip/" in home
