"""What all solvers share: their state, the record of a run, and when to stop it."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from spark_mlp.errors import TrainingError

log = logging.getLogger("spark_mlp")

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass
class State:
    """All that a solver needs to go on. `history` is the first loss, then one an iteration."""

    weights: np.ndarray
    history: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: np.ndarray | None = None
    step: int = 0
    epoch_loss: float = 0.0
    memory: np.ndarray | None = None
    """The update rule's running averages, one a row."""

    @property
    def iterations(self) -> int:
        return max(len(self.history) - 1, 0)

    @property
    def best_iteration(self) -> int:
        return int(np.argmin(self.validation)) + 1 if self.validation else self.iterations


@dataclass
class Monitor:
    """Records each iteration and decides whether there is another. `reason` says why not."""

    state: State
    max_iterations: int
    validate: Callable[[np.ndarray], float] | None = None
    patience: int = 10
    checkpoint: Callable[[State], None] = lambda state: None
    reason: str | None = None

    @property
    def running(self) -> bool:
        state = self.state
        if self.reason is None and state.history:
            if state.iterations - state.best_iteration >= self.patience:
                self.reason = "earlyStopping"
            elif state.iterations >= self.max_iterations:
                self.reason = "maxIter"
        return self.reason is None

    def check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"is {loss}")

    def record(self, loss: float) -> None:
        """Note the loss at the state's weights: the first one, or that of a finished iteration."""
        state = self.state
        self.check(loss)
        state.history.append(loss)
        if not state.iterations:
            return
        text = f"Iteration {state.iterations}/{self.max_iterations}: loss {loss:.5g}"
        if self.validate:
            state.validation.append(self.validate(state.weights))
            self.check(state.validation[-1])
            text += f", validation loss {state.validation[-1]:.5g}"
            if state.best_iteration == state.iterations:
                state.best = state.weights.copy()
        log.debug(text, extra={"progress": (state.iterations, self.max_iterations)})

    def result(self, chance: float) -> np.ndarray:
        """The best weights, in float64. `chance` is the loss of a network that knows nothing."""
        state = self.state
        first, last = state.history[0], state.history[state.best_iteration]
        if last > 2 * max(first, chance):
            raise self._diverged(f"rose from {first:.3g} to {last:.3g}")
        weights = state.weights if state.best is None else state.best
        self.check(float(weights.sum(dtype=float)))
        return weights.astype(float, copy=False)

    def _diverged(self, how: str) -> TrainingError:
        return TrainingError(
            f"The fit diverged: its loss {how} after {self.state.iterations} iterations. "
            "Lower stepSize, and keep standardization on."
        )
