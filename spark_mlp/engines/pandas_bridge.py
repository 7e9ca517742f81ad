"""Arrow functions as pandas UDFs, for PySpark before 4.1."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

# All UDFs of a batch get the same Series, so it is converted once and they see the same buffers.
_converted: list[tuple[Any, pa.Array]] = []


def _to_arrow(column: Any) -> pa.Array:
    for seen, array in _converted:
        if seen is column:
            return array
    if isinstance(column, pd.DataFrame):
        parts = [pa.Array.from_pandas(column[name]) for name in column]
        return pa.StructArray.from_arrays(parts, list(column))
    return pa.Array.from_pandas(column)


def through_pandas(function: Callable[..., pa.Array], returns: pa.DataType) -> Callable[..., Any]:
    """A column that is null throughout a batch arrives with Arrow's null type."""

    def bridged(*columns):  # type: ignore[no-untyped-def]  # PySpark would read annotations
        _converted[:] = [(column, _to_arrow(column)) for column in columns]
        result = function(*(array for _, array in _converted))
        return pd.Series(pd.arrays.ArrowExtensionArray(result.cast(returns)))

    return bridged
