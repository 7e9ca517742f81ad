"""A DataFrame as one differentiable function."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pyspark.sql import DataFrame

from spark_mlp.engines import choice
from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.loading import Loader
from spark_mlp.engines.store import Source
from spark_mlp.engines.supervisor import Supervisor
from spark_mlp.engines.work import ALL_ROWS, Work
from spark_mlp.errors import InputError
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.stacker import DataStacker
from spark_mlp.network.topology import FeedForwardTopology


class ANNGradient:
    """`weights -> (mean loss, gradient)` over a DataFrame, for `scipy.optimize.minimize(jac=True)`.

    Features are used as they are and nothing is regularised. The input is read once, here. Use it
    in a `with` block, or call `close`, to release the rows.
    """

    def __init__(
        self,
        topology: FeedForwardTopology,
        df: DataFrame,
        featuresCol: str = "features",
        labelCol: str = "label",
        weightCol: str | None = None,
        dtype: str = "float64",
        engine: str = "tree",
    ) -> None:
        choice.check(engine, Cluster(df.sparkSession))
        if dtype not in ("float32", "float64"):
            raise InputError(f"dtype is {dtype!r}, but must be 'float32' or 'float64'.")
        self.topology = topology
        stacker = DataStacker(featuresCol, topology.numFeatures, "the topology takes")
        loader = Loader(stacker, labelCol, weightCol, topology.numClasses, dtype, standardize=False)
        with ExitStack() as undo:
            store = Source(df, loader).load()
            undo.callback(store.close)
            factors = (
                store.census.class_factors(np.ones(topology.numClasses)) if weightCol else None
            )
            work = Work(topology, dtype, Scaling.identity(topology.numFeatures), factors)
            self._engine: Supervisor | None = Supervisor(store, work, engine, rounds=100)
            undo.callback(self._engine.close)
            self._undo = undo.pop_all()

    def __call__(self, weights: ArrayLike) -> tuple[float, np.ndarray]:
        if self._engine is None:
            raise InputError("This ANNGradient is closed; make a new one.")
        vector = np.asarray(weights, float)
        self.topology.split(vector)  # refuses a wrong length before any job starts
        return self._engine.sums(vector, ALL_ROWS).means()

    def close(self) -> None:
        self._engine = None
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()
