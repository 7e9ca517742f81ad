"""Random graphs, built once from nodes and once from arrays, must agree in value and slope."""

from types import SimpleNamespace

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

from spark_mlp import graph as g

NUMPY = SimpleNamespace(
    Add=lambda *parts: sum(parts),
    Linear=lambda x, w, b: x @ w + b,
    Dropout=lambda rate: lambda x: x,
    concatenate=lambda *parts: np.hstack(parts),
    sigmoid=special.expit,
    softmax=lambda x: special.softmax(x, -1),
    relu=lambda x: x.clip(0),
    tanh=np.tanh,
    exp=np.exp,
    mean=np.mean,
    sum=np.sum,
)

# Each makes a (4, 3) value from two earlier ones, a and b, and the tied weights w.
MOVES = {
    "add": lambda m, a, b, w: a + b,
    "double": lambda m, a, b, w: a + a,
    "subtract": lambda m, a, b, w: a - b,
    "multiply": lambda m, a, b, w: a * m.tanh(b),
    "divide": lambda m, a, b, w: a / (1 + b * b),
    "add many": lambda m, a, b, w: m.Add(a, b, a),
    "alias": lambda m, a, b, w: m.Add(m.Dropout(0.5)(a)),
    "product": lambda m, a, b, w: a @ w,
    "linear": lambda m, a, b, w: m.Linear(a, w, m.mean(w, 0)),
    "sigmoid": lambda m, a, b, w: m.sigmoid(a),
    "tanh": lambda m, a, b, w: m.tanh(a),
    "relu": lambda m, a, b, w: m.relu(a - 0.123),
    "in-place chain": lambda m, a, b, w: m.exp(m.tanh(m.sigmoid(a @ w))),
    "softmax": lambda m, a, b, w: m.softmax(a),
    "splice": lambda m, a, b, w: m.concatenate(a[:, 1:], b[:, :1]),
    "centre": lambda m, a, b, w: a - m.mean(b, 1, keepdims=True),
}
back = st.integers(0, 3)
recipes = st.lists(st.tuples(st.sampled_from(list(MOVES)), back, back), min_size=1, max_size=12)


def cost_of(recipe, m, x, w):
    values = [x]
    for move, *steps_back in recipe:
        a, b = (values[-1 - steps % len(values)] for steps in steps_back)
        values.append(MOVES[move](m, a, b, w))
    return m.sum(values[-1] * np.cos(np.arange(12.0)).reshape(4, 3))


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(recipes, st.integers(0, 2**16))
@example([("product", 0, 0), ("tanh", 0, 0), ("sigmoid", 1, 0), ("subtract", 0, 1)], 0)
@example([("product", 0, 0), ("alias", 0, 0), ("tanh", 0, 0), ("add", 0, 2)], 0)
@example([("in-place chain", 0, 0), ("double", 0, 0), ("linear", 0, 0), ("softmax", 0, 0)], 0)
def test_random_graphs_match_numpy_and_finite_differences(recipe, seed):
    x, w, rng = g.Input(), g.Input(), np.random.default_rng(seed)
    cost = cost_of(recipe, g, x, w)
    run = g.function([x, w], [cost, *g.grad(cost, [x, w])])
    for _ in range(2):  # the second call meets used buffers
        point = [rng.normal(size=(4, 3)), rng.normal(0, 0.5, (3, 3))]
        value, *gradients = run(*point)
        np.testing.assert_allclose(value, cost_of(recipe, NUMPY, *point), rtol=1e-9, atol=1e-12)
        for index, gradient in enumerate(gradients):
            nudge = rng.normal(0, 1e-6, gradient.shape)
            up, down = (
                cost_of(recipe, NUMPY, *point[:index], moved, *point[index + 1 :])
                for moved in (point[index] + nudge, point[index] - nudge)
            )
            np.testing.assert_allclose(np.vdot(gradient, nudge), (up - down) / 2, 1e-5, 1e-12)
