"""One way to open a table, whatever its format."""

import os
import re
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType

from spark_mlp.engines.columns import quoted
from spark_mlp.engines.versions import is_connect
from spark_mlp.errors import InputError, suggestion
from spark_mlp.ml.files import Files
from spark_mlp.tables.delimited import read_delimited
from spark_mlp.tables.encoding import METADATA_KEY
from spark_mlp.tables.options import ReadOptions
from spark_mlp.tables.source import Source

_ENDINGS = {
    "csv": "csv tsv tab psv",
    "json": "json jsonl ndjson",
    "parquet": "parquet parq pq",
    "orc": "orc",
    "libsvm": "libsvm svm svmlight",
    "other": "xls xlsx xlsm ods zip 7z md pdf html xml",
}
_OPENINGS = {
    "parquet": "PAR1",
    "orc": r"ORC[^\w ,;\t|]|ORC$",
    "json": r'\s*(\[\s*)?\{\s*"',
    "libsvm": r"[-+]?[\d.]+(\s+\d+:[-+\d.eE]+)+\s*\n",
    "other": "PK\x03\x04",
}


def read_table(spark: SparkSession, path: str | os.PathLike[str], **options: Any) -> DataFrame:
    """A file, folder, glob or catalog table. Delimited text arrives as strings, unchanged.

    The options are the fields of `ReadOptions`. A row that does not parse raises when it is read.
    """
    for name in options.keys() - ReadOptions.__dataclass_fields__:
        hint = suggestion(name, ReadOptions.__dataclass_fields__)
        raise InputError(f"There is no reading option {name!r}. {hint}")
    path, asked = os.fspath(path), ReadOptions(**options)
    if not path:
        raise InputError("The input path is empty.")
    source = None if asked.format == "table" else Source.find(spark, path)
    if source is None:
        if asked.format in (None, "table") and _in_catalog(spark, path):
            return _noted(spark.table(path), asked)
        raise InputError(f"There is no file or table {path!r}. {names_near(spark, path)}".strip())
    if not source.files:
        raise InputError(f"{path!r} holds no data. Spark skips names that begin with _ or a dot.")
    form = asked.format or _format_of(source, asked)
    if form in ("csv", "tsv"):
        return read_delimited(source, asked)
    return _noted(_read_typed(source, form, asked), asked)


def _in_catalog(spark: SparkSession, name: str) -> bool:
    try:
        return bool(
            re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*", name)
        ) and spark.catalog.tableExists(name)
    except PySparkException:
        return False


def names_near(spark: SparkSession, path: str) -> str:
    folder, slash, name = path.rstrip("/").rpartition("/")
    names = [] if is_connect(spark) else Files(spark).names(folder or slash or ".")
    return suggestion(name, names) if names else ""


def _format_of(source: Source, options: ReadOptions) -> str:
    """By the files' endings or, where those say nothing, by the first bytes."""
    forms = {ending: form for form, endings in _ENDINGS.items() for ending in endings.split()}
    examples = {}
    for file in source.files:
        name = re.sub(r"\.(gz|bz2|zst|lz4|snappy|deflate)$", "", file.lower())
        examples[forms.get(name.rpartition(".")[2])] = file.rpartition("/")[2]
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise InputError(
            f"{source.path!r} holds files of several kinds, such as {first!r} and {second!r}. "
            "Choose some with a glob, as in '*.csv', or pass --format."
        )
    if not (form := next(iter(examples))):
        head = "\n".join(source.head(options.encoding)[0][:5]) + "\n"
        form = next((form for form, start in _OPENINGS.items() if re.match(start, head)), "csv")
    if form == "other":
        raise InputError(f"{source.first!r} is not a table that Spark reads. Save it as CSV.")
    return form


def _read_typed(source: Source, form: str, asked: ReadOptions) -> DataFrame:
    options: dict[str, Any] = {"mergeSchema": len(source.files) > 1}
    if form == "json":
        options = {"mode": "FAILFAST", "multiLine": asked.multiline}
    try:
        df = source.load(form, **options)
    except Exception as error:
        fix = {
            "json": "Each line needs one whole object; for one document, pass --multiline.",
            "libsvm": "Each line needs a label, then index:value pairs that rise from index 1.",
        }.get(form, "A file may be damaged, or differ from the others in a column's type.")
        if not re.search("SparkException|AnalysisException|IllegalArgument", f"{error!r} {error}"):
            raise
        raise InputError(f"{source.path!r} cannot be read as {form}. {fix}") from error
    if not df.columns:
        raise InputError(f"{source.path!r} has no rows.")
    return df


def _noted(df: DataFrame, asked: ReadOptions) -> DataFrame:
    """Pass the flags on to the encoder, for numbers and dates that are stored as text."""
    if not (asked.decimal or asked.date_order):
        return df
    note = {METADATA_KEY: {"decimal": asked.decimal or "", "date_order": asked.date_order or ""}}
    texts = [field.name for field in df.schema.fields if isinstance(field.dataType, StringType)]
    return df.withColumns({n: quoted(n).alias(n, metadata=note) for n in texts})
