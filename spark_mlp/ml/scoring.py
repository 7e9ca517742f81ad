"""A model's output columns. Each is a scalar UDF, so Spark drops those that go unused."""

from functools import partial
from typing import Any

import numpy as np
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType

from spark_mlp.engines import columns, versions
from spark_mlp.engines.scoring import BatchScorer
from spark_mlp.errors import InputError, suggestion
from spark_mlp.graph.nodes import Applied
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.network.stacker import DataStacker
from spark_mlp.network.topology import FeedForwardTopology

_ROLES = ("rawPredictionCol", "probabilityCol", "predictionCol", "embeddingCol")


def thresholds_of(params: PerceptronParams, topology: FeedForwardTopology) -> np.ndarray | None:
    if (given := params._value("thresholds")) is None:
        return None
    if len(given) != topology.numClasses:
        raise InputError(
            f"thresholds has {len(given)} values, but the network has "
            f"{topology.numClasses} classes."
        )
    return np.array(given)


def embedding_of(params: PerceptronParams, topology: FeedForwardTopology) -> int | None:
    """The place in `topology.nodes` of the layer to output, if one is asked for."""
    if not params.getEmbeddingCol():
        return None
    hidden, name = topology.hidden, params.getEmbeddingLayer()
    if name:
        named = {node.name: node for node in hidden if node.name}
        if name not in named:
            hint = suggestion(name, named) if named else "Name one with node.named(...)."
            raise InputError(f"embeddingLayer is {name!r}, but no hidden node is so named. {hint}")
        return topology.nodes.index(named[name])
    # The last hidden layer is the last that the network multiplies by weights.
    read = [
        n.inputs[0] for n in topology.nodes if isinstance(n, Applied) and n.layer.accepts_sparse
    ]
    if not (candidates := [node for node in hidden if node in read]):
        raise InputError("embeddingCol is set, but the network has no hidden layer.")
    return topology.nodes.index(candidates[-1])


def output_names(params: PerceptronParams, df: DataFrame) -> dict[str, str]:
    """The new column's name for each param that asks for one."""
    taken, names = {name.lower() for name in df.columns}, {}
    for role in _ROLES:
        if name := params._value(role):
            if name.lower() in taken:
                raise InputError(f"{role} is {name!r}, but that column already exists. Rename one.")
            taken.add(name.lower())
            names[role] = name
    return names


def check_declared_width(df: DataFrame, stacker: DataStacker) -> None:
    if (width := columns.declared(df, stacker.column, "featuresCol")) and width != stacker.width:
        raise stacker.width_error(width)


def stacker_for(params: PerceptronParams, topology: FeedForwardTopology) -> DataStacker:
    advice = "Repair such rows, or set handleInvalid='keep' to give them null outputs."
    return DataStacker(params.getFeaturesCol(), topology.numFeatures, "the model takes", advice)


def with_outputs(
    df: DataFrame, params: PerceptronParams, topology: FeedForwardTopology, shared: Any
) -> DataFrame:
    """`df` and the output columns. `shared.value` is the Scorer, on the executors."""
    stacker, keep = stacker_for(params, topology), params.getHandleInvalid() == "keep"
    parts = columns.features(df, stacker.column)
    check_declared_width(df, stacker)
    scorer, outputs = BatchScorer(shared, stacker, keep), []
    for role, name in output_names(params, df).items():
        returns: Any = VectorUDT()
        attributes: dict[str, Any] = {"num_attrs": topology.numClasses}
        if role == "predictionCol":
            returns, attributes = DoubleType(), {"type": "nominal", "num_vals": topology.numClasses}
        elif role == "embeddingCol":
            attributes = {
                "num_attrs": topology.shapes[topology.nodes[embedding_of(params, topology) or 0]][1]
            }
        column = versions.arrow_udf(partial(scorer.output, role), returns)(*parts)
        outputs.append(column.alias(name, metadata={"ml_attr": attributes}))
    return df.select("*", *outputs)
