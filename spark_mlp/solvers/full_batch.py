"""The solvers that see all rows in each step, with MLlib's stopping rules."""

import numpy as np

from spark_mlp.solvers.monitor import Monitor, Objective

_WINDOW = 20


def with_penalty(objective: Objective, strength: float, penalized: np.ndarray) -> Objective:
    """Adds `strength / 2` times the sum of the squared `penalized` weights."""

    def total(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(weights)
        pull = weights * penalized
        loss += strength / 2 * float(pull @ pull)
        pull *= strength
        pull += gradient
        return loss, pull

    return total if strength else objective


def gradient_descent(objective: Objective, monitor: Monitor, step_size: float, tol: float) -> None:
    """Constant steps, until one is shorter than `tol` times the weights."""
    state = monitor.state
    loss, gradient = objective(state.weights)
    if not state.history:
        monitor.record(loss)
    while monitor.running:
        move = step_size * gradient
        state.weights = state.weights - move
        loss, gradient = objective(state.weights)
        monitor.record(loss)
        monitor.checkpoint(state)
        size = max(float(np.linalg.norm(state.weights)), 1.0)
        if state.iterations > 1 and np.linalg.norm(move) < tol * size:
            monitor.reason = "converged"


def lbfgs(objective: Objective, monitor: Monitor, tol: float) -> None:
    """scipy's L-BFGS with a memory of 10. Its own tests would stop sooner than MLlib's."""
    from scipy.optimize import OptimizeResult, minimize  # slow to import, and executors never do

    state, slope = monitor.state, np.inf

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal slope
        loss, gradient = objective(weights)
        monitor.check(loss)
        if not state.history:
            monitor.record(loss)
        slope = float(np.linalg.norm(gradient))
        return loss, gradient

    def iterated(intermediate_result: OptimizeResult) -> None:
        loss = float(intermediate_result.fun)
        recent = state.history[-_WINDOW:]
        state.weights = intermediate_result.x.copy()
        monitor.record(loss)
        monitor.checkpoint(state)
        flat = len(recent) > 1 and abs(max(recent) - loss) <= tol * abs(state.history[0])
        if flat or slope <= max(tol * loss, 1e-8):
            monitor.reason = "converged"
        if not monitor.running:
            raise StopIteration

    if not monitor.max_iterations:
        evaluate(state.weights)
    options = {"maxcor": 10, "ftol": 0, "gtol": 0, "maxiter": 2**31 - 1, "maxfun": 2**31 - 1}
    while monitor.running:
        # Rounding can end a line search early. Start afresh until that stops gaining.
        before = state.history[-1] if state.history else np.inf
        minimize(
            evaluate, state.weights, jac=True, method="L-BFGS-B", callback=iterated, options=options
        )
        if monitor.running and state.history[-1] >= before - tol * abs(state.history[0]):
            monitor.reason = "converged"
