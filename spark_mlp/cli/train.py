"""The train job: from a raw table to a saved pipeline and its held-out metrics."""

import argparse
import re
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_mlp.cli import console, leaks, recipe, stages
from spark_mlp.cli.metrics import Metrics
from spark_mlp.cli.outputs import Outputs
from spark_mlp.cli.scoring import INDEX, with_scores
from spark_mlp.cli.warming import warming_worker
from spark_mlp.engines.columns import sql_name
from spark_mlp.errors import InputError
from spark_mlp.ml.model import MultilayerPerceptronClassificationModel as Network
from spark_mlp.ml.persistence import save_pipeline
from spark_mlp.solvers.monitor import log
from spark_mlp.tables import TableEncoderModel, read_table
from spark_mlp.tables.encoder import labelled
from spark_mlp.tables.scanning import match_columns

_DRAW, _HELD_OUT = "_spark_mlp_draw", "_spark_mlp_held_out"
_SMALL = 100_000  # the most rows that are refitted, or held out
_LEAST_TO_SPLIT = 20
_ROLES = {"weightCol": "DOUBLE", "validationIndicatorCol": "BOOLEAN"}


def run(spark: SparkSession, args: argparse.Namespace) -> None:
    settings = recipe.load(spark, args)
    written = {"--model": args.model, "--metrics": args.metrics, "--report": args.report}
    with warming_worker(spark):
        outputs = Outputs(
            spark, {"--input": args.input, "--config": args.config}, written, args.overwrite
        )
        numbered = bool(re.fullmatch(r"_c\d+", settings.job.getOrDefault("label")))
        table = read_table(spark, args.input, numbered=numbered, **settings.read)
        outputs.check_not_read(table.inputFiles())
        job = _Training(settings, table.columns, args.drop)

    # The text is parsed once, and each row's draw is fixed with it.
    seed = settings.classifier.getSeed() % 2**31
    table = table.withColumn(_DRAW, F.rand(seed)).persist()
    try:
        job.fit(table, importances=bool(args.report))
    finally:
        table.unpersist()

    results = job.results() | {"input": re.sub("://[^/]*:[^@]*@", "://", args.input)}  # no password
    if args.report:
        from spark_mlp.cli.report import render

        page = render(results)
    save_pipeline(stages.assemble(job.encoder, job.network), args.model, args.overwrite)
    if args.metrics:
        outputs.write_json(args.metrics, results)
    if args.report:
        outputs.write_text(args.report, page)
    console.say(f"Saved the model to {args.model}.")


def _dropped(flags: list[str], columns: list[str]) -> list[str]:
    """A name may itself hold a comma."""
    names = [name for flag in flags for name in ([flag] if flag in columns else flag.split(","))]
    return match_columns([name for name in names if name.strip()], columns, "--drop names")


