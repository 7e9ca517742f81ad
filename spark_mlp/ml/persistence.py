"""Saving and loading stages and pipelines, in the folders that `folders` lays out."""

import os
from collections.abc import Iterable
from typing import Any, Self

from pyspark.ml import PipelineModel
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.pipeline import PipelineSharedReadWrite
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession

from spark_mlp.errors import InputError
from spark_mlp.ml import folders
from spark_mlp.ml.files import Files
from spark_mlp.ml.folders import Arrays
from spark_mlp.network.topology import FeedForwardTopology


def _class_name(kind: type) -> str:
    """Spark's loaders import this, so a stage's module path is part of the saved format."""
    return f"{kind.__module__}.{kind.__name__}"


class Persistent(MLReadable, MLWritable):
    """Gives a stage `save` and `load`. Loading calls the class with no arguments."""

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        """What the stage holds besides its params: JSON values, and flat float64 arrays."""
        return {}, {}

    def _restore(self, details: dict[str, Any], arrays: Arrays) -> None:
        """Take back what `_contents` gave. The params are already set."""

    @classmethod
    def _load_foreign(cls, files: Files, path: str, metadata: dict[str, Any]) -> Self:
        """Open a folder that another class saved."""
        raise InputError(f"{path!r} holds a {metadata['class']}, but a {cls.__name__} is expected.")

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)


class _Writer(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:  # Spark's own would delete the old folder first
        folders.check_target(Files(self.sparkSession), os.fspath(path), self.shouldOverwrite)
        self.saveImpl(os.fspath(path))

    def saveImpl(self, path: str) -> None:
        stage = self._stage
        details, arrays = stage._contents()

        def encoded(name: str, value: Any) -> Any:
            if isinstance(value, Vector):
                arrays[name] = value.toArray()
                return {"$vector": name}
            is_topology = isinstance(value, FeedForwardTopology)
            return {"$topology": value.describe()} if is_topology else value

        metadata = {"class": _class_name(type(stage)), "uid": stage.uid, "details": details}
        for key, values in (
            ("paramMap", stage._paramMap),
            ("defaultParamMap", stage._defaultParamMap),
        ):
            metadata[key] = {param.name: encoded(param.name, v) for param, v in values.items()}
        folders.write(Files(self.sparkSession), path, metadata, arrays)


class _Reader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        files, path = Files(self.sparkSession), os.fspath(path)
        return _open(self._kind, files, path, folders.read_metadata(files, path))


def _open(kind: Any, files: Files, path: str, metadata: dict[str, Any]) -> Any:
    def decoded(values: dict[str, Any]) -> dict[str, Any]:
        for name, value in values.items():
            match value:
                case {"$vector": key}:
                    values[name] = DenseVector(arrays.pop(key))
                case {"$topology": described}:
                    values[name] = FeedForwardTopology.fromDescription(described)
        return values

    try:
        if metadata["class"] != _class_name(kind):
            return kind._load_foreign(files, path, metadata)
        arrays, stage = folders.read_arrays(files, path, metadata), kind()
        stage._resetUid(metadata["uid"])
        stage._setDefault(**decoded(metadata["defaultParamMap"]))
        stage._set(**decoded(metadata["paramMap"]))
        stage._restore(metadata["details"], arrays)
    except (LookupError, TypeError, AttributeError) as error:
        raise folders.damaged(path, f"its metadata does not fit this class ({error!r})") from error
    return stage


def check_target(spark: SparkSession, path: str, overwrite: bool) -> None:
    """Raise InputError if saving to `path` would be refused."""
    folders.check_target(Files(spark), path, overwrite)


def _stage_paths(path: str, uids: list[str]) -> list[str]:
    locate = PipelineSharedReadWrite.getStagePath
    return [locate(uid, index, len(uids), f"{path}/stages") for index, uid in enumerate(uids)]


def save_pipeline(model: PipelineModel, path: str, overwrite: bool = False) -> None:
    """Save as `model.save` does, but keep the old pipeline until the new one is whole."""
    files = Files(SparkSession.active())
    folders.check_target(files, path, overwrite)
    uids = [stage.uid for stage in model.stages]
    stages: list[Any] = model.stages
    paths = _stage_paths(path, uids)
    for stage, stage_path in zip(stages, paths):
        stage.write().overwrite().save(stage_path)
    params = {"paramMap": {"stageUids": uids, "language": "Python"}, "defaultParamMap": {}}
    metadata = {"class": _class_name(PipelineModel), "uid": model.uid, **params}
    folders.commit(files, path, metadata, ["stages"])
    for name in files.names(f"{path}/stages"):
        if (stage_path := f"{path}/stages/{name}") not in paths:
            files.delete(stage_path)


def load_pipeline(spark: SparkSession, path: str, allowed: Iterable[type]) -> PipelineModel:
    """Load a pipeline whose stages are all of the `allowed` Persistent classes, or none of it."""
    files, kinds = Files(spark), {_class_name(kind): kind for kind in allowed}
    metadata = folders.read_metadata(files, path)
    match metadata:
        case {"paramMap": {"stageUids": [*uids]}, "uid": uid}:
            paths = _stage_paths(path, list(map(str, uids)))
        case _:
            raise InputError(f"{path!r} holds a {metadata['class']}, but a pipeline is expected.")
    found = {stage_path: folders.read_metadata(files, stage_path) for stage_path in paths}
    for stage in found.values():
        if stage["class"] not in kinds:
            raise InputError(
                f"{path!r} has a stage of class {stage['class']!r}, but may hold only "
                f"{', '.join(kind.__name__ for kind in kinds.values())}."
            )
    stages = [_open(kinds[stage["class"]], files, place, stage) for place, stage in found.items()]
    return PipelineModel(stages)._resetUid(uid)
