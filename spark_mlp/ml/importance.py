"""Permutation importance, on a random sample whose parts are shuffled and scored by tasks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from scipy import sparse

from spark_mlp.engines import columns, loading
from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.store import Source, gather
from spark_mlp.engines.watchdog import unwrapped
from spark_mlp.errors import InputError
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.scoring import check_declared_width, stacker_for
from spark_mlp.network.blocks import Block, stack_blocks
from spark_mlp.network.limits import LEAST_PROBABILITY
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.network.trained import Scorer

_MULTIPLICATIONS = 5e10  # the sample shrinks, as far as 1,000 rows, to stay near this
_TASK_ROWS = 500  # a task's rows are shuffled repeatedly until it has scored this many
_CHUNK_VALUES = 2**21


def _group_of_feature(groups: Sequence[Sequence[int]], width: int) -> np.ndarray:
    """Each feature's group; -1 for none."""
    members = np.array([index for group in groups for index in group], int)
    if len(set(members.tolist())) < len(members) or not ((members >= 0) & (members < width)).all():
        raise InputError(f"groups must list indexes from 0 to {width - 1}, each at most once.")
    group_of = np.full(width, -1)
    group_of[members] = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return group_of


def _rises(
    scorer: Scorer, block: Block, group_of: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The summed rise in loss for each group. Only the rows that a shuffle changes are scored."""

    def losses(features: Any, labels: np.ndarray) -> np.ndarray:
        probabilities = scorer.probabilities(scorer.forward(features)[0])
        return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], LEAST_PROBABILITY))

    features, rises = block.features, np.zeros(count)
    before, weights = losses(features, block.labels), block.row_weights
    change = sparse.coo_array(features[rng.permutation(block.rows)] - features)
    wanted = group_of[change.col] >= 0
    row, column, gap = change.row[wanted], change.col[wanted], change.data[wanted]
    pairs, pair_of = np.unique(row.astype(np.int64) * count + group_of[column], return_inverse=True)
    changes = sparse.csr_array((gap, (pair_of, column)), shape=(len(pairs), len(group_of)))
    step = max(1, _CHUNK_VALUES * block.rows // max(features.size, 1))
    for start in range(0, len(pairs), step):
        rows, groups = np.divmod(pairs[start : start + step], count)
        rise = (
            losses(features[rows] + changes[start : start + step], block.labels[rows])
            - before[rows]
        )
        rises += np.bincount(groups, rise if weights is None else rise * weights[rows], count)
    return rises


def _total(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.sum(list(parts), axis=0)


def measure(
    df: DataFrame,
    params: PerceptronParams,
    topology: FeedForwardTopology,
    shared: Any,
    groups: Sequence[Sequence[int]] | None,
) -> np.ndarray:
    width, seed = topology.numFeatures, params.getSeed() % 2**31
    group_of = np.arange(width) if groups is None else _group_of_feature(groups, width)
    count = width if groups is None else len(groups)
    stacker = stacker_for(params, topology)
    stacker.advice = "Drop or repair such rows."
    check_declared_width(df, stacker)
    weighted = columns.has(df, weight_column := params._value("weightCol"))
    loader = loading.Loader(
        stacker, params.getLabelCol(), weight_column if weighted else None, topology.numClasses
    )
    selected = Source(df, loader).select()

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if blocks := list(loader.blocks(batches)):
            block, context = stack_blocks(blocks), TaskContext.get()
            key, repeats = (
                context.partitionId() if context else 0,
                min(-(-_TASK_ROWS // block.rows), 20),
            )
            rng = np.random.default_rng([seed, key])
            rises = (_rises(shared.value, block, group_of, count, rng) for _ in range(repeats))
            yield loading.message(key, sum(rises) / repeats)

    if not (rows := df.count()):
        raise InputError("There are no rows to measure importances on.")
    wanted = min(max(_MULTIPLICATIONS / (topology.numWeights * max(count, 1)), 1000), 20_000, rows)
    tasks = max(1, min(Cluster(df.sparkSession).slots(), int(wanted) // _TASK_ROWS))
    sample = selected.sample(fraction=wanted / rows, seed=seed).repartition(tasks)
    with unwrapped():
        rises = gather(sample.mapInArrow(task, loading.SCHEMA), tasks, _total)
    gains = np.maximum(rises, np.zeros(count))
    return gains / (gains.sum() or 1)
