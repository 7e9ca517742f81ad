"""`function`, `shared`, `grad` and `jacobian`, as a user calls them."""

import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from spark_mlp import graph as g
from spark_mlp.errors import InputError
from spark_mlp.graph import Add, Input, Linear, function, grad, jacobian, shared


def test_linear_gives_the_worked_example():
    X, W, b = Input(), Input(), Input()
    result = function([X, W, b], Linear(X, W, b))(
        [[-1, -2], [-1, -2]], [[2, -3], [2, -3]], [-3, -5]
    )
    assert result.tolist() == [[-9, 4], [-9, 4]]


@pytest.mark.parametrize("count", [0, 1, 2, 100])
def test_add_takes_any_number_of_nodes(count):
    nodes = [Input() for _ in range(count)]
    assert function(nodes, Add(*nodes))(*range(1, count + 1)) == count * (count + 1) / 2


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a * b - a / b + -a,
        lambda a, b: a @ b + np.eye(2) @ a,
        lambda a, b: 1 - 2 * a + 3 / b + np.array([1.0, 2.0]) * a,
        lambda a, b: a[:, 1:] + b[:, :-1],
    ],
)
def test_operators_mean_what_they_do_in_numpy(formula):
    a, b, values = Input(), Input(), np.arange(1.0, 9.0).reshape(2, 2, 2)
    np.testing.assert_allclose(function([a, b], formula(a, b))(*values), formula(*values))


def test_one_function_serves_every_shape_it_is_given():
    x = Input()
    both = function([x], [g.tanh(x * 2), grad(g.sum(g.tanh(x * 2)), x)])
    for shape in [(3, 2), (), (50, 4), (3, 2), (7,), (0, 2), (50, 4)]:
        value = np.random.default_rng(0).normal(size=shape)
        output, gradient = both(value)
        np.testing.assert_allclose(output, np.tanh(2 * value))
        np.testing.assert_allclose(gradient, 2 / np.cosh(2 * value) ** 2, atol=1e-12)


def test_a_layer_plans_once_for_each_shape():
    planned = []

    class Watched(g.Tanh):
        def shape(self, x):
            planned.append(x)
            return x

    x = Input()
    run = function([x], Watched()(x))
    for rows in [5, 2, 5, 2, 5]:
        run(np.ones(rows))
    assert planned == [(5,), (2,)]


def test_a_later_call_never_overwrites_an_earlier_result():
    x, state = Input(), shared([0.0])
    run = function([x], [x, x * 2, state, grad(g.sum(x * x), x)], updates={state: state + x})
    argument = np.array([1.0])
    first = run(argument)
    argument[0] = 5
    run(argument)
    assert [value.tolist() for value in first] == [[1], [2], [0], [2]]


def test_a_call_leaves_its_arguments_alone():
    x, value = Input(), np.array([[-1.0, 2.0]])
    function([x], [g.relu(x), g.exp(Add(x)), g.tanh(x[:, :1]), g.relu(g.Dropout(0.5)(x))])(value)
    assert value.tolist() == [[-1, 2]]


def test_givens_replace_the_state_without_changing_it():
    state, inc, other = shared(0.0), Input(), Input()
    assert function([inc, other], state * 2 + inc, givens=[(state, other)])(1, 3) == 7
    assert state.get_value() == 0


def test_givens_reach_the_updates_too():
    state, inc, other = shared(0.0), Input(), Input()
    run = function([inc, other], state * 2 + inc, [(state, state + inc)], [(state, other)])
    assert run(1, 3) == 7
    assert state.get_value() == 4


def test_givens_take_a_dict_of_nodes_or_constants_and_apply_together():
    a, b = Input(), Input()
    assert function([], a - b, givens={a: 5, b: np.array([1, 2])})().tolist() == [4, 3]
    assert function([a, b], a - b, givens={a: b, b: a})(1, 10) == 9
    assert function([a], a + 1, givens={a: a * 10})(2) == 21


def test_the_gradient_for_a_replaced_node_stays_its_own():
    a, b = Input(), Input()
    assert function([b], grad(a * b, a), givens={a: b})(3) == 3


def test_updates_apply_together_after_the_outputs():
    a, b = shared(np.array([1.0]), borrow=True), shared(np.array([2.0]), borrow=True)
    assert function([], a - b, updates=[(a, b), (b, a)])() == -1
    assert (a.get_value(), b.get_value()) == (2, 1)


def test_a_refused_update_changes_no_variable():
    a, b = shared(1.0), shared([1.0], name="b")
    with pytest.raises(InputError, match=r"'b' has shape \(1,\), but its update has \(2,\)"):
        function([], [], updates={a: a + 1, b: [1, 2]})()
    assert a.get_value() == 1


def test_an_update_keeps_a_float32_variable_float32():
    state = shared(np.ones(2, np.float32))
    function([], [], updates={state: state + 1})()
    assert state.get_value().dtype == np.float32
    assert state.get_value().tolist() == [2, 2]


def test_shared_copies_by_default():
    array = np.ones(2)
    variable = shared(array)
    array[0] = variable.get_value()[1] = 7
    assert variable.get_value().tolist() == [1, 1]
    variable.set_value(array)
    array[1] = 8
    assert variable.get_value().tolist() == [7, 1]


