"""Finding a column that gives the label away."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_mlp.cli import stages
from spark_mlp.engines.columns import quoted
from spark_mlp.tables import cells
from spark_mlp.tables.encoder import TableEncoderModel
from spark_mlp.tables.encoding import Encoding
from spark_mlp.tables.scanning import collect, split_cells
from spark_mlp.tables.treatments import Number

_SAMPLED_CELLS = 200_000
_LEAST_CHANCES = 8  # fewer changes of label than this could all be avoided by luck


def _gives_away(values: np.ndarray, labels: np.ndarray, ordered: bool) -> bool:
    """Whether a row nearly always has the label of its neighbour in the order of the values.

    Unless the values are `ordered`, only equal ones are neighbours.
    """
    order = np.lexsort((np.random.default_rng(0).random(len(values)), values))
    neighbours = ordered | (np.diff(values[order]) == 0)
    changes = np.count_nonzero(np.diff(labels[order])[neighbours])
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    by_chance = neighbours.sum() * (1 - shares @ shares)
    unavoidable = ordered * (len(shares) - 1)
    return bool(
        neighbours.mean() > 0.5
        and by_chance >= _LEAST_CHANCES
        and changes - unavoidable <= 0.02 * by_chance
    )


def leaking_columns(labelled: DataFrame, encoder: TableEncoderModel) -> list[str]:
    """Judged on a sample in which rare classes are kept whole."""
    encoding, inputs = Encoding.bind(encoder.treatments, labelled)
    if not encoding.scalars:
        return []
    labels, wanted = encoder.labels, min(max(_SAMPLED_CELLS // len(encoding.scalars), 300), 4000)
    label = quoted(labels.column).cast("string")
    each = max(wanted / len(labels.names), 10)
    shares = [F.lit(min(1.0, each / count)) for count in labels.counts]
    share = F.array(*shares)[F.col(stages.LABEL).cast("int")]
    sample = encoder.transform(labelled).where(F.rand(0) < share)
    rows = collect(sample.select(inputs[0], label))
    actual = labels.indices(pa.array([row[1] for row in rows], pa.string()))
    columns = split_cells(pa.array([row[0] for row in rows], pa.list_(pa.string())))
    found = []
    for (treatment, conventions), text in zip(encoding.scalars, map(cells.present, columns)):
        if isinstance(treatment, Number):
            values = treatment.read(text, conventions)
        else:
            values = text.dictionary_encode(null_encoding="encode").indices.to_numpy()
        if len(rows) > 1 and _gives_away(values, actual, isinstance(treatment, Number)):
            found.append(treatment.column)
    return found
