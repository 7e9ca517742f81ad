"""A job's settings: the TOML recipe, with the flags on top."""

import argparse
import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from spark_mlp.cli.arguments import READING
from spark_mlp.errors import InputError, suggestion
from spark_mlp.ml.classifier import MultilayerPerceptronClassifier
from spark_mlp.ml.declaring import FLAG, SHARE, TEXT, Declared, Setting
from spark_mlp.ml.files import Files
from spark_mlp.tables.encoder import TableEncoder
from spark_mlp.tables.options import ReadOptions
from spark_mlp.tables.reading import names_near

_DEFAULT_MODEL = {"activation": "relu", "solver": "adam"}
_SET_BY_THE_JOB = {
    "featuresCol", "labelCol", "predictionCol", "probabilityCol", "rawPredictionCol", "layers",
    "embeddingCol", "embeddingLayer", "handleInvalid", "initialWeights", "topology",
}  # fmt: skip


class JobSettings(Declared):
    label = Setting("the column to predict", TEXT, "label")
    testFraction = Setting("the share of rows held out; unset, a fifth, to 100,000 rows", SHARE)
    refit = Setting("whether to fit again on all rows; unset, up to 100,000 rows", FLAG)


@dataclass
class Recipe:
    """Every value has been checked, as far as that needs no data."""

    job: JobSettings
    read: dict[str, Any]
    encoder: TableEncoder
    classifier: MultilayerPerceptronClassifier


def _check_keys(given: Iterable[str], allowed: list[str], where: str) -> None:
    for key in given:
        if key not in allowed:
            raise InputError(f"{where} has the unknown key {key!r}. {suggestion(key, allowed)}")


def _sections(spark: SparkSession, path: str | None) -> dict[str, dict[str, Any]]:
    model_keys = [param.name for param in MultilayerPerceptronClassifier().params]
    allowed = {
        "job": [param.name for param in JobSettings().params],
        "read": [field.name for field in READING],
        "columns": [],
        "features": ["maxCategories", "numberBins"],
        "model": [name for name in model_keys if name not in _SET_BY_THE_JOB],
    }
    found = {} if path is None else _parse(Files(spark), path)
    for name, section in found.items():
        if home := next((home for home, keys in allowed.items() if name in keys), None):
            raise InputError(f"In {path!r}, {name} belongs under [{home}].")
        _check_keys([name], list(allowed), repr(path))
        if not isinstance(section, dict):
            raise InputError(f"In {path!r}, {name} must be a section: [{name}].")
        if name != "columns":
            _check_keys(section, allowed[name], f"[{name}] of {path!r}")
    return {name: found.get(name, {}) for name in allowed}


def _parse(files: Files, path: str) -> dict[str, Any]:
    """A file on the driver comes first: that is where spark-submit's --files puts it."""
    if os.path.isfile(path):
        content = Path(path).read_bytes()
    elif files.exists(path) and not os.path.isdir(path):
        content = files.read(path)
    else:
        raise InputError(f"There is no recipe {path!r}. {names_near(files.spark, path)}".strip())
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path!r} is not TOML: {error}.") from None


def _flattened(columns: dict[str, Any], above: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `emp.var.rate` as nested tables."""
    flat: dict[str, Any] = {}
    for name, value in columns.items():
        flat |= (
            _flattened(value, f"{above}{name}.")
            if isinstance(value, dict)
            else {above + name: value}
        )
    return flat


def load(spark: SparkSession, args: argparse.Namespace) -> Recipe:
    sections = _sections(spark, args.config)
    flags = {field.name: getattr(args, field.name) for field in READING}
    read = sections["read"] | {name: value for name, value in flags.items() if value is not None}
    ReadOptions(**read)
    job = JobSettings(**sections["job"])
    if label := getattr(args, "label", None):
        job.setParams(label=label)
    encoder = TableEncoder(columnTypes=_flattened(sections["columns"]), **sections["features"])
    classifier = MultilayerPerceptronClassifier(**_DEFAULT_MODEL | sections["model"])
    return Recipe(job, read, encoder, classifier)
