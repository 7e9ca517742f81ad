"""Reading tables, and turning their raw columns into features and labels.

Names load on first use, so that a job can check its flags before it imports pyspark.ml.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spark_mlp.tables.decoder import LabelDecoder
    from spark_mlp.tables.encoder import TableEncoder, TableEncoderModel
    from spark_mlp.tables.reading import read_table

__all__ = ["LabelDecoder", "TableEncoder", "TableEncoderModel", "read_table"]
_HOMES = dict(zip(__all__, ["decoder", "encoder", "encoder", "reading"]))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
