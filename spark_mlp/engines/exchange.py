"""The resident engine's two ends of an Arrow Flight connection.

A task calls the listener with its last round's sums, and the answer is the next round's weights.
A message is a few float64 numbers and then one raw array; nothing is unpickled.
"""

from __future__ import annotations

import hmac
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import flight

from spark_mlp.network.blocks import Sums

_HEADER = 5
_POLL_SECONDS = 10  # how long a call is held before the task is told to call again
ARRIVED, READY, CLOSED = -1, 0, -2  # in place of a round's number, which counts from 1


def _pack(numbers: list[float], array: np.ndarray | None = None) -> pa.Buffer:
    header = np.zeros(_HEADER)
    header[: len(numbers)] = numbers
    return pa.py_buffer(b"".join([header.data, b"" if array is None else array.data]))


def _unpack(message: pa.Buffer, dtype: str) -> tuple[list[float], np.ndarray | None]:
    array = np.frombuffer(message, dtype, offset=8 * _HEADER)
    return np.frombuffer(message, float, _HEADER).tolist(), array if array.size else None


class _Doorkeeper(flight.ServerMiddlewareFactory):
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def start_call(self, info: Any, headers: dict[str, list[str]]) -> None:
        if not hmac.compare_digest(headers.get("x-secret", [""])[0].encode(), self._secret):
            raise flight.FlightUnauthenticatedError("")


class Listener(flight.FlightServerBase):
    """The driver's end. `answers` holds each task's reply to the current round."""

    def __init__(self, bind_address: str, tasks: int, dtype: str) -> None:
        self.secret = secrets.token_hex(32)
        self._tasks, self._dtype, self._round = tasks, dtype, READY
        self._request = _pack([READY])
        self.arrived = False
        self.answers: dict[int, Sums] = {}
        lock = threading.Lock()
        self._asked, self._answered = threading.Condition(lock), threading.Condition(lock)
        super().__init__(
            f"grpc://{bind_address}:0", middleware={"secret": _Doorkeeper(self.secret)}
        )

    def do_action(self, context: Any, action: flight.Action) -> list[pa.Buffer]:
        (number, task, loss, row_weight, checksum), gradient = _unpack(action.body, self._dtype)
        with self._asked:
            self.arrived = True
            if number == self._round and int(task) not in self.answers:
                self.answers[int(task)] = Sums(loss, row_weight, gradient, int(checksum))
                if len(self.answers) == self._tasks:
                    self._answered.notify()
            changed = self._asked.wait_for(lambda: self._round != number, _POLL_SECONDS)
            return [self._request if changed and number != ARRIVED else _pack([number])]

    def ask(self, weights: np.ndarray, step: int) -> None:
        self._post(self._round + 1, _pack([self._round + 1, step], weights))

    def wait(self, seconds: float) -> bool:
        """Whether all tasks have answered within the time."""
        with self._answered:
            return self._answered.wait_for(lambda: len(self.answers) == self._tasks, seconds)

    def dismiss(self) -> None:
        self._post(CLOSED, _pack([CLOSED]))

    def _post(self, number: int, request: pa.Buffer) -> None:
        with self._asked:
            self._round, self._request, self.answers = number, request, {}
            self._asked.notify_all()


@dataclass(frozen=True)
class Caller:
    """A task's end. A call that takes `timeout` seconds longer than a poll fails the task."""

    address: str
    secret: str
    dtype: str
    timeout: float

    def serve(self, task: int, prepare: Callable[[], Callable[[np.ndarray, int], Sums]]) -> None:
        """Report in, `prepare` a function from weights and step to sums, and answer with it."""
        headers = [(b"x-secret", self.secret.encode())]
        with flight.connect(
            f"grpc://{self.address}", generic_options=[("grpc.enable_http_proxy", 0)]
        ) as client:

            def call(message: pa.Buffer, timeout: float) -> tuple[list[float], np.ndarray | None]:
                options = flight.FlightCallOptions(timeout=_POLL_SECONDS + timeout, headers=headers)
                (result,) = client.do_action(flight.Action("sums", message), options)
                return _unpack(result.body, self.dtype)

            call(_pack([ARRIVED, task]), 0)
            compute, reply = prepare(), _pack([READY, task])
            while True:
                (number, step, *_), weights = call(reply, self.timeout)
                if number == CLOSED:
                    return
                if weights is None:
                    reply = _pack([number, task])
                else:
                    loss, row_weight, gradient, checksum = compute(weights, int(step))
                    reply = _pack([number, task, loss, row_weight, checksum], gradient)
