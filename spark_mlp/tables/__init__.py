"""Reading tables, and turning their raw columns into features and labels."""

from spark_mlp.tables.decoder import LabelDecoder
from spark_mlp.tables.encoder import TableEncoder, TableEncoderModel
from spark_mlp.tables.reading import read_table

__all__ = ["LabelDecoder", "TableEncoder", "TableEncoderModel", "read_table"]
