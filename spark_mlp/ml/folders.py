"""The saved format: a folder of Spark's kind, replaced so that a whole version is always there.

`metadata/` holds one JSON line, as Spark's pipelines need. It names `arrays-<id>/`, where Parquet
rows hold the arrays' float64 bytes in pieces, and gives each array's SHA-256. A save writes new
arrays, adds new metadata, and only then removes the old metadata and the old arrays.
"""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from spark_mlp.errors import InputError
from spark_mlp.ml.files import Files

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]

_PIECE_BYTES = 2**20
_OURS = re.compile(r"metadata|data|stages|arrays-[0-9a-f]{32}")


class Damaged(InputError):
    """A folder is missing, half written or changed."""


def check_target(files: Files, path: str, overwrite: bool) -> None:
    """Refuse to replace anything without `overwrite`, and anything but a saved model with it."""
    if not (names := files.names(path)):
        return
    if not overwrite:
        raise InputError(f"{path!r} already exists. Use write().overwrite() to replace it.")
    parts = files.names(f"{path}/metadata")
    saved = parts and all(part.startswith("part-") for part in parts)
    half_saved = all(_OURS.fullmatch(name) and name != "data" for name in names) and not parts
    if not (saved or half_saved):
        raise InputError(f"{path!r} is not a saved model, so it is not replaced. Give a new path.")


def commit(files: Files, path: str, metadata: dict[str, Any], keep: Iterable[str]) -> None:
    """Make `metadata` the folder's own, then remove what an earlier save left, but for `keep`."""
    earlier = files.names(f"{path}/metadata")
    stamp = {"timestamp": time.time_ns() // 10**6, "sparkVersion": files.spark.version}
    files.add_line(f"{path}/metadata", json.dumps(metadata | stamp))
    for name in earlier:
        files.delete(f"{path}/metadata/{name}")
    kept = {"metadata", *keep}
    for name in files.names(path):
        if name not in kept and _OURS.fullmatch(name):
            files.delete(f"{path}/{name}")


def write(files: Files, path: str, metadata: dict[str, Any], arrays: Arrays) -> None:
    folder, pieces, digests = f"arrays-{uuid.uuid4().hex}", [], {}
    for name, array in arrays.items():
        raw = np.ascontiguousarray(array, "<f8").tobytes()
        digests[name] = hashlib.sha256(raw).hexdigest()
        for start in range(0, len(raw), _PIECE_BYTES):
            pieces.append({"name": name, "start": start, "data": raw[start : start + _PIECE_BYTES]})
    if pieces:
        files.add_table(f"{path}/{folder}", pa.Table.from_pylist(pieces))
    index = {"formatVersion": FORMAT_VERSION, "arrays": folder, "sha256": digests}
    commit(files, path, metadata | index, [folder])


def read_metadata(files: Files, path: str) -> dict[str, Any]:
    if not (names := files.names(f"{path}/metadata")):
        problem = "has no metadata, so it is no saved model" if files.exists(path) else "is missing"
        raise Damaged(f"{path!r} {problem}.")
    try:
        versions = [json.loads(files.read(f"{path}/metadata/{name}")) for name in names]
        metadata = max(versions, key=lambda version: (version["timestamp"], version["class"]))
        newer = metadata.get("formatVersion", 0) > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        raise damaged(path, "its metadata is not Spark's JSON") from None
    if newer:
        raise InputError(
            f"{path!r} has format version {metadata['formatVersion']}, but this release reads "
            f"up to {FORMAT_VERSION}. Upgrade spark-mlp."
        )
    return metadata


def read_table(files: Files, path: str, folder: str) -> pa.Table:
    try:
        return files.read_table(f"{path}/{folder}")
    except Exception as error:  # pyarrow's, or any of Spark's
        raise damaged(path, f"{folder} cannot be read") from error


def read_arrays(files: Files, path: str, metadata: dict[str, Any]) -> Arrays:
    digests, arrays = metadata["sha256"], {}
    wanted = any(digest != hashlib.sha256().hexdigest() for digest in digests.values())
    pieces = read_table(files, path, metadata["arrays"]).to_pylist() if wanted else []
    pieces.sort(key=lambda piece: piece["start"])
    for name, digest in digests.items():
        raw = bytearray().join(piece["data"] for piece in pieces if piece["name"] == name)
        if hashlib.sha256(raw).hexdigest() != digest:
            raise damaged(path, f"its {name} do not match their checksum")
        arrays[name] = np.frombuffer(raw, "<f8")
    return arrays


def damaged(path: str, how: str) -> Damaged:
    return Damaged(f"{path!r} is damaged: {how}. Copy or save it again.")
