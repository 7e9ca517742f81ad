"""Each layer's values against numpy and scipy, and its gradient against finite differences."""

import numpy as np
import pytest
from scipy import special

from spark_mlp import graph as g
from spark_mlp.graph.arithmetic import Minus, Over, Plus, Product, Times
from spark_mlp.graph.description import BUILT_IN
from spark_mlp.graph.plan import Program
from spark_mlp.graph.rearranging import Columns, Concatenate, Mean, Sum

LABELS, ROW_WEIGHTS = [2, 0, 0, 1], np.array([0.5, 2, 0, 1])


def gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def cross_entropies(logits):
    return -special.log_softmax(logits, 1)[range(4), LABELS]


def squared_errors(logits):
    return ((special.expit(logits) - np.eye(logits.shape[1])[LABELS]) ** 2).sum(1) / 2


LAYERS = [
    (Product(), np.matmul, [(4, 3), (3, 2)]),
    (Product(), np.matmul, [(3,), (3, 2)]),
    (Product(), np.matmul, [(4, 3), (3,)]),
    (Product(), np.matmul, [(3,), (3,)]),
    (Product(), lambda x, w, b: x @ w + b, [(4, 3), (3, 2), (2,)]),
    (Product(), lambda x, w, b: x @ w + b, [(4, 3), (3, 2), (1, 2)]),
    (Product(), lambda x, w, b: x @ w + b, [(4, 3), (3,), ()]),
    (Plus(), lambda a, b, c: a + b + c, [(3,), (), (4, 3)]),
    (Minus(), np.subtract, [(4, 1), (1, 3)]),
    (Times(), np.multiply, [(4, 3), (3,)]),
    (Over(), np.divide, [(4, 3), (4, 1)]),
    (Concatenate(), lambda *parts: np.hstack(parts), [(4, 1), (4, 3), (4, 2)]),
    (Columns(1, -1), lambda x: x[:, 1:-1], [(4, 5)]),
    (Sum(), np.sum, [(4, 3)]),
    (Sum(-1, True), lambda x: x.sum(-1, keepdims=True), [(4, 3)]),
    (Mean(), np.mean, [(4, 3)]),
    (Mean(0), lambda x: x.mean(0), [(4, 3)]),
    (g.sigmoid, special.expit, [(4, 3)]),
    (g.tanh, np.tanh, [(4, 3)]),
    (g.relu, lambda x: x.clip(0), [(4, 3)]),
    (g.gelu, gelu, [(4, 3)]),
    (g.gelu, gelu, [()]),
    (g.exp, np.exp, [(4, 3)]),
    (g.log, np.log, [(4, 3)]),
    (g.softmax, lambda x: special.softmax(x, -1), [(4, 3)]),
    (g.softmax, lambda x: special.softmax(x, -1), [(2, 70)]),
    (g.Dropout(0.5), lambda x: x, [(4, 3)]),
]
LOSSES = [(g.softmax_cross_entropy, cross_entropies), (g.sigmoid_squared_error, squared_errors)]


def arguments(layer, shapes):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5 if layer is g.log else -2, 2, shape) for shape in shapes]


def test_the_tables_cover_every_built_in_layer():
    assert {type(row[0]) for row in LAYERS + LOSSES} == set(BUILT_IN.values())


@pytest.mark.parametrize(("layer", "formula", "shapes"), LAYERS)
def test_a_layer_follows_its_formula_and_finite_differences(layer, formula, shapes):
    values = arguments(layer, shapes)
    np.testing.assert_allclose(g.function([], layer(*values))(), formula(*values), rtol=1e-12)
    g.check_gradient(layer, *values)


@pytest.mark.parametrize(("layer", "formula", "shapes"), LAYERS)
def test_a_layer_computes_in_float32_when_asked(layer, formula, shapes):
    values = arguments(layer, shapes)
    node = layer(*values)
    result = Program([], [node], np.float32).run([]).values[node]
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, formula(*values), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("classes", [3, 70])
@pytest.mark.parametrize(("loss", "formula"), LOSSES)
def test_a_loss_follows_its_formula_and_finite_differences(loss, formula, classes):
    (logits,) = arguments(loss, [(4, classes)])
    plain, weighted = g.function([], [loss(logits, LABELS), loss(logits, LABELS, ROW_WEIGHTS)])()
    assert plain == pytest.approx(formula(logits).sum())
    assert weighted == pytest.approx(formula(logits) @ ROW_WEIGHTS)
    g.check_gradient(loss, logits, LABELS, wrt=[0])
    g.check_gradient(loss, logits, LABELS, ROW_WEIGHTS, wrt=[0])


@pytest.mark.filterwarnings("error")
def test_huge_logits_neither_overflow_nor_warn():
    x = g.Input()
    loss = g.softmax_cross_entropy(x, [1])
    results = g.function([x], [loss, g.grad(loss, x), g.sigmoid(x), g.gelu(x)])([[1e4, -1e4]])
    assert [value.tolist() for value in results] == [2e4, [[1, -1]], [[1, 0]], [[1e4, 0]]]


def test_dropout_zeroes_its_share_keeps_the_mean_and_reuses_the_mask_backwards():
    x, ones = g.Input(), np.ones((201, 99))
    dropped = g.Dropout(0.25)(x)
    plan = Program([x], [dropped], float).run([ones], np.random.default_rng(0))
    output = plan.values[dropped]
    assert np.unique(output).tolist() == [0, 4 / 3]
    assert output.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(plan.backward(dropped, ones * 2, (x,))[0], output * 2)


class Square(g.Layer):
    def forward(self, step):
        return np.square(step.inputs[0], out=step.out)

    def backward(self, step, index, gradient, out):
        return 2 * step.inputs[0] * gradient


class HalfASquare(Square):
    def backward(self, step, index, gradient, out):
        return step.inputs[0] * gradient


class NotANumber(Square):
    def backward(self, step, index, gradient, out):
        return gradient * np.nan


class ReadsAnOverwrittenInput(Square):
    in_place = True


class ReadsAnOverwrittenOutput(g.Sigmoid):
    reads_output = False


@pytest.mark.parametrize(
    "wrong", [HalfASquare, NotANumber, ReadsAnOverwrittenInput, ReadsAnOverwrittenOutput]
)
def test_the_checker_passes_a_right_layer_and_fails_a_wrong_one(wrong):
    g.check_gradient(Square(), [[0.5, -2.0]])
    with pytest.raises(AssertionError, match=rf"{wrong.__name__}.backward gives .* at \(0, 0\)"):
        g.check_gradient(wrong(), [[0.5, -2.0]])
