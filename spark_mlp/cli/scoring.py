"""Encoding, scoring and counting a batch in one Python call.

The saved pipeline gives the same numbers, but sends each row's features to the JVM and back.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType

from spark_mlp.cli.metrics import Tally
from spark_mlp.engines.columns import quoted
from spark_mlp.engines.versions import arrow_udf
from spark_mlp.errors import InputError
from spark_mlp.tables.encoding import Encoding

if TYPE_CHECKING:  # pyspark.ml would take each worker a second to import
    from spark_mlp.ml.model import MultilayerPerceptronClassificationModel as Network
    from spark_mlp.tables.encoder import TableEncoderModel

PROBABILITY, INDEX = "_spark_mlp_probability", "_spark_mlp_index"


class _Sum(AccumulatorParam[Tally]):
    def zero(self, value: Tally) -> Tally:
        return Tally(len(value.confusion))

    def addInPlace(self, total: Tally, more: Tally) -> Tally:
        total += more
        return total


def with_scores(
    df: DataFrame, encoder: TableEncoderModel, network: Network
) -> tuple[DataFrame, Accumulator[Tally]]:
    """`df` with INDEX and PROBABILITY, and a tally that is complete after one write of them."""
    encoding, inputs = Encoding.bind(encoder.treatments, df)
    labels, shared = encoder.labels, network._shared_scorer(df)
    total = df.sparkSession.sparkContext.accumulator(Tally(len(labels.names)), _Sum())

    def score(label: pa.Array, *arrays: pa.Array) -> pa.Array:
        """Each row's probabilities, then its class."""
        scorer: Any = shared.value
        features, surprises = encoding.matrix(*arrays)
        logits = scorer.forward(features)[0]
        if not np.isfinite(logits).all():
            raise InputError("The network's output for a row is not finite. Look for huge values.")
        predicted, probabilities = scorer.predictions(logits), scorer.probabilities(logits)
        tally = Tally(len(labels.names))
        tally.add(labels.indices(label), predicted.astype(int), probabilities)
        tally.surprises = surprises
        total.add(tally)
        rows = np.column_stack([probabilities, predicted])
        offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
        return pa.ListArray.from_arrays(offsets, rows.ravel())

    name = encoder.findLabel(df)
    label = (F.lit(None) if name is None else quoted(name)).cast("string")
    once: Any = arrow_udf(score, ArrayType(DoubleType()))
    scored = df.withColumn(PROBABILITY, once.asNondeterministic()(label, *inputs))
    return scored.withColumn(INDEX, F.col(PROBABILITY)[len(labels.names)]), total
