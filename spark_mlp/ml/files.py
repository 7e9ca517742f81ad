"""Small files on any file system that Spark reaches, handled from the driver."""

import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from spark_mlp.engines import versions
from spark_mlp.errors import InputError


class Files:
    """Through Hadoop's API, so that no Spark job runs. A file appears whole or not at all."""

    def __new__(cls, spark: SparkSession) -> "Files":
        return super().__new__(_ConnectFiles if versions.is_connect(spark) else cls)

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def _locate(self, path: str) -> tuple[Any, Any]:
        return versions.hadoop_path(self.spark, path)

    def exists(self, path: str) -> bool:
        system, location = self._locate(path)
        return system.exists(location)

    def names(self, folder: str) -> list[str]:
        """What the folder holds, in order, but for the names that Spark hides."""
        system, location = self._locate(folder)
        listed = system.listStatus(location) if system.exists(location) else []
        names = (status.getPath().getName() for status in listed)
        return sorted(name for name in names if name[0] not in "._")

    def read(self, path: str) -> bytes:
        system, location = self._locate(path)
        with tempfile.TemporaryDirectory() as folder:  # Py4J is slow to carry bytes
            copy = Path(folder, "copy")
            system.copyToLocalFile(False, location, self._locate(f"file:{copy}")[1], True)
            return copy.read_bytes()

    def write(self, path: str, content: bytes) -> None:
        system, location = self._locate(path)
        draft = location.getParent().suffix(f"/.draft-{uuid.uuid4().hex}")
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "copy")).write_bytes(content)
            system.copyFromLocalFile(False, True, self._locate(f"file:{copy}")[1], draft)
        if system.isFile(location) and system.getUri().getScheme() != "file":
            system.delete(location, False)  # only a local rename replaces
        self.rename(draft.toString(), path)

    def rename(self, path: str, new_path: str) -> None:
        system, location = self._locate(path)
        if not system.rename(location, self._locate(new_path)[1]):
            raise InputError(f"Could not move {path!r} to {new_path!r}; check the permissions.")

    def delete(self, path: str) -> None:
        system, location = self._locate(path)
        system.delete(location, True)

    def add_line(self, folder: str, line: str) -> None:
        """Put a new text file in the folder."""
        self.write(f"{folder}/part-{time.time_ns()}.txt", f"{line}\n".encode())

    def add_table(self, folder: str, table: pa.Table) -> None:
        """Put a new Parquet file in the folder."""
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="none", use_dictionary=False, row_group_size=16)
        self.write(f"{folder}/part-{time.time_ns()}.parquet", sink.getvalue())

    def read_table(self, folder: str) -> pa.Table:
        contents = (self.read(f"{folder}/{name}") for name in self.names(folder))
        return pa.concat_tables(pq.ParquetFile(pa.BufferReader(c)).read() for c in contents)


class _ConnectFiles(Files):
    """Connect reaches the server's files only through DataFrames: it cannot `write` or `rename`."""

    def _locate(self, path: str) -> tuple[Any, Any]:
        raise InputError(f"Spark Connect cannot name the file {path!r}; use a classic session.")

    def _listing(self, path: str) -> Any:
        return self.spark.read.format("binaryFile").option("recursiveFileLookup", True).load(path)

    def _paths(self, path: str) -> list[str]:
        try:
            return [row.path for row in self._listing(path).select("path").collect()]
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise

    def exists(self, path: str) -> bool:
        return bool(self._paths(path))

    def names(self, folder: str) -> list[str]:
        # The server gives absolute paths; what follows our spelling of the folder is the name.
        ending = "/" + folder.rpartition(":")[2].lstrip("./").rstrip("/") + "/"
        below = (path.rpartition(ending)[2] for path in self._paths(folder))
        return sorted({rest.partition("/")[0] for rest in below})

    def read(self, path: str) -> bytes:
        return b"".join(row.content for row in self._listing(path).select("content").collect())

    def delete(self, path: str) -> None:
        versions.delete_over_connect(path)

    def add_line(self, folder: str, line: str) -> None:
        self.spark.createDataFrame([(line,)]).coalesce(1).write.mode("append").text(folder)

    def add_table(self, folder: str, table: pa.Table) -> None:
        for start in range(0, len(table), 32):  # one request holds at most 128 MB
            part = self.spark.createDataFrame(table.slice(start, 32))
            part.coalesce(1).write.mode("append").parquet(folder)

    def read_table(self, folder: str) -> pa.Table:
        return self.spark.read.parquet(folder).toArrow()
