"""Finding a DataFrame's columns by name, and checking their types before any job runs."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_mlp.errors import InputError, suggestion


def sql_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quoted(*path: str) -> Column:
    """The column of this name, whatever dots or backticks it holds; then its struct fields."""
    return F.col(".".join(map(sql_name, path)))


def _field(schema: T.DataType, name: str) -> T.StructField | None:
    fields = schema.fields if isinstance(schema, T.StructType) else []
    exact = [field for field in fields if field.name == name]
    return next(iter(exact or [f for f in fields if f.name.lower() == name.lower()]), None)


def _path(df: DataFrame, name: str, param: str) -> list[T.StructField]:
    """The column of this name or, failing that, the struct fields on this dotted path."""
    if field := _field(df.schema, name) or _field(df.schema, name.strip("`")):
        return [field]
    parent, _, child = name.rpartition(".")
    if parent and _field(df.schema, name.partition(".")[0]):
        path = _path(df, parent, param)
        if field := _field(path[-1].dataType, child):
            return [*path, field]
    raise InputError(
        f"{param} is {name!r}, but there is no such column. {suggestion(name, df.columns)}"
    )


def find(df: DataFrame, name: str, param: str) -> tuple[Column, T.StructField]:
    path = _path(df, name, param)
    return quoted(*(field.name for field in path)), path[-1]


def numeric(df: DataFrame, name: str, param: str) -> Column:
    """A column of numbers or booleans, as doubles."""
    column, field = find(df, name, param)
    if not isinstance(field.dataType, T.NumericType | T.BooleanType):
        fix = "Index it with StringIndexer." if param == "labelCol" else "Cast it to double."
        raise InputError(
            f"Column {name!r} is {field.dataType.simpleString()}, but {param} needs numbers. {fix}"
        )
    return column.cast("double")


def is_vector(kind: T.DataType) -> bool:
    return type(kind).__name__ == "VectorUDT"


def features(df: DataFrame, name: str) -> list[Column]:
    """The parts of a features column that DataStacker takes."""
    column, field = find(df, name, "featuresCol")
    kind = field.dataType
    if is_vector(kind):
        # A dense vector's null indices make Arrow's writer twenty times slower, so fill them in.
        parts = F.unwrap_udt(column)
        size = F.when(parts["type"] == 0, parts["size"]).otherwise(-1)
        return [parts["values"], size, F.coalesce(parts["indices"], F.array().cast("array<int>"))]
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        is_decimal = isinstance(kind.elementType, T.DecimalType)
        return [column.cast("array<double>") if is_decimal else column]
    raise InputError(
        f"Column {name!r} is {kind.simpleString()}, but featuresCol needs vectors or arrays of "
        "numbers. Build it with TableEncoder or VectorAssembler."
    )


def declared(df: DataFrame, name: str, param: str) -> int | None:
    """The width of a vector column, or the classes of a label, if ML's metadata gives it."""
    attributes = _path(df, name, param)[-1].metadata.get("ml_attr", {})
    return (
        attributes.get("num_attrs")
        or attributes.get("num_vals")
        or len(attributes.get("vals", []))
        or None
    )


def has(df: DataFrame, name: str | None) -> bool:
    try:
        return bool(name and _path(df, name, ""))
    except InputError:
        return False


def row_weight(df: DataFrame, name: str | None) -> Column:
    """The weight column, or 1 if the DataFrame has none."""
    return numeric(df, name, "weightCol") if name and has(df, name) else F.lit(1.0)
