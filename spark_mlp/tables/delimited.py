"""Reading delimited text with Spark, so that a row either arrives whole or stops the job."""

import re
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_mlp.engines.columns import sql_name
from spark_mlp.errors import InputError
from spark_mlp.tables.encoding import METADATA_KEY
from spark_mlp.tables.layout import Layout
from spark_mlp.tables.options import ReadOptions
from spark_mlp.tables.scanning import collect
from spark_mlp.tables.source import Source

_RAW = "_spark_mlp_unparsed"
_NOISE = " \t\r\n\ufeff\"'\\"
_MAX_LAYOUTS = 20
_NOT_UTF8 = "is not UTF-8 text. Pass its encoding, as in --encoding windows-1252 or utf-16."


def read_delimited(source: Source, options: ReadOptions) -> DataFrame:
    """All columns as strings. Files whose headers differ in order are matched by name."""
    parts: list[DataFrame] = []
    while source.files:
        if len(parts) == _MAX_LAYOUTS:
            raise InputError(
                f"The files of {source.path!r} begin in over {_MAX_LAYOUTS} different ways. "
                "Give them the same header, and remove titles that differ."
            )
        lines, whole = source.head(options.encoding)
        if not any(line.strip() for line in lines) and len(source.files) > 1:
            source = source.only(source.files[1:])
            continue
        if not options.encoding and any("\ufffd" in line or "\0" in line[:2] for line in lines):
            raise InputError(f"{source.first!r} {_NOT_UTF8}")
        layout = Layout(source.first, lines, whole, options)
        others = _begin_otherwise(source, layout, options)
        part = _read(source.only([f for f in source.files if f not in others]), layout, options)
        ours, theirs = ({c.casefold() for c in df.columns} for df in (part, (parts or [part])[0]))
        if ours != theirs:
            raise InputError(
                f"{source.first!r} and the files before it differ in the column "
                f"{min(ours ^ theirs)!r}. All files need the same columns."
            )
        parts.append(part)
        source = source.only(sorted(others))
    return reduce(lambda first, second: first.unionByName(second), parts)


def _is_wide(options: ReadOptions) -> bool:
    """Whether a line break takes several bytes, so that Spark cannot split on it."""
    return bool(re.match("utf-(16|32)", options.encoding or ""))


def _begin_otherwise(source: Source, layout: Layout, options: ReadOptions) -> set[str]:
    """The files that lack the first one's heading. Spark would read them by position."""
    if len(source.files) == 1 or not layout.heading:
        return set()
    if _is_wide(options):
        return set(source.files[1:])
    wanted = {line.encode(options.encoding or "utf-8", "replace") for line in layout.heading_lines}
    raw = F.col("value").cast("binary")
    is_heading = raw.isin([bytearray(line) for line in wanted])
    lines = source.load("text", partitioned=False).where(F.length(raw) > 0)
    found = lines.groupBy(F.col("_metadata.file_path")).agg(F.collect_set(F.when(is_heading, raw)))
    others = {Source.key(path) for path, seen in collect(found) if len(seen) < len(wanted)}
    return {file for file in source.files[1:] if Source.key(file) in others}


def _read(source: Source, layout: Layout, options: ReadOptions) -> DataFrame:
    fields = [
        T.StructField(name, T.StringType(), metadata={METADATA_KEY: conventions._asdict()})
        for name, conventions in zip(layout.names, layout.conventions())
    ]
    multiline = layout.multiline or _is_wide(options)
    df = source.load(
        "csv",
        T.StructType([*fields, T.StructField(_RAW, T.StringType())]),
        sep=layout.delimiter,
        quote=layout.quote,
        escape=layout.escape,
        multiLine=multiline,
        encoding=options.encoding or "utf-8",
        ignoreLeadingWhiteSpace=layout.padded,
        columnNameOfCorruptRecord=_RAW,
        maxColumns=max(20_480, 2 * len(fields)),
        unescapedQuoteHandling="RAISE_ERROR" if layout.multiline else "STOP_AT_DELIMITER",
    )
    return df.where(_is_data(layout.names, layout, options)).drop(_RAW)


def _is_data(names: list[str], layout: Layout, options: ReadOptions) -> Column:
    """False for a blank row or one of the heading, and an error for one that did not parse."""
    joined = F.expr(f"concat_ws('', {', '.join(map(sql_name, names))})")
    raw, first = F.col(_RAW), F.expr(f"coalesce({sql_name(names[0])}, '')")
    erase = dict.fromkeys(map(ord, _NOISE))
    headings = ["".join(row[: len(names)]).translate(erase) for row in layout.heading]
    starts = [row[0].strip(_NOISE) for row in layout.heading]

    def fail(problem: str, row: Column) -> Column:
        shown = F.substring(F.translate(row, "\r\n", "  "), 1, 80)
        opening = F.lit(f"{InputError.__module__}.InputError: The row [")
        file = F.col("_metadata.file_name")
        return F.raise_error(F.concat(opening, shown, F.lit("] of "), file, F.lit(f" {problem}")))

    # Few rows begin like a heading or a blank, so few pay for the full comparison.
    suspect = F.btrim(first, F.lit(_NOISE)).isin(["", *starts])
    is_heading = F.translate(joined, _NOISE, "").isin(headings) if headings else F.lit(False)
    is_blank = F.btrim(F.coalesce(raw, joined), F.lit(f" \t\r\n\ufeff{layout.delimiter}")) == ""
    verdict = F.when(suspect & (is_blank | is_heading), False).when(
        raw.isNotNull(),
        fail(
            f"does not have {len(names)} cells. Repair it, or pass --multiline if a quoted cell "
            "spans lines, or --delimiter, --quote or --escape if the dialect was misjudged.",
            raw,
        ),
    )
    if not options.encoding:
        verdict = verdict.when(joined.contains("\ufffd"), fail(_NOT_UTF8, joined))
    return verdict.otherwise(True)
