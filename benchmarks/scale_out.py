"""A standalone cluster on one machine, with a network namespace for the driver and each worker.

It needs root and iproute2. Each worker has its own disk, and our dependencies but not our package.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pyspark

from benchmarks import data
from benchmarks.harness import accuracy, frame, report, session, timed
from spark_mlp import ANNGradient, FeedForwardTopology, MultilayerPerceptronClassifier
from spark_mlp.engines import costs
from tests.samples import bare_python

BRIDGE, DRIVER, WORKERS = "mlp-bridge", "10.77.0.1", ["10.77.0.2", "10.77.0.3"]
MASTER = f"spark://{DRIVER}:7177"


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


def _start(undo, command, log, **environment):
    output = undo.enter_context(open(log, "w"))  # noqa: SIM115
    process = psutil.Popen(
        command, env=os.environ | environment, stdout=output, stderr=output, cwd=log.parent
    )
    undo.callback(lambda: [each.kill() for each in [*process.children(recursive=True), process]])


@contextmanager
def standalone():
    home = Path(pyspark.__path__[0])
    launch = f"{home}/bin/spark-class org.apache.spark.deploy"
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        os.environ.pop("PYTHONPATH", None)
        os.environ.update(
            SPARK_HOME=str(home), SPARK_LOCAL_IP=DRIVER, PYSPARK_PYTHON=bare_python(folder)
        )
        _ip("link set lo up")
        _ip(f"link add {BRIDGE} type bridge")
        undo.callback(_ip, f"link del {BRIDGE}")
        _ip(f"address add {DRIVER}/24 dev {BRIDGE}")
        _ip(f"link set {BRIDGE} up")
        _start(
            undo,
            f"{launch}.master.Master --host {DRIVER} --port 7177".split(),
            folder / "master.log",
        )
        (disk := folder / "disk").mkdir()
        for number, address in enumerate(WORKERS):
            name = f"mlp-worker{number}"
            _ip(f"netns add {name}")
            undo.callback(_ip, f"netns del {name}")
            _ip(f"link add {name} type veth peer name eth0 netns {name}")
            undo.callback(_ip, f"link del {name}")
            _ip(f"link set {name} master {BRIDGE} up")
            for command in (
                f"address add {address}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                _ip(f"-n {name} {command}")
            worker = f"{launch}.worker.Worker --cores 1 --memory 3g --work-dir {disk} {MASTER}"
            command = [
                "ip",
                "netns",
                "exec",
                name,
                "sh",
                "-c",
                f"mount -t tmpfs own {disk} && exec {worker}",
            ]
            _start(
                undo,
                command,
                folder / f"{name}.log",
                SPARK_LOCAL_IP=address,
                SPARK_LOCAL_DIRS=str(disk),
            )
        spark = session(MASTER, **{"spark.executor.memory": "2g", "spark.driver.host": DRIVER})
        undo.callback(spark.stop)
        while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() <= len(WORKERS):
            time.sleep(0.5)
        yield spark


def fits(spark):
    split = data.load("letter")
    train, test = frame(spark, split.x, split.y), frame(spark, split.test_x, split.test_y)
    spark.conf.set("spark.mlp.tasks", len(WORKERS))
    for engine in ("resident", "tree", "driver"):
        estimator = MultilayerPerceptronClassifier(layers=[16, 64, 26], engine=engine)
        estimator.fit(test, {estimator.maxIter: 3})
        seconds, model = timed(lambda e=estimator: e.fit(train))
        yield {"letter 16-64-26": engine, "seconds": seconds, "accuracy": accuracy(model, test)}


def _traffic():
    counters = psutil.net_io_counters(pernic=True)[BRIDGE]
    return counters.bytes_recv, counters.bytes_sent, time.perf_counter()


def rounds(spark):
    """Rounds over so few rows that nearly all of their time is communication."""
    split = data.blobs(64 * 128, 100, 2)
    for engine, tasks in [("resident", 1), ("resident", 2), ("tree", 2), ("tree", 8), ("tree", 64)]:
        spark.conf.set("spark.mlp.tasks", tasks)
        df = frame(spark, split.x[: tasks * 128], split.y[: tasks * 128], cached=False)
        spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 128)  # a parcel a task
        for hidden in ([10], [300, 230], [1000, 900]):
            topology = FeedForwardTopology.multiLayerPerceptron([100, *hidden, 2])
            weights, count = (
                topology.initialWeights(),
                50 if engine == "resident" else max(2, 32 // tasks),
            )
            with ANNGradient(topology, df, dtype="float32", engine=engine) as gradient:
                gradient(weights)
                before = _traffic()
                for _ in range(count):
                    gradient(weights)
                received, sent, seconds = ((b - a) / count for a, b in zip(before, _traffic()))
            size = 4 * topology.numWeights
            first, units = 100 * hidden[0], sum(hidden) + 2
            work = costs.arithmetic_seconds(
                tasks * 128, 100, 100, first, topology.numWeights, units
            )
            modelled = costs.round_seconds(engine, costs.Demand(1, work, 0, size), tasks)
            yield {
                "engine": engine, "tasks": tasks, "weights": topology.numWeights,
                "depth": costs.tree_depth(tasks, size) if engine == "tree" else None,
                "ms a round": 1000 * seconds,
                "model's ms": 1000 * modelled if tasks <= len(WORKERS) else None,
                "MB to the driver": received / 1e6, "MB from it": sent / 1e6,
            }  # fmt: skip


def projection():
    """The cost model's round for 100M rows of 784 features, on executors of 4 cores."""
    for weights, first, units in ((101_770, 100_352, 138), (11_972_510, 1_960_000, 7_510)):
        for what, rows in (("all rows", 1e8), ("batch of 32,768", 32_768)):
            arithmetic = costs.arithmetic_seconds(rows, 784, 784, first, weights, units)
            demand = costs.Demand(100, arithmetic, 0, 4 * weights)
            for executors in (10, 100, 1000):
                row = {"weights": weights, "round": what, "executors": executors}
                for engine in ("resident", "tree"):
                    tasks = costs.best_tasks(engine, demand, 4 * executors)
                    row |= {
                        f"{engine} tasks": tasks,
                        f"{engine} s": costs.round_seconds(engine, demand, tasks),
                    }
                yield row | {"depth": costs.tree_depth(tasks, 4 * weights)}


if __name__ == "__main__" and sys.argv[1:] == ["inside"]:
    with standalone() as spark:
        report("standalone", fits(spark))
        report("rounds", rounds(spark))
elif __name__ == "__main__":
    for package in ("libopenblas0-pthread", "r-cran-mlbench"):
        data.debian(package)  # the namespaces have no way out
    _ip("netns add mlp-driver")
    try:
        _ip(f"netns exec mlp-driver {sys.executable} -m benchmarks.scale_out inside")
    finally:
        _ip("netns del mlp-driver")
    report("projection", projection())
