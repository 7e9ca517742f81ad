"""Small seeded data, and a plain numpy network to compare with."""

import os
import subprocess
import sys
import sysconfig
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
from pyspark.ml.linalg import Vectors
from scipy.special import expit, softmax

ROOT = Path(__file__).parents[1]


def clusters(rows=120, width=4, classes=3, seed=0, spread=3.0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = np.random.default_rng(1).normal(size=(classes, width)) * spread
    return rng.normal(size=(rows, width)) + centres[y], y


def frame(spark, x, y, sizes=None, **extra):
    """A DataFrame of dense vectors; with `sizes`, in partitions of just these many rows."""
    columns = [[Vectors.dense(row) for row in x], np.asarray(y, float).tolist()]
    rows = list(zip(*columns, *(np.asarray(values).tolist() for values in extra.values())))
    names = ["features", "label", *extra]
    if sizes is None:
        return spark.createDataFrame(rows, names)
    parts = [rows[start:stop] for start, stop in pairwise([0, *np.cumsum(sizes)])]
    spread = spark.sparkContext.parallelize(parts, len(parts)).flatMap(iter)
    return spark.createDataFrame(spread, spark.createDataFrame(rows[:1], names).schema)


def column(df, name):
    values = [row[0] for row in df.select(name).collect()]
    return np.array([v.toArray() if hasattr(v, "toArray") else v for v in values])


def plain_probabilities(layers, weights, x):
    for index, (before, after) in enumerate(pairwise(layers)):
        matrix, biases, weights = np.split(weights, [before * after, (before + 1) * after])
        x = (expit(x) if index else x) @ matrix.reshape(before, after) + biases
    return softmax(x, axis=1)


def plain_loss(layers, weights, x, y, row_weights=None):
    labelled = plain_probabilities(layers, weights, x)[np.arange(len(y)), y]
    return np.average(-np.log(labelled), weights=row_weights)


def run_python(code, cwd, check=True, **environment):
    """Run code in a new process that has no session yet, and return that process."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SPARK_C", "PYSPARK_G"))}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=inherited | {"PYTHONPATH": str(ROOT)} | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def bare_python(folder):
    """A Python for executors that has our dependencies, but not our package."""
    python, libraries = Path(folder, "python"), sysconfig.get_path("purelib")
    command = f'PYTHONPATH="$PYTHONPATH:{libraries}" exec "{sys.executable}" -S "$@"'
    python.write_text(f"#!/bin/sh\n{command}\n")
    python.chmod(0o755)
    return str(python)
