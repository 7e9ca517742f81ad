"""The score job: every input row once, with its prediction and probabilities."""

import argparse
import re

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_mlp.cli import console, recipe, stages
from spark_mlp.cli.metrics import Tally
from spark_mlp.cli.outputs import Outputs
from spark_mlp.cli.scoring import with_scores
from spark_mlp.cli.warming import warming_worker
from spark_mlp.engines.columns import is_vector, quoted
from spark_mlp.errors import InputError
from spark_mlp.solvers.monitor import log
from spark_mlp.tables import LabelDecoder, TableEncoderModel, read_table

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


def run(spark: SparkSession, args: argparse.Namespace) -> None:
    settings = recipe.load(spark, args)
    read = {"--input": args.input, "--model": args.model, "--config": args.config}
    written = {"--output": args.output, "--metrics": args.metrics}
    with warming_worker(spark):
        outputs = Outputs(spark, read, written, args.overwrite)
        encoder, network, decoder = stages.load(spark, args.model)
        table = read_table(
            spark, args.input, numbered=_are_numbered(encoder.inputColumns), **settings.read
        )
        outputs.check_not_read(table.inputFiles())
        _check_positions(table.columns, encoder)

        scored, tally = with_scores(table, encoder, network)
        decoder.setParams(prefix=args.prefix)
        if args.output_format == "csv":
            _keep_from_formulas(decoder)
        decoded = decoder.transform(scored)
    with outputs.replacing("--output") as draft:
        _write(decoded, args.output_format, draft)
    results = _report(tally.value, encoder, args.output)
    if args.metrics:
        outputs.write_json(args.metrics, results)


def _are_numbered(columns: list[str]) -> bool:
    return all(name == f"_c{place}" for place, name in enumerate(columns))


def _check_positions(columns: list[str], encoder: TableEncoderModel) -> None:
    """Without names, a column more or less would shift the others unnoticed."""
    trained = encoder.inputColumns
    if not (_are_numbered(columns) and _are_numbered(trained)) or columns == trained:
        return
    if [*columns, encoder.labels.column] != trained:
        raise InputError(
            f"The table has {len(columns)} columns and no header, but training had {len(trained)}. "
            f"Keep the same positions; the label's cells ({encoder.labels.column}) may be empty."
        )


def _as_text(text: str) -> str:
    """A spreadsheet shows a cell that begins with an apostrophe, rather than running it."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _keep_from_formulas(decoder: LabelDecoder) -> None:
    shown = [_as_text(label) for label in decoder.getOrDefault("labels")]
    decoder.setParams(
        spellings=shown, labelType="string", prefix=_as_text(decoder.getOrDefault("prefix"))
    )


def _write(df: DataFrame, form: str, path: str) -> None:
    changed = {}
    for field in df.schema.fields:
        kind, name = field.dataType, field.name
        if isinstance(kind, T.NullType):
            changed[name] = quoted(name).cast("string")
        elif form == "csv" and is_vector(kind):
            changed[name] = F.to_json(F.unwrap_udt(quoted(name)))
        elif form == "csv" and isinstance(kind, T.BinaryType):
            changed[name] = F.base64(quoted(name))
        elif form == "csv" and not isinstance(kind, T.AtomicType):
            changed[name] = F.to_json(quoted(name))
        elif form == "csv" and isinstance(kind, T.TimestampType | T.TimestampNTZType):
            changed[name] = quoted(name).cast("string")  # Spark's CSV format stops at milliseconds
    writer = (df.withColumns(changed) if changed else df).write
    if form == "parquet":
        writer.parquet(path)
    else:
        exact = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer.options(header=True, escape='"', **exact).csv(path)


def _report(tally: Tally, encoder: TableEncoderModel, output: str) -> dict[str, object]:
    labels = encoder.labels
    console.say(f"Scored {tally.rows:,} rows into {output}.")
    surprises = [
        {"column": column, "problem": problem, "cells": count}
        for (column, problem), count in tally.surprises.most_common()
    ]
    if surprises:
        log.warning("Some cells are unlike any in training.")
        lines = [
            [column, f"{count:,} {what}"] for (column, what), count in tally.surprises.most_common()
        ]
        console.table([["column", "cells"], *lines])
    if tally.unknown_labels:
        log.warning(
            "The metrics leave out %s of the rows, whose label was not seen in training.",
            f"{tally.unknown_labels:,}",
        )
    if metrics := tally.metrics(labels.names, np.array(labels.counts)):
        console.say(f"On the {metrics['rows']:,} rows with a label:")
        console.show_metrics(metrics)
    counts = {"scoredRows": tally.rows, "unknownLabelRows": tally.unknown_labels}
    return counts | (metrics or {}) | {"surprises": surprises}
