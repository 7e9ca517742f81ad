"""The files behind a path, and the first lines of the first one."""

from __future__ import annotations

import re
from bisect import bisect
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

_HEAD_LINES, _LINE_BYTES, _HEAD_BYTES = 1000, 2**20, 2**21


def _literal(path: str) -> str:
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", path)


@dataclass(frozen=True)
class Source:
    """`files` are URIs, in order. `whole` is the path or glob that gives Spark just those."""

    spark: SparkSession
    path: str
    files: list[str]
    whole: str | None
    nested: bool

    @staticmethod
    def find(spark: SparkSession, path: str) -> Source | None:
        """A name such as `data[1].csv` is tried as it stands before it is tried as a glob."""
        for pattern in dict.fromkeys([_literal(path), path]):
            try:
                listing = spark.read.option("recursiveFileLookup", True).text(pattern)
            except AnalysisException as error:
                if "PATH_NOT_FOUND" in str(error):
                    continue
                raise
            files = sorted(listing.inputFiles())
            folders = {file.rpartition("/")[0] for file in files}
            partitioned = all("=" in folder.rpartition("/")[2] for folder in folders)
            return Source(spark, path, files, pattern, nested=not partitioned)
        return None

    @staticmethod
    def key(uri: str) -> str:
        """Spark spells one file's URI with one slash or with three."""
        return re.sub("/+", "/", unquote(uri))

    @property
    def first(self) -> str:
        """The first file, as a message names it."""
        alone = self.whole and len(self.files) == 1
        return self.path if alone else re.sub("^file:/+", "/", unquote(self.files[0]))

    def only(self, files: list[str]) -> Source:
        return self if files == self.files else replace(self, files=files, whole=None)

    def load(
        self, form: str, schema: StructType | None = None, partitioned: bool = True, **options: Any
    ) -> DataFrame:
        """Folders named like `year=2024` add their column, unless `partitioned` is false."""
        reader = self.spark.read.format(form).options(**options)
        if self.nested or not partitioned:
            reader = reader.option("recursiveFileLookup", True)
        elif not self.whole:
            reader = reader.option("basePath", self.path)
        paths = self.whole or [_literal(unquote(file)) for file in self.files]
        return (reader.schema(schema) if schema else reader).load(paths)

    def head(self, encoding: str | None) -> tuple[list[str], bool]:
        """The first lines, and whether they are all of the file."""
        wide = bool(re.match("utf-(16|32)", encoding or ""))
        options: dict[str, Any] = {"lineSep": "\n"} if wide else {}
        text = self.only(self.files[:1]).load("text", partitioned=False, **options)
        rows = text.select(F.expr(f"substring(CAST(value AS BINARY), 1, {_LINE_BYTES})"))
        found = [bytes(row[0]) for row in rows.limit(_HEAD_LINES).collect()]
        kept = found[: max(20, bisect([*accumulate(map(len, found))], _HEAD_BYTES))]
        decoded = b"\n".join(kept).decode(encoding or "utf-8", "ignore" if wide else "replace")
        lines = re.split(r"\r\n|\r|\n", decoded.removeprefix("\ufeff"))
        return lines, len(kept) == len(found) < _HEAD_LINES
