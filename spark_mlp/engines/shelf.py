"""Files of arrays on an executor's own disk, mapped back without a copy.

They lie inside Spark's folder for the application, which Spark removes if we cannot.
"""

import os
import pickle
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Ticket:
    """A small stand-in for a shelved value."""

    path: str
    pickled: bytes
    spans: list[tuple[int, int]]

    def fetch(self) -> Any:
        """The value, with read-only arrays. Raises FileNotFoundError on another machine."""
        with pa.memory_map(self.path) as file:
            buffers = []
            for start, length in self.spans:
                file.seek(start)
                buffers.append(file.read_buffer(length))
        return pickle.loads(self.pickled, buffers=buffers)


@dataclass(frozen=True)
class Shelf:
    """One folder on each executor, under `root` or else under Spark's local directory."""

    root: str | None
    name: str = field(default_factory=lambda: f"spark-mlp-{uuid.uuid4().hex}")

    @property
    def folder(self) -> Path:
        return Path(self.root or os.environ["SPARK_LOCAL_DIRS"].split(",")[0], self.name)

    def put(self, values: Iterable[Any]) -> Iterator[Ticket]:
        """Write the values to one new file, as they come."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with open(path := self.folder / uuid.uuid4().hex, "xb") as file:
            for value in values:
                buffers: list[pickle.PickleBuffer] = []
                pickled, spans = pickle.dumps(value, 5, buffer_callback=buffers.append), []
                for buffer in buffers:
                    file.write(bytes(-file.tell() % 64))  # vector loads want aligned arrays
                    spans.append((file.tell(), file.write(buffer.raw())))
                file.flush()
                yield Ticket(str(path), pickled, spans)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
