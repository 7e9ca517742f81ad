"""A fit's solver state in `checkpointDir`. The last two are kept, until the fit ends."""

import hashlib
import json
import re
import time
from typing import Any

import numpy as np

from spark_mlp.engines.store import Store
from spark_mlp.errors import InputError
from spark_mlp.ml import folders
from spark_mlp.ml.files import Files
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.network.scaling import Scaling
from spark_mlp.solvers.monitor import State, log

_NAME = re.compile(r"checkpoint-([0-9a-f]{16})-(\d+)")
# These change where or how a fit runs, or how its model scores, but not what it learns.
_INCIDENTAL = {
    "engine", "blockSize", "checkpointDir", "thresholds", "handleInvalid", "embeddingCol",
    "embeddingLayer", "predictionCol", "rawPredictionCol", "probabilityCol",
}  # fmt: skip
_PAUSE_PER_SAVE = 20  # saving takes at most a twentieth of the fit

# The fits of this process: concurrent ones, as in CrossValidator, may share a folder.
_running: list[str] = []


def _identity(params: PerceptronParams, store: Store) -> str:
    def plain(value: Any) -> Any:
        if hasattr(value, "describe"):
            return value.describe()
        return hashlib.sha256(value.toArray().tobytes()).hexdigest()

    values = {p.name: v for p, v in params.extractParamMap().items() if p.name not in _INCIDENTAL}
    facts = [values, params.isSet("maxIter"), params.isSet("stepSize"), store.census.fingerprint]
    return hashlib.sha256(json.dumps(facts, default=plain, sort_keys=True).encode()).hexdigest()[
        :16
    ]


class Checkpoints:
    """Use it in a `with` block. `notes` are JSON values that are saved beside the state."""

    def __init__(self, params: PerceptronParams, store: Store) -> None:
        self._files, self._folder = Files(store.cluster.spark), params.getCheckpointDir()
        self._identity, self._dtype = _identity(params, store), params.getDtype()
        self._interval = store.cluster.number("spark.mlp.checkpointInterval", 10)
        found = list(filter(None, map(_NAME.fullmatch, self._files.names(self._folder))))
        if any(match[1] not in (self._identity, *_running) for match in found):
            raise InputError(
                f"checkpointDir {self._folder!r} holds a checkpoint from other data or settings. "
                "Run that fit again, empty the folder, or give another."
            )
        self._numbers = sorted(int(match[2]) for match in found if match[1] == self._identity)
        self._due = time.monotonic() + self._interval

    def __enter__(self) -> "Checkpoints":
        _running.append(self._identity)
        return self

    def __exit__(self, error: Any, *_: Any) -> None:
        try:
            if error is None:
                self._keep_last(0)
        finally:
            _running.remove(self._identity)

    def _path(self, number: int) -> str:
        return f"{self._folder}/checkpoint-{self._identity}-{number}"

    def _keep_last(self, count: int) -> None:
        while len(self._numbers) > count:
            self._files.delete(self._path(self._numbers.pop(0)))

    def resume(self) -> tuple[State, Scaling, dict[str, Any]] | None:
        """The newest whole checkpoint: its state, the scaling of its weights, and its notes."""
        for path in map(self._path, reversed(self._numbers)):
            try:
                metadata = folders.read_metadata(self._files, path)
                arrays = folders.read_arrays(self._files, path, metadata)
            except folders.Damaged as error:
                log.warning("Passing over a torn checkpoint: %s", error)
                continue
            state = State(arrays["weights"], best=arrays.get("best"), **metadata["state"])
            if "memory" in arrays:
                state.weights = state.weights.astype(self._dtype)
                state.memory = arrays["memory"].astype(self._dtype).reshape(-1, len(state.weights))
            log.info("Resuming after iteration %d.", state.iterations)
            return state, Scaling(arrays["shift"], arrays["scale"]), metadata["notes"]
        return None

    def save_if_due(self, state: State, scaling: Scaling, notes: dict[str, Any]) -> None:
        if (started := time.monotonic()) < self._due:
            return
        fields = vars(state) | {"shift": scaling.shift, "scale": scaling.scale}
        arrays = {name: v.ravel() for name, v in fields.items() if isinstance(v, np.ndarray)}
        plain = {name: v for name, v in fields.items() if name not in arrays and v is not None}
        self._numbers.append(max(self._numbers, default=0) + 1)
        metadata = {"class": "checkpoint", "state": plain, "notes": notes}
        folders.write(self._files, self._path(self._numbers[-1]), metadata, arrays)
        self._keep_last(2)
        now = time.monotonic()
        self._due = now + (
            self._interval and max(self._interval, _PAUSE_PER_SAVE * (now - started))
        )