class _Training:
    """Checks the columns when it is made; `fit` then leaves the `encoder` and `network` to save."""

    def __init__(self, settings: recipe.Recipe, columns: list[str], drop: list[str]) -> None:
        self._settings, job = settings, settings.job
        if not job.isSet("label") and "label" not in map(str.lower, columns):
            raise InputError("Pass --label with the name of the column to predict.")
        (label,) = match_columns([job.getOrDefault("label")], columns, "The label is")
        self._roles = {
            role: match_columns([name], columns, f"{role} is")[0]
            for role in _ROLES
            if (name := settings.classifier._value(role))
        }
        given = settings.encoder.getOrDefault("columnTypes")
        kinds = dict(zip(match_columns(list(given), columns, "[columns] names"), given.values()))
        kinds |= dict.fromkeys([*_dropped(drop, columns), *self._roles.values()], "ignore")
        if kinds.get(label, "category") != "category":
            raise InputError(f"{label!r} is the label, so it cannot be dropped or retyped.")
        settings.encoder.setParams(labelCol=label, columnTypes=kinds, **stages.ENCODER_COLUMNS)
        self._warnings: list[str] = []
        self._found: dict[str, Any] = {"refitted": False}

    def _warn(self, text: str) -> None:
        self._warnings.append(text)
        log.warning("%s", text)

    def fit(self, table: DataFrame, importances: bool) -> None:
        job, rows = self._settings.job, table.count()
        share = job._value("testFraction")
        if share is None:
            share = min(0.2, _SMALL / rows) if rows >= _LEAST_TO_SPLIT else 0
        table = table.withColumn(_HELD_OUT, F.col(_DRAW) < share).drop(_DRAW)
        whole, partial = self._settings.encoder.fitWithHoldout(table, _HELD_OUT)
        table = table.where(labelled(whole.labels))
        self._describe(whole, table)

        held_out = table.where(_HELD_OUT)
        tested = 0 < held_out.count() < sum(whole.labels.counts)
        if tested:
            self._fit(partial, table.where(~F.col(_HELD_OUT)), "holdout")
            self._test(held_out, importances)
        else:
            self._warn("No rows are held out, so there are no metrics.")
        refit = job.getOrDefault("refit") if job.isSet("refit") else rows <= _SMALL
        if refit or not tested:
            self._fit(whole, table, "all")
            self._found["refitted"] = tested
            if tested:
                console.say(f"Refitted on all {sum(whole.labels.counts):,} rows.")

    def _describe(self, encoder: TableEncoderModel, table: DataFrame) -> None:
        labels = encoder.labels
        console.say(
            f"{sum(labels.counts):,} rows, with {len(labels.names):,} classes of {labels.column}."
        )
        if left_out := sum(labels.unlabelled.values()):
            spelled = ", ".join(sorted({repr(text.strip()) for text in labels.unlabelled}))
            self._warn(f"Left out {left_out:,} of the rows, whose label is missing ({spelled}).")
        if single := [name for name, count in zip(labels.names, labels.counts) if count == 1]:
            shown = ", ".join(map(repr, single[:5]))
            self._warn(f"{len(single):,} of the classes have just one row ({shown}). Misspelt?")
        self._found["columns"] = [
            {"column": t.column, "treatment": t.kind, "features": t.width, "note": t.note}
            for t in encoder.treatments
        ]
        lines = [[t.column, t.kind if t.width else "set aside", t.note] for t in encoder.treatments]
        if len(lines) > console.MOST_ROWS:
            lines.sort(key=lambda line: line[1] != "set aside")
        console.table([["column", "treated as", ""], *lines])
        for column in leaks.leaking_columns(table, encoder):
            self._warn(
                f"Column {column!r} alone gives the label away. Unless it is known at the time of "
                "scoring, pass it to --drop."
            )

    def _fit(self, encoder: TableEncoderModel, rows: DataFrame, name: str) -> None:
        classifier = self._settings.classifier.copy().setParams(**stages.NETWORK_COLUMNS)
        encoded = encoder.transform(rows)
        for role, column in self._roles.items():
            typed = F.expr(f"try_cast({sql_name(column)} AS {_ROLES[role]})")
            encoded = encoded.withColumn(column, typed)
            classifier.setParams(**{role: column})
        if folder := classifier.getCheckpointDir():
            classifier.setCheckpointDir(f"{folder}/{name}")
        self.encoder, self.network = encoder, classifier.fit(encoded)
        summary = self.network.summary()
        curves = {"training": summary.objectiveHistory, "validation": summary.validationHistory}
        self._found.setdefault("learningCurves", curves)

    def _test(self, held_out: DataFrame, importances: bool) -> None:
        scored, total = with_scores(held_out, self.encoder, self.network)
        scored.select(INDEX).write.format("noop").mode("overwrite").save()
        tally, labels = total.value, self.encoder.labels
        metrics = tally.metrics(labels.names, np.array(labels.counts) - tally.class_rows)
        assert metrics is not None
        self._found = {"testRows": metrics.pop("rows")} | metrics | self._found
        console.say(f"On {tally.rows:,} held-out rows:")
        console.show_metrics(metrics)
        if verdict := _against_baseline(metrics):
            self._warn(verdict)
        if importances:
            groups = self.encoder.featureGroups
            vectors = [t.column for t in self.encoder.treatments if t.kind == "vector"]
            if vectors == list(groups) and len(groups[vectors[0]]) <= 1000:
                groups = {f"{vectors[0]}[{place}]": [place] for place in groups[vectors[0]]}
            features = self.encoder.transform(held_out).select(stages.FEATURES, stages.LABEL)
            shares = self.network.featureImportances(features, list(groups.values()))
            self._found["importances"] = dict(zip(groups, shares.tolist()))

    def results(self) -> Metrics:
        labels = self.encoder.labels
        return {
            "label": labels.column,
            "rows": sum(labels.counts),
            "unlabelledRows": sum(labels.unlabelled.values()),
            **self._found,
            "settings": _settings_of(self.network),
            "warnings": self._warnings,
        }


def _against_baseline(metrics: Metrics) -> str:
    baseline = metrics["baseline"]
    if metrics["logLoss"] > 0.98 * baseline["logLoss"]:
        return "The model does no better than the baseline: its columns say little about the label."
    if metrics["accuracy"] <= baseline["accuracy"]:
        return (
            "In accuracy the model does no better than the baseline, though its probabilities do. "
            'To favour rare classes, set classWeight = "balanced" under [model].'
        )
    return ""


def _settings_of(network: Network) -> dict[str, Any]:
    hidden = {*stages.NETWORK_COLUMNS, "embeddingCol", "handleInvalid", "blockSize"}
    values = {param.name: value for param, value in network.extractParamMap().items()}
    return {name: values[name] for name in sorted(values.keys() - hidden)}
