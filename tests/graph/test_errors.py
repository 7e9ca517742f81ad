"""A mistake in a graph is an InputError that names the node."""

import numpy as np
import pytest

from spark_mlp import graph as g
from spark_mlp.errors import InputError
from spark_mlp.graph import Input, Linear, function, grad, shared

ROWS = np.ones((2, 3))


class Narrowing(g.Layer):
    def forward(self, step):
        return step.inputs[0][:, :1]


class Forgetful(g.Tanh):
    def backward(self, step, index, gradient, out):
        return None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda x: Linear(x, np.ones((4, 5)), np.ones(5), name="hidden"),
            r"Linear 'hidden' got shapes \(2, 3\) and \(4, 5\) and \(5,\): the first needs",
        ),
        (lambda x: Linear(x, np.ones((3, 5)), np.ones(4)), r"Linear \(node 3\).*the bias needs"),
        (lambda x: Linear(x, np.ones((3, 1)), np.ones(4)), "the bias needs"),
        (lambda x: x + np.ones(2), r"Plus \(node 2\) got shapes \(2, 3\) and \(2,\)"),
        (lambda x: g.concatenate(x, np.ones((3, 3))), "Concatenate.*same number of rows"),
        (lambda x: x[:, 2:5], "Columns.*no columns 2:5"),
        (lambda x: x[:, 2:2], "no columns 2:2"),
        (lambda x: x[0], "'x' can be sliced only by columns"),
        (lambda x: x[:, ::2], "sliced only by columns"),
        (lambda x: x[:, :1.5], "sliced only by columns"),
        (lambda x: g.sum(x, axis=2), "Sum.*no axis 2"),
        (lambda x: x + Input(name="extra"), "Input 'extra' has no value"),
        (lambda x: grad(x * x, x), "grad needs a scalar cost"),
        (lambda x: grad(g.sum(grad(g.sum(x * x), x)), x), "only first derivatives"),
        (lambda x: g.softmax_cross_entropy(x, [0, 1, 2]), "one label for each row"),
        (lambda x: g.softmax_cross_entropy(x, [0, 3]), "got label 3, but expects 0 to 2"),
        (lambda x: g.sigmoid_squared_error(x, [0, 0.5]), "got label 0.5"),
        (lambda x: g.softmax_cross_entropy(x, [0, np.nan]), "got label nan"),
        (lambda x: grad(g.softmax_cross_entropy(x, g.mean(x, 1)), x), "only for its logits"),
        (lambda x: Narrowing()(x, name="mine"), r"'mine' returned shape \(2, 1\) from forward"),
        (lambda x: grad(g.sum(Forgetful()(x)), x), "Forgetful.*returned shape None from backward"),
        (lambda x: g.Dropout(1.0)(x), "rate is 1.0"),
        (lambda x: Linear(x, np.ones((3, 5)), None), "must be a node or numbers, but got None"),
        (lambda x: g.concatenate([x, x]), "must be a node or numbers"),
        (lambda x: g.relu(x, x), "ReLU.*takes one input"),
        (lambda x: g.relu(), "ReLU needs an input"),
    ],
)
def test_a_wrong_graph_is_refused(build, message):
    x = Input(name="x")
    with pytest.raises(InputError, match=message):
        function([x], build(x))(ROWS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: function([x], x)(), "takes 1 inputs, but got 0: Input 'x' is missing"),
        (lambda x: function([x], x)(ROWS, ROWS), "takes 1 inputs, but got 2"),
        (lambda x: function([x], x)(None), "Input 'x' needs numbers, but got None"),
        (lambda x: function([x], x)([[1, 2], [3]]), "Input 'x' needs numbers"),
        (lambda x: function([x], x)(np.ones((2, 4))), r"'x' has width 3, but got shape \(2, 4\)"),
        (lambda x: function([x, x], x), r"inputs\[1\] is Input 'x'"),
        (lambda x: function(x, x), "inputs is Input 'x', but must be a list"),
        (lambda x: function([shared(1.0)], x), r"inputs\[0\] is Shared"),
        (lambda x: function([x], x, updates={x: x}), "'x' cannot be updated"),
        (lambda x: function([], x, givens=[(x, 1), (x, 2)]), "'x' appears twice in the givens"),
        (lambda x: function([x], x, givens={"x": 1}), "starts with a node, but got 'x'"),
    ],
)
def test_a_wrong_call_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(Input(3, name="x"))


def test_a_function_still_works_after_a_refused_call():
    x = Input()
    run = function([x], x @ np.ones(3))
    with pytest.raises(InputError):
        run(np.ones((2, 4)))
    assert run(ROWS).tolist() == [3, 3]
