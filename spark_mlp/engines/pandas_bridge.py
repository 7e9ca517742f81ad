"""Arrow functions as pandas UDFs, for PySpark before 4.1."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, ByteType, DoubleType, IntegerType, StructType

from spark_mlp.engines.columns import is_vector

_SPARSE, _DENSE, _NULL = 0, 1, -1  # a struct cannot come back null, so a vector's `type` says it
_STORED = (
    StructType()
    .add("type", ByteType())
    .add("size", IntegerType())
    .add("indices", ArrayType(IntegerType()))
    .add("values", ArrayType(DoubleType()))
)

# All UDFs of a batch get the same Series, so it is converted once and they see the same buffers.
_converted: list[tuple[Any, pa.Array]] = []


class _Ready(pd.Series):
    """Already of the right Arrow type. PySpark would `apply` a converter to each row."""

    def apply(self, *arguments: Any, **options: Any) -> "_Ready":
        return self


class _ReadyFields(pd.DataFrame):
    _constructor_sliced = _Ready


def _to_arrow(column: Any) -> pa.Array:
    for seen, array in _converted:
        if seen is column:
            return array
    if isinstance(column, pd.DataFrame):
        parts = [pa.Array.from_pandas(column[name]) for name in column]
        return pa.StructArray.from_arrays(parts, list(column))
    return pa.Array.from_pandas(column)


def _to_pandas(array: pa.Array, returns: pa.DataType) -> Any:
    if not pa.types.is_struct(returns):
        return _Ready(pd.arrays.ArrowExtensionArray(array.cast(returns)))
    fields = {field.name: part.cast(field.type) for field, part in zip(returns, array.flatten())}
    fields["type"] = pc.fill_null(fields["type"], _NULL)
    return _ReadyFields({name: pd.arrays.ArrowExtensionArray(v) for name, v in fields.items()})


def pandas_udf(function: Callable[..., pa.Array], returns: Any) -> Callable[..., Column]:
    """A column that is null throughout a batch reaches `function` with Arrow's null type."""
    stored = _STORED if is_vector(returns) else returns
    arrow_type = to_arrow_type(stored)

    def bridged(*columns):  # type: ignore[no-untyped-def]  # PySpark would read annotations
        _converted[:] = [(column, _to_arrow(column)) for column in columns]
        return _to_pandas(function(*(array for _, array in _converted)), arrow_type)

    udf = F.pandas_udf(bridged, stored)  # type: ignore[call-overload]
    return (lambda *columns: _vector(udf(*columns), returns)) if is_vector(returns) else udf


def _vector(parts: Column, vector_type: Any) -> Column:
    """A pandas UDF cannot return a vector, and only the JSON reader builds a sparse one in SQL."""
    from pyspark.ml.functions import array_to_vector  # slow to import, and tasks never need it

    parsed = F.from_json(F.to_json(F.struct(parts.alias("v"))), StructType().add("v", vector_type))
    dense = F.when(parts["type"] == _DENSE, array_to_vector(parts["values"]))
    return dense.when(parts["type"] == _SPARSE, parsed["v"])
