"""Applying the treatments to a batch of rows, on an executor."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T
from scipy import sparse

from spark_mlp.engines import columns
from spark_mlp.errors import InputError
from spark_mlp.graph.nodes import Array
from spark_mlp.tables import cells
from spark_mlp.tables.cells import Conventions
from spark_mlp.tables.scanning import as_cells, match_columns, split_cells
from spark_mlp.tables.treatments import Encoded, Treatment, Vector

METADATA_KEY = "spark_mlp"


def conventions_in(field: T.StructField) -> Conventions:
    """What the reader noted on a column. Spark prints typed values in one way only."""
    if not isinstance(field.dataType, T.StringType):
        return Conventions(".", "mdy")
    noted = field.metadata.get(METADATA_KEY, {})
    return Conventions(noted.get("decimal", ""), noted.get("date_order", ""))


def holds_cells(kind: T.DataType) -> bool:
    return isinstance(kind, T.AtomicType | T.NullType) and not isinstance(kind, T.BinaryType)


@dataclass
class Encoding:
    """Treatments bound to one table's columns. It takes the arrays of `inputs`, in order."""

    scalars: list[tuple[Treatment, Conventions]]
    vectors: list[tuple[Vector, int, bool]]
    """Each with the number of its arrays, and whether its width is open-ended."""

    @staticmethod
    def bind(treatments: Sequence[Treatment], df: DataFrame) -> tuple["Encoding", list[Column]]:
        """The encoding and its inputs. Vector columns come last among the treatments in use."""
        used = [treatment for treatment in treatments if treatment.width]
        fields = {field.name: field for field in df.schema.fields}
        names = match_columns([t.column for t in used], list(fields), "The model needs")
        encoding, scalar_names, vector_inputs = Encoding([], []), [], []
        for treatment, name in zip(used, names):
            field = fields[name]
            if isinstance(treatment, Vector):
                vector_inputs += (parts := columns.features(df, name))
                encoding.vectors.append((treatment, len(parts), "numFeatures" in field.metadata))
            elif holds_cells(field.dataType):
                scalar_names.append(name)
                encoding.scalars.append((treatment, conventions_in(field)))
            else:
                raise InputError(
                    f"Column {name!r} is {field.dataType.simpleString()}, but was a "
                    f"{treatment.kind} in training."
                )
        return encoding, [as_cells(scalar_names), *vector_inputs]

    def _encoded(self, arrays: Sequence[pa.Array]) -> Iterator[tuple[Treatment, Encoded]]:
        for (treatment, conventions), text in zip(self.scalars, split_cells(arrays[0])):
            yield treatment, treatment.encode(cells.present(text), conventions)
        rest = list(arrays[1:])
        for vector, count, open_ended in self.vectors:
            yield vector, vector.stack(rest[:count], open_ended)
            del rest[:count]

    def matrix(self, *arrays: pa.Array) -> tuple[Array, Counter[tuple[str, str]]]:
        """The features, and a count of the surprising cells by column and by problem."""
        blocks, surprises, width, filled = [], Counter[tuple[str, str]](), 0, 0
        for treatment, (block, found) in self._encoded(arrays):
            blocks.append(block)
            width, filled = width + treatment.width, filled + treatment.filled
            surprises.update({(treatment.column, what): n for what, n in found.items() if n})
        if width > 4 * filled + 64:
            return sparse.hstack([sparse.csr_array(b) for b in blocks], format="csr"), surprises
        return np.hstack(
            [b if isinstance(b, np.ndarray) else b.toarray() for b in blocks]
        ), surprises

    def features(self, *arrays: pa.Array) -> pa.StructArray:
        """The rows as the struct that stores a Spark vector."""
        matrix, _ = self.matrix(*arrays)
        rows, width = matrix.shape
        if dense := isinstance(matrix, np.ndarray):
            offsets, values = np.arange(rows + 1, dtype=np.int32) * width, matrix.ravel()
            sizes, indices = pa.nulls(rows, pa.int32()), pa.nulls(rows, pa.list_(pa.int32()))
        else:
            matrix.sort_indices()
            offsets, values = matrix.indptr.astype(np.int32), matrix.data
            sizes = pa.array(np.full(rows, width, np.int32))
            indices = pa.ListArray.from_arrays(offsets, matrix.indices.astype(np.int32))
        kinds = pa.array(np.full(rows, dense, np.int8))
        parts = [kinds, sizes, indices, pa.ListArray.from_arrays(offsets, values)]
        return pa.StructArray.from_arrays(parts, ["type", "size", "indices", "values"])
