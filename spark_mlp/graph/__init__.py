"""The computation graph that every network runs on. It imports without Spark.

>>> x = Input()
>>> function([x], grad(sum(x * x), x))([1.0, 2.0]).tolist()
[2.0, 4.0]
"""

from spark_mlp.graph.activations import GELU, Dropout, Exp, Log, ReLU, Sigmoid, Softmax, Tanh
from spark_mlp.graph.arithmetic import Add, Linear
from spark_mlp.graph.checking import check_gradient
from spark_mlp.graph.description import register_layer
from spark_mlp.graph.functions import function, grad, jacobian
from spark_mlp.graph.layer import Layer, Step
from spark_mlp.graph.losses import SigmoidSquaredError, SoftmaxCrossEntropy
from spark_mlp.graph.nodes import Input, Node, shared, topological_sort
from spark_mlp.graph.rearranging import concatenate, mean
from spark_mlp.graph.rearranging import sum_of as sum

# Layers hold no state, so one instance serves as the function.
sigmoid, tanh, relu, gelu = Sigmoid(), Tanh(), ReLU(), GELU()
exp, log, softmax = Exp(), Log(), Softmax()
softmax_cross_entropy, sigmoid_squared_error = SoftmaxCrossEntropy(), SigmoidSquaredError()

__all__ = [
    "GELU", "Add", "Dropout", "Input", "Layer", "Linear", "Node", "ReLU", "Sigmoid",
    "SigmoidSquaredError", "SoftmaxCrossEntropy", "Step", "Tanh", "check_gradient", "concatenate",
    "exp", "function", "gelu", "grad", "jacobian", "log", "mean", "register_layer", "relu",
    "shared", "sigmoid", "sigmoid_squared_error", "softmax", "softmax_cross_entropy", "sum", "tanh",
    "topological_sort",
]  # fmt: skip
