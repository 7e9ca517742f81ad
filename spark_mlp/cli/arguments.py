"""The command lines."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from spark_mlp.errors import InputError, suggestion
from spark_mlp.tables.options import ReadOptions

READING = [field for field in fields(ReadOptions) if field.metadata]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Name a misspelt flag, rather than the required one that it leaves missing."""
        flags = self._option_string_actions
        for flag in (arg.partition("=")[0] for arg in args or [] if arg.startswith("--")):
            if flag not in flags and not self._subparsers:
                raise InputError(f"There is no flag {flag}. {suggestion(flag, flags)}")
        return super().parse_known_args(args, namespace)


def _add_shared(job: argparse.ArgumentParser) -> None:
    job.add_argument("--input", required=True, metavar="PATH", help="a file, folder, glob or table")
    job.add_argument("--model", required=True, metavar="DIR", help="the saved pipeline")
    job.add_argument("--config", metavar="FILE.toml", help="a recipe; flags come first")
    job.add_argument("--metrics", metavar="FILE.json", help="where to write the metrics")
    job.add_argument("--overwrite", action="store_true", help="replace earlier output")
    job.add_argument("--verbose", action="store_true", help="show Spark's log and stack traces")
    reading = job.add_argument_group("reading", "Each is found from the files unless given.")
    for field in READING:
        flag, about = "--" + field.name.replace("_", "-"), dict(field.metadata)
        if about["type"] is bool:
            reading.add_argument(flag, action=argparse.BooleanOptionalAction, help=about["help"])
        else:
            reading.add_argument(flag, **about)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="spark-mlp", description="A neural classifier for tables, on Spark.")
    jobs = parser.add_subparsers(dest="job", required=True, metavar="train|score")

    train = jobs.add_parser("train", help="fit a model to a table", allow_abbrev=False)
    train.add_argument("--label", metavar="COL", help="the column to predict (default: label)")
    train.add_argument(
        "--drop", action="append", default=[], metavar="COL,COL", help="columns to leave out"
    )
    train.add_argument("--report", metavar="FILE.html", help="where to write a one-page report")
    _add_shared(train)

    score = jobs.add_parser("score", help="add predictions to a table", allow_abbrev=False)
    score.add_argument("--output", required=True, metavar="DIR", help="where the rows go")
    score.add_argument("--output-format", choices=("parquet", "csv"), default="parquet")
    score.add_argument("--prefix", default="", help="put before the names of the new columns")
    _add_shared(score)
    return parser.parse_args(list(argv))
