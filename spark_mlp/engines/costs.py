"""The cost model behind `auto` and the tree's depth. docs/engines.md says how it was measured."""

from __future__ import annotations

import math
from dataclasses import dataclass

FLOPS = 6e10  # of one core, over whole rounds
LINK = 1e9  # bytes a second into or out of one machine's Python
JOB_SECONDS = 0.1  # an empty Spark stage of Python tasks
TASK_SECONDS = 0.002  # the driver's share of each Spark task
CALL_SECONDS = 0.0003  # the driver's share of each resident task's round
THREAD_SECONDS = 0.0003  # the least arithmetic that pays for handing work to another thread
UNIT_LOCK_SECONDS = 1e-10  # under Python's lock, for each activated value
FAN_IN = 32  # the most results that one process adds up


@dataclass(frozen=True)
class Demand:
    """The size of a fit."""

    rounds: int
    round_seconds: float
    """The arithmetic of one round, on one core."""
    data_bytes: int
    weight_bytes: int
    locked_seconds: float = 0
    """The part of a round that holds Python's lock, which threads cannot share out."""


def arithmetic_seconds(
    rows: float, values_per_row: float, features: int, first: int, weights: int, units: int
) -> float:
    """One gradient on one core. `first` of the weights read the features; `units` are activated."""
    read = min(1, 16 * values_per_row / features)  # sparse products skip the zeros, slowly
    return rows * (4 * first * read + 6 * (weights - first) + 150 * units) / FLOPS


def driver_threads(round_seconds: float, cores: int) -> int:
    return max(1, min(cores, int(math.sqrt(round_seconds / THREAD_SECONDS) + 0.3)))


def tree_shape(tasks: int, depth: int) -> tuple[int, int]:
    """The stages that Spark's treeAggregate runs, and the results that reach the driver."""
    scale, stages = max(math.ceil(tasks ** (1 / depth)), 2), 1
    while tasks > scale + tasks / scale:
        tasks, stages = tasks // scale, stages + 1
    return stages, tasks


def _aggregation_seconds(tasks: int, weight_bytes: int, depth: int) -> float:
    stages, results = tree_shape(tasks, depth)
    return stages * (JOB_SECONDS + max(results, tasks ** (1 / depth)) * weight_bytes / LINK)


def tree_depth(tasks: int, weight_bytes: int) -> int:
    """The fastest depth that sends the driver at most `FAN_IN` results and half a gigabyte."""

    def rank(depth: int) -> tuple[bool, float]:
        results = tree_shape(tasks, depth)[1]
        too_much = results > FAN_IN or results * weight_bytes > 2**29
        return too_much, results if too_much else _aggregation_seconds(tasks, weight_bytes, depth)

    return min(range(1, 11), key=rank)


def round_seconds(engine: str, demand: Demand, workers: int) -> float:
    """One round on this many tasks or threads."""
    arithmetic, transfer = demand.round_seconds / workers, demand.weight_bytes / LINK
    if engine == "driver":
        return arithmetic + (workers - 1) * THREAD_SECONDS / 3 + demand.locked_seconds
    if engine == "resident":
        return arithmetic + workers * (CALL_SECONDS + 2 * transfer)
    broadcast = transfer * (2 + math.log2(workers))
    aggregation = _aggregation_seconds(
        workers, demand.weight_bytes, tree_depth(workers, demand.weight_bytes)
    )
    return arithmetic + broadcast + aggregation + workers * TASK_SECONDS


def best_tasks(engine: str, demand: Demand, slots: int) -> int:
    """The number of tasks, up to `slots`, past which rounds get no faster."""
    candidates = {min(slots, round(1.3**power)) for power in range(40)}
    return min(sorted(candidates), key=lambda tasks: round_seconds(engine, demand, tasks))


def fit_seconds(engine: str, demand: Demand, workers: int, local: bool) -> float:
    moving = 0 if local else demand.data_bytes / (LINK / 4) / (1 if engine == "driver" else workers)
    start = 0 if engine == "driver" else 4 * JOB_SECONDS
    return start + moving + demand.rounds * round_seconds(engine, demand, workers)