def test_borrowing_aliases_the_array_in_both_directions():
    flat = np.zeros(6)
    variable = shared(flat[2:].reshape(2, 2), borrow=True)
    total = function([], g.sum(variable), updates={variable: variable + 1})
    flat[2] = 10
    assert total() == 10
    assert flat.tolist() == [0, 0, 11, 1, 1, 1]
    variable.get_value(borrow=True)[0, 0] = 3
    assert flat[2] == 3
    variable.set_value(np.eye(2))
    assert flat.tolist() == [0, 0, 1, 0, 0, 1]
    variable.set_value(other := np.ones(3), borrow=True)
    assert variable.get_value(borrow=True) is other


def test_a_borrow_that_cannot_alias_is_refused():
    with pytest.raises(InputError, match="cannot borrow an array of int"):
        shared(np.arange(3), borrow=True)
    with pytest.raises(InputError, match=r"borrows an array of shape \(3,\), but got \(2,\)"):
        shared(np.ones(3), borrow=True).set_value([1, 2])


def test_logistic_regression_reaches_scikit_learns_coefficients():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 3))
    labels = rows @ [1, -2, 0.5] + 0.5 + rng.logistic(size=200) > 0
    x, y, w, b = Input(), Input(), shared(np.zeros(3)), shared(0.0)
    p = g.sigmoid(x @ w + b)
    cost = (g.sum(w * w) / 2 - g.sum(y * g.log(p) + (1 - y) * g.log(1 - p))) / 200
    train = function([x, y], cost, [(v, v - 2 * d) for v, d in zip([w, b], grad(cost, [w, b]))])
    for _ in range(300):
        train(rows, labels)
    expected = LogisticRegression(C=1, tol=1e-10).fit(rows, labels)
    np.testing.assert_allclose(w.get_value(), expected.coef_[0], atol=1e-5)
    np.testing.assert_allclose(b.get_value(), expected.intercept_[0], atol=1e-5)


def test_the_jacobian_of_softmax_is_the_textbook_one():
    x, value = Input(), np.array([0.5, -1.0, 2.0])
    p = softmax(value)
    result = function([x], jacobian(g.softmax(x), x))(value)
    np.testing.assert_allclose(result, np.diag(p) - np.outer(p, p))


def test_a_jacobian_has_the_outputs_axes_then_the_inputs():
    w, rows = Input(), np.arange(6.0).reshape(2, 3)
    result = function([w], jacobian(rows @ w, w))(np.ones((3, 4)))
    np.testing.assert_array_equal(result, np.einsum("ik,jl->ijkl", rows, np.eye(4)))


def test_a_jacobian_drives_an_update():
    x = shared(1.0)
    newton = function([], [], updates={x: x - (x * x - 2) / jacobian(x * x - 2, x)})
    for _ in range(6):
        newton()
    assert x.get_value() == pytest.approx(2**0.5, abs=1e-14)


def test_gradients_for_inner_nodes_unused_nodes_and_two_costs():
    x, unused = Input(), Input()
    inner = x * 3
    cost, other = g.sum(g.exp(inner)), g.sum(inner * inner)
    wanted = [*grad(cost, [inner, unused, cost]), grad(other, x), grad(cost, x)]
    results = function([x, unused], wanted)([1.0], [4, 5])
    for result, expected in zip(results, [[np.e**3], [0, 0], 1, [18], [3 * np.e**3]]):
        np.testing.assert_allclose(result, expected)


def test_sparse_and_dense_arguments_give_the_same_results():
    x, w = Input(), shared(np.arange(6.0).reshape(3, 2))
    cost = g.sum(g.tanh(x[:, 1:] @ w / 9)) + g.sum(x * x)
    run = function([x], [x[:, :2], cost, *grad(cost, [w, x])])
    rows = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, -1, 0]])
    for got, expected in zip(run(sparse.coo_matrix(rows)), run(rows)):
        np.testing.assert_allclose(got, expected)


def test_the_sort_puts_inputs_first_from_left_to_right():
    x = Input(name="x")
    left, right = g.tanh(x, name="left"), g.relu(x, name="right")
    order = g.topological_sort(Add(left, right, left, name="top"))
    assert [node.name for node in order] == ["x", "left", "right", "top"]


def test_ten_thousand_nodes_sort_run_and_differentiate():
    x = y = Input()
    for _ in range(9_999):
        y = y + x
    assert len(g.topological_sort(y)) == 10_000
    assert function([x], [y, grad(y, x)])(2) == [20_000, 10_000]


def test_stacked_diamonds_are_visited_once_each():
    x = y = Input()
    for _ in range(200):
        y = y + y
    assert function([x], grad(y, x))(1) == 2.0**200


def test_the_package_docstring_runs():
    assert doctest.testmod(g) == (0, 2)


def test_the_mathematics_imports_without_spark_or_onnx():
    code = (
        "import sys, spark_mlp.network.onnx_export, spark_mlp.solvers.mini_batch;"
        "print('pyspark' in sys.modules, 'onnx' in sys.modules)"
    )
    root = g.__file__.rpartition("spark_mlp")[0]
    output = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert output.split() == ["False", "False"]
