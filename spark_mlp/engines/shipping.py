"""Getting this package, and large objects, to the executors."""

import atexit
import hashlib
import shutil
import tempfile
import threading
import uuid
import weakref
import zipfile
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

from spark_mlp.engines import versions
from spark_mlp.engines.cluster import Cluster

_SMALL_BYTES = 2**17

_shipped: weakref.WeakSet[Any] = weakref.WeakSet()
_lock = threading.Lock()


def _sources(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry, f"{prefix}/{entry.name}")
        elif entry.name.endswith((".py", ".html", ".properties")):
            yield f"{prefix}/{entry.name}", entry.read_bytes()


@cache
def archive() -> Path:
    """A zip of the package, named for its content. It lasts as long as this process."""
    sources = list(_sources(resources.files("spark_mlp"), "spark_mlp"))
    digest = hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
    folder = Path(tempfile.mkdtemp(prefix="spark-mlp-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(path := folder / f"spark_mlp-{digest}.zip", "w") as zipped:
        for name, content in sources:
            zipped.writestr(zipfile.ZipInfo(name), content)
    return path


def ship_package(cluster: Cluster) -> None:
    """Make `import spark_mlp` work in this session's tasks, and Arrow reach them."""
    versions.set_up_arrow(cluster.spark)
    with _lock:
        if (owner := cluster.sc or cluster.spark) not in _shipped:
            if cluster.sc:
                cluster.sc.addPyFile(str(archive()))
            else:
                cluster.spark.addArtifacts(str(archive()), pyfile=True)
            _shipped.add(owner)


class ByValue:
    """Unpickles as `value`. A broadcast's plain pickle would lose a layer defined in a notebook."""

    def __init__(self, value: Any) -> None:
        self.pickled = cloudpickle.dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (self.pickled,)


class _InClosure:
    """Travels with each task."""

    def __init__(self, value: ByValue) -> None:
        self.value = value


class _InArtifact:
    """Lies in a file that each executor fetches once."""

    def __init__(self, spark: Any, content: bytes) -> None:
        self._name = f"spark-mlp-{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, self._name)).write_bytes(content)
            spark.addArtifacts(str(path), file=True)

    @property
    def value(self) -> Any:
        return _read_artifact(self._name)


@lru_cache(maxsize=4)
def _read_artifact(name: str) -> Any:
    from pyspark import SparkFiles  # a client without a JVM does not have it

    return cloudpickle.loads(Path(SparkFiles.get(name)).read_bytes())


def share(cluster: Cluster, value: Any) -> Any:
    """An object whose `value`, in a task, is a copy of this one. A large one is sent only once."""
    packed = ByValue(value)
    if len(packed.pickled) < _SMALL_BYTES:
        return _InClosure(packed)
    return (
        cluster.sc.broadcast(packed) if cluster.sc else _InArtifact(cluster.spark, packed.pickled)
    )
