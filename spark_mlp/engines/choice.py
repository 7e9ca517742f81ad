"""Which engine a fit gets, and how many workers."""

import math
from collections.abc import Collection

from spark_mlp.engines import costs
from spark_mlp.engines.cluster import Cluster, machine_memory
from spark_mlp.engines.costs import Demand
from spark_mlp.errors import InputError

ENGINES = ("auto", "tree", "resident", "driver")

# Well under Spark's default heap and result limit, both 1 GB, which collected rows pass through.
_COLLECTED_BYTES = 2**28
_TASK_BYTES = 2**28


def _forbids_resident(cluster: Cluster) -> str | None:
    if cluster.sc is None:
        return "Spark Connect gives executors no route to the client"
    if cluster.encrypts_traffic:
        return "Spark encrypts its traffic, and the resident engine's is not encrypted"
    if cluster.dynamic:
        return "dynamic allocation forbids barrier stages"
    return None


def check(engine: str, cluster: Cluster) -> None:
    """Refuse an engine that this session cannot run."""
    if engine not in ENGINES:
        raise InputError(f"engine is {engine!r}, but must be one of {', '.join(ENGINES)}.")
    if engine == "resident" and (reason := _forbids_resident(cluster)):
        raise InputError(f"engine is 'resident', but {reason}. Use 'auto' or 'tree'.")


def fits_on_driver(data_bytes: int) -> bool:
    return data_bytes <= min(machine_memory() // 8, _COLLECTED_BYTES)


def workers(engine: str, cluster: Cluster, demand: Demand) -> int:
    """Threads for the driver engine, and tasks for the others."""
    if engine == "driver":
        return costs.driver_threads(demand.round_seconds, cluster.driver_cores())
    if tasks := int(cluster.number("spark.mlp.tasks", 0)):
        return tasks
    slots, by_size = max(cluster.slots(), 1), math.ceil(demand.data_bytes / _TASK_BYTES)
    if cluster.dynamic:  # waiting tasks are what makes Spark ask for more executors
        slots = max(slots, by_size)
    return max(costs.best_tasks(engine, demand, slots), min(by_size, slots))


def choose(cluster: Cluster, demand: Demand, failed: Collection[str] = ()) -> tuple[str, str]:
    """The engine that the cost model expects to finish first, and the reason."""
    barred = dict.fromkeys(failed, "it failed")
    if not fits_on_driver(demand.data_bytes):
        barred["driver"] = "the rows would not fit on the driver"
    if reason := _forbids_resident(cluster):
        barred["resident"] = reason
    elif not cluster.allows_files or demand.data_bytes > cluster.memory():
        barred["resident"] = "the rows might not fit in the executors' memory"
    seconds = {
        engine: costs.fit_seconds(engine, demand, workers(engine, cluster, demand), cluster.local)
        for engine in ENGINES[1:]
        if engine not in barred
    }
    reasons = [f"{engine} about {estimate:.2g} s" for engine, estimate in seconds.items()]
    reasons += [f"not {engine}: {why}" for engine, why in barred.items()]
    return min(seconds, key=seconds.__getitem__), "; ".join(reasons)
