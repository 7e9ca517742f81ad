"""Synchronous mini-batch descent: two update rules under one schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spark_mlp.solvers.monitor import Monitor, State

BatchObjective = Callable[[np.ndarray, int], tuple[float, np.ndarray]]

_WARM_UP = 0.05
# Added to each gradient. Without it the averages of a dead unit decay into subnormal numbers, which
# many processors handle a hundred times slower.
_FLOOR = 1e-18


@dataclass
class Momentum:
    """Heavy-ball descent. `decay` is each weight's L2 strength."""

    momentum: float
    decay: np.ndarray
    averages = 1

    def update(self, state: State, memory: np.ndarray, gradient: np.ndarray, rate: float) -> None:
        """Moves the state's weights in place, and uses up `gradient`."""
        (velocity,) = memory
        velocity *= self.momentum
        velocity += gradient
        velocity += np.multiply(state.weights, self.decay, out=gradient)
        state.weights -= np.multiply(velocity, rate, out=gradient)


@dataclass
class Adam(Momentum):
    """Adam, with `decay` applied to the weights and not to the gradient (AdamW)."""

    averages = 2
    SQUARES_MOMENTUM = 0.99
    EPSILON = 1e-8

    def update(self, state: State, memory: np.ndarray, gradient: np.ndarray, rate: float) -> None:
        # These are decaying sums; dividing by the sum of their factors gives Adam's averages.
        sums, squares = memory
        count, square_count = (
            (1 - keep ** (state.step + 1)) / (1 - keep)
            for keep in (self.momentum, self.SQUARES_MOMENTUM)
        )
        sums *= self.momentum
        sums += gradient
        squares *= self.SQUARES_MOMENTUM
        squares += np.square(gradient, out=gradient)
        work = np.multiply(state.weights, self.decay, out=gradient)
        work *= rate
        state.weights -= work
        np.sqrt(squares, out=work)
        work += self.EPSILON * math.sqrt(square_count)
        np.divide(sums, work, out=work)
        work *= rate * math.sqrt(square_count) / count
        state.weights -= work


RULES = {"sgd": Momentum, "adam": Adam}


def rate_share(step: int, steps: int) -> float:
    """The share of the step size in use: it rises to 1, then falls in a line towards 0."""
    warm = max(1, round(steps * _WARM_UP))
    return min((step + 1) / warm, (steps - step) / (steps - warm + 1))


def descend(
    objective: BatchObjective, monitor: Monitor, rule: Momentum, step_size: float, epoch_steps: int
) -> None:
    """Run epochs of `epoch_steps` steps, in the precision of `rule.decay`.

    `objective` gives the mean loss of a step's batch, and a gradient that it does not use again.
    """
    state, dtype = monitor.state, rule.decay.dtype
    if not monitor.max_iterations:
        monitor.record(objective(state.weights, 0)[0])
    while monitor.running:
        if state.memory is None:
            state.weights = state.weights.astype(dtype)
            state.memory = np.zeros((rule.averages, len(state.weights)), dtype)
        loss, gradient = objective(state.weights, state.step)
        monitor.check(loss)
        if not state.history:
            monitor.record(loss)
        gradient = gradient.astype(dtype, copy=False)
        gradient += _FLOOR
        rate = step_size * rate_share(state.step, epoch_steps * monitor.max_iterations)
        with np.errstate(all="ignore"):  # the next loss shows a divergence
            rule.update(state, state.memory, gradient, rate)
        state.step += 1
        state.epoch_loss += loss / epoch_steps
        if state.step % epoch_steps == 0:
            monitor.record(state.epoch_loss)
            state.epoch_loss = 0.0
        monitor.checkpoint(state)
