"""Where a job writes: checked before it starts, and replaced only by something whole."""

import json
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from spark_mlp.engines.versions import hadoop_path
from spark_mlp.errors import InputError
from spark_mlp.ml.files import Files
from spark_mlp.ml.persistence import check_target


class Outputs:
    """`read` and `written` give paths by their flag; a flag that was not given has None."""

    def __init__(
        self,
        spark: SparkSession,
        read: dict[str, str | None],
        written: dict[str, str | None],
        overwrite: bool,
    ) -> None:
        self._spark, self._files, self._overwrite = spark, Files(spark), overwrite
        self._taken = {flag: self._place(flag, path) for flag, path in read.items() if path}
        self._targets = {}
        for flag, path in written.items():
            if path is not None:
                self._targets[flag] = place = self._place(flag, path)
                self._check_apart(flag, place)
                self._taken[flag] = place
        for flag in self._targets:
            self._check(flag, str(written[flag]))

    def _place(self, flag: str, path: str) -> str:
        """One spelling for each location, through any symbolic links."""
        if not path:
            raise InputError(f"{flag} is empty, but must be a path.")
        system, location = hadoop_path(self._spark, path)
        return _resolved(system.makeQualified(location).toString())

    def _check_apart(self, flag: str, place: str) -> None:
        for other, theirs in self._taken.items():
            beside_model = other == "--model" and flag != "--output" and _within(place, theirs)
            if (
                place == theirs
                or _within(theirs, place)
                or (_within(place, theirs) and not beside_model)
            ):
                raise InputError(f"{flag} and {other} overlap. Give {flag} a path of its own.")

    def check_not_read(self, input_files: list[str]) -> None:
        """A glob or a catalog table may lead into an output folder."""
        for file in (_resolved(unquote(uri)) for uri in input_files):
            for flag, place in self._targets.items():
                if file == place or _within(file, place):
                    raise InputError(f"--input reads from {flag}. Give {flag} a path of its own.")

    def _check(self, flag: str, path: str) -> None:
        system, location = hadoop_path(self._spark, path)
        is_file, wants_file = system.isFile(location), flag in ("--metrics", "--report")
        if system.exists(location) and is_file != wants_file:
            found, needed = ("file", "folder") if is_file else ("folder", "file")
            raise InputError(f"{flag} needs a {needed}, but {path!r} is a {found}.")
        held = [] if wants_file or not system.exists(location) else system.listStatus(location)
        if (is_file or len(held)) and not self._overwrite:
            raise InputError(f"{path!r} already exists. Pass --overwrite to replace it.")
        if flag == "--model":
            check_target(self._spark, path, self._overwrite)
        elif not all(_is_spark_output(status.getPath().getName()) for status in held):
            raise InputError(
                f"{path!r} holds files that this job did not write, so it is not replaced."
            )
        folder = location if flag == "--model" else location.getParent()
        while not system.exists(folder) and not folder.isRoot():
            folder = system.makeQualified(folder).getParent()
        probe = _draft(f"{folder.toString()}/probe")
        try:
            self._files.write(probe, b"")
            self._files.delete(probe)
        except Py4JJavaError:
            raise InputError(f"{flag} is {path!r}, which cannot be written to.") from None

    def write_json(self, path: str, content: Any) -> None:
        self._files.write(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")

    def write_text(self, path: str, text: str) -> None:
        self._files.write(path, text.encode())

    @contextmanager
    def replacing(self, flag: str) -> Iterator[str]:
        """A folder to write, which takes the place of `flag`'s only if the block succeeds."""
        files, path = self._files, self._targets[flag]
        draft, former = _draft(path), _draft(path)
        try:
            yield draft
            if replaces := files.exists(path):
                self._check(flag, path)  # something may have appeared while the job ran
                files.rename(path, former)
            try:
                files.rename(draft, path)
            except BaseException:
                if replaces:
                    files.rename(former, path)
                raise
            files.delete(former)
        finally:
            files.delete(draft)


def _resolved(qualified: str) -> str:
    scheme, _, rest = qualified.partition(":")
    return f"file:{os.path.realpath('/' + rest.lstrip('/'))}" if scheme == "file" else qualified


def _within(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip("/") + "/")


def _is_spark_output(name: str) -> bool:
    return name.lstrip(".").startswith(
        ("part-", "_SUCCESS", "_started_", "_committed_", "DS_Store")
    )


def _draft(path: str) -> str:
    """A sibling that Spark's readers skip."""
    return posixpath.join(posixpath.dirname(path), f".spark-mlp-{uuid.uuid4().hex}")
