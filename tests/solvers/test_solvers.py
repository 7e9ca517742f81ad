"""Every solver on one table of problems, and what is particular to each."""

import copy

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from spark_mlp.errors import TrainingError
from spark_mlp.network import FeedForwardTopology
from spark_mlp.solvers.batches import Batches
from spark_mlp.solvers.full_batch import gradient_descent, lbfgs, with_penalty
from spark_mlp.solvers.mini_batch import RULES, Adam, Momentum, descend, rate_share
from spark_mlp.solvers.monitor import Monitor, State

STEP_SIZES = {"l-bfgs": None, "gd": 0.5, "sgd": 0.2, "adam": 0.05}
every_solver = pytest.mark.parametrize("solver", STEP_SIZES)
CENTRE, CURVATURE = np.array([1.0, -2.0, 0.5]), np.array([1.0, 0.3, 2.0])

_rng = np.random.default_rng(0)
ROWS = _rng.normal(size=(120, 2))
LABELS = (ROWS @ [[1, 0, -1], [0, 1, -1]] + _rng.gumbel(size=(120, 3))).argmax(1)
LINEAR = FeedForwardTopology.multiLayerPerceptron([2, 3])


def solve(solver, objective, state, iterations=400, step_size=None, tol=1e-10, **options):
    """Run on all rows; for the mini-batch solvers an epoch is then one step."""
    monitor, step_size = Monitor(state, iterations, **options), step_size or STEP_SIZES[solver]
    if solver == "l-bfgs":
        lbfgs(objective, monitor, tol)
    elif solver == "gd":
        gradient_descent(objective, monitor, step_size, tol)
    else:
        rule = RULES[solver](0.9, np.zeros(len(state.weights)))
        descend(lambda weights, step: objective(weights), monitor, rule, step_size, 1)
    return monitor


def bowl(weights):
    gap = weights - CENTRE
    return float(CURVATURE @ gap**2 / 2), CURVATURE * gap


def regression(weights):
    return LINEAR.lossAndGradient(weights, ROWS, LABELS)


def bowl_problem():
    return bowl, np.zeros(3), lambda weights: weights - CENTRE


def flat_problem():
    return lambda weights: (1.0, np.zeros(3)), np.ones(3), lambda weights: weights - 1


def regression_problem():
    peer = LogisticRegression(C=1 / (0.05 * len(ROWS)), tol=1e-10).fit(ROWS, LABELS)
    objective = with_penalty(regression, 0.05, LINEAR.penalized())
    return objective, np.zeros(9), lambda w: LINEAR.predict(w, ROWS) - peer.predict_proba(ROWS)


def xor_problem():
    topology = FeedForwardTopology.multiLayerPerceptron([2, 8, 2], activation="tanh")
    rows, labels = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 1, 0]
    return (
        lambda weights: topology.lossAndGradient(weights, rows, labels),
        topology.initialWeights(),
        lambda weights: topology.predict(weights, rows).argmax(1) - labels,
    )


@every_solver
@pytest.mark.parametrize("problem", [bowl_problem, flat_problem, regression_problem, xor_problem])
def test_every_solver_reaches_the_known_answer(solver, problem):
    objective, start, errors = problem()
    start.flags.writeable = False
    monitor = solve(solver, objective, State(start))
    np.testing.assert_allclose(errors(monitor.result(chance=1)), 0, atol=1e-4)
    assert monitor.state.history[0] == objective(start)[0]


@every_solver
@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_the_history_holds_the_first_loss_and_one_for_each_iteration(solver, iterations):
    monitor = solve(solver, regression, State(np.zeros(9)), iterations)
    assert (monitor.reason, len(monitor.state.history)) == ("maxIter", iterations + 1)
    assert monitor.result(chance=1).any() == bool(iterations)


@every_solver
def test_early_stopping_returns_the_best_weights(solver):
    seen, losses = [], [5, 3, 4, 2, 2, 6, 7, 0]

    def validate(weights):
        seen.append(weights.copy())
        return losses[len(seen) - 1]

    monitor = solve(solver, regression, State(np.zeros(9)), tol=0, validate=validate, patience=3)
    assert (monitor.reason, monitor.state.best_iteration) == ("earlyStopping", 4)
    assert monitor.state.validation == losses[:7]
    np.testing.assert_array_equal(monitor.result(chance=1), seen[3])


@every_solver
def test_a_loss_that_is_not_finite_is_a_divergence(solver):
    def cliff(weights):
        return (np.nan if weights.any() else 1.0), np.ones(3)

    with pytest.raises(TrainingError, match="diverged: its loss is nan.*Lower stepSize"):
        solve(solver, cliff, State(np.zeros(3)))


@pytest.mark.parametrize("solver", ["gd", "sgd", "adam"])
def test_too_long_a_step_is_a_divergence(solver):
    with pytest.raises(TrainingError, match="diverged: its loss rose from"):
        solve(solver, bowl, State(np.zeros(3)), 5, step_size=100).result(chance=1)


@every_solver
def test_a_run_goes_on_from_a_checkpoint(solver):
    saved = []
    whole = solve(
        solver, bowl, State(np.zeros(3)), 30, checkpoint=lambda s: saved.append(copy.deepcopy(s))
    )
    resumed = solve(solver, bowl, saved[2], 30)
    assert resumed.state.history[:4] == whole.state.history[:4]
    tolerance = 1e-4 if solver == "l-bfgs" else 0  # it forgets the curvature
    np.testing.assert_allclose(resumed.result(1), whole.result(1), rtol=0, atol=tolerance)


@pytest.mark.parametrize("solver", ["l-bfgs", "gd"])
def test_a_looser_tolerance_converges_sooner(solver):
    loose, tight = (solve(solver, regression, State(np.zeros(9)), tol=t) for t in (1e-2, 1e-6))
    assert loose.reason == tight.reason == "converged"
    assert loose.state.iterations < tight.state.iterations


def test_lbfgs_follows_rosenbrocks_valley_and_never_climbs():
    monitor = solve("l-bfgs", lambda w: (rosen(w), rosen_der(w)), State(np.array([-1.2, 1.0])))
    np.testing.assert_allclose(monitor.result(chance=1), 1, atol=1e-6)
    assert (np.diff(monitor.state.history) <= 0).all()


def test_lbfgs_ends_when_rounding_hides_any_further_gain():
    def rounded(weights):
        loss, gradient = regression(weights)
        return round(loss, 4), gradient.round(3) + 1e-4

    monitor = solve("l-bfgs", rounded, State(np.zeros(9)), iterations=10**6, tol=0)
    best = solve("l-bfgs", regression, State(np.zeros(9))).state.history[-1]
    assert monitor.reason == "converged"
    assert monitor.state.history[-1] == pytest.approx(best, abs=1e-3)


def test_gradient_descent_takes_constant_steps():
    weights = solve("gd", bowl, State(np.zeros(3)), 5, step_size=0.1).result(chance=1)
    np.testing.assert_allclose(weights, CENTRE * (1 - (1 - 0.1 * CURVATURE) ** 5))


def test_the_penalty_reaches_only_the_penalized_weights():
    penalized = with_penalty(lambda w: (1.0, np.ones(2)), 0.5, np.array([True, False]))
    loss, gradient = penalized(np.array([4.0, 9.0]))
    assert (loss, gradient.tolist()) == (5, [3, 1])


def run_rule(rule, gradients):
    state, memory = State(np.ones(3)), np.zeros((rule.averages, 3))
    for state.step, gradient in enumerate(gradients):
        rule.update(state, memory, gradient.copy(), 0.1)
    return state.weights


GRADIENTS, DECAY = _rng.normal(size=(6, 3)) * [1, 1e-8, 100], np.array([0.2, 0, 0.2])


def test_momentum_follows_the_textbook_rule():
    weights, velocity = np.ones(3), 0
    for gradient in GRADIENTS:
        velocity = 0.9 * velocity + gradient + DECAY * weights
        weights = weights - 0.1 * velocity
    np.testing.assert_allclose(run_rule(Momentum(0.9, DECAY), GRADIENTS), weights)


@pytest.mark.parametrize("beta", [0, 0.9])
def test_adam_follows_the_textbook_rule_with_decoupled_decay(beta):
    weights, m, v = np.ones(3), 0, 0
    for t, gradient in enumerate(GRADIENTS, 1):
        m, v = beta * m + (1 - beta) * gradient, 0.99 * v + 0.01 * gradient**2
        direction = m / (1 - beta**t) / (np.sqrt(v / (1 - 0.99**t)) + 1e-8)
        weights = weights - 0.1 * (direction + DECAY * weights)
    np.testing.assert_allclose(run_rule(Adam(beta, DECAY), GRADIENTS), weights)


@pytest.mark.parametrize(("steps", "peak"), [(1, 0), (2, 0), (100, 4), (1000, 49)])
def test_the_rate_warms_up_to_one_then_falls_without_reaching_zero(steps, peak):
    shares = np.array([rate_share(step, steps) for step in range(steps)])
    np.testing.assert_allclose(shares[: peak + 1], np.linspace(0, 1, peak + 2)[1:])
    np.testing.assert_allclose(shares[peak:], np.linspace(1, 0, steps - peak + 1)[:-1])


@pytest.mark.parametrize("solver", RULES)
def test_float32_mini_batches_of_sorted_rows_learn_and_resume_exactly_mid_epoch(solver):
    order, batches, saved = np.argsort(LABELS), Batches(len(ROWS), 6, seed=0), []

    def objective(weights, step):
        chosen = order[batches.positions(step)]
        return LINEAR.lossAndGradient(weights, ROWS[chosen], LABELS[chosen])

    def run(state):
        monitor = Monitor(state, 30, checkpoint=lambda s: saved.append(copy.deepcopy(s)))
        descend(objective, monitor, RULES[solver](0.9, np.zeros(9, "f4")), STEP_SIZES[solver], 6)
        return monitor.result(chance=1), state.history

    weights, history = run(State(np.zeros(9)))
    peer = LogisticRegression(C=1e9).fit(ROWS, LABELS)
    expected = softmax(peer.decision_function(ROWS), 1)
    np.testing.assert_allclose(LINEAR.predict(weights, ROWS), expected, atol=0.03)
    assert (weights.dtype, saved[0].weights.dtype, len(history)) == (np.float64, np.float32, 31)
    np.testing.assert_equal(run(saved[14]), (weights, history))
