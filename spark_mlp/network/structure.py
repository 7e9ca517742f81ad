"""Reading a user's graph as a network: its input, its width and its variables."""

from collections import defaultdict

from spark_mlp.errors import InputError
from spark_mlp.graph.nodes import (
    Applied,
    Constant,
    Input,
    Node,
    Parameter,
    Shape,
    Shared,
    substitute,
    topological_sort,
)
from spark_mlp.graph.plan import infer_shapes, label
from spark_mlp.graph.rearranging import Columns

ROWS = 1009  # stands for any number of rows; a prime, so that no width equals it by chance


def snapshot(logits: Node) -> Node:
    """A copy of the graph that later changes to its shared variables do not reach."""
    copies: dict[Node, Node] = {
        node: Parameter(node.get_value().shape, node.get_value(), node.name)
        if node.trainable
        else Constant(node.get_value(), node.name)
        for node in topological_sort(logits)
        if isinstance(node, Shared)
    }
    return substitute([logits], copies)[0]


def users(nodes: list[Node]) -> dict[Node, list[Applied]]:
    found = defaultdict(list)
    for node in nodes:
        if isinstance(node, Applied):
            for child in node.inputs:
                found[child].append(node)
    return found


def downstream(nodes: list[Node], source: Node) -> dict[Applied, None]:
    """The nodes of a topological order that depend on `source`, as an ordered set."""
    found: dict[Applied, None] = {}
    for node in nodes:
        if isinstance(node, Applied) and any(i is source or i in found for i in node.inputs):
            found[node] = None
    return found


def only_input(nodes: list[Node]) -> Input:
    inputs = [node for node in nodes if isinstance(node, Input)]
    if not inputs:
        raise InputError(f"{label(nodes[-1], nodes)} does not depend on an Input for the features.")
    if len(inputs) > 1:
        raise InputError(
            f"{label(inputs[1], nodes)} has no value: a network has one Input, the features. "
            "Slice it to feed several branches, as x[:, :4]."
        )
    return inputs[0]


def row_shapes(nodes: list[Node], features: Input) -> dict[Node, Shape]:
    """Every node's shape for `ROWS` rows. An Input without a width takes the first that fits."""
    given: dict[Node, Shape] = {node: node.shape for node in nodes if isinstance(node, Parameter)}
    errors = []
    for width in [features.width] if features.width else _likely_widths(nodes, features):
        try:
            shapes = infer_shapes(nodes, given | {features: (ROWS, width)})
        except InputError as error:
            errors.append(InputError(str(error).replace(f"({ROWS},", "(rows,")))
            continue
        if shapes[nodes[-1]][:-1] != (ROWS,):
            raise InputError(
                f"{label(nodes[-1], nodes)} ends the network, so it needs a row of logits for each "
                "row of features. Pass the logits, not a loss or a sum."
            )
        for node in downstream(nodes, features):
            if shapes[node][:1] != (ROWS,):
                raise InputError(
                    f"{label(node, nodes)} combines rows, so a row's result would depend on its "
                    "neighbours in a block. Reduce along axis=1 only."
                )
        return shapes
    raise errors[0] if errors else InputError(f"{label(features, nodes)} needs a width: Input(4).")


def _likely_widths(nodes: list[Node], features: Input) -> list[int]:
    """The widths that the network's matrices and its slices of the features suggest."""
    shapes = [
        n.shape if isinstance(n, Parameter) else n.value.shape
        for n in nodes
        if isinstance(n, Parameter | Constant)
    ]
    slices = [node.layer for node in users(nodes)[features] if isinstance(node.layer, Columns)]
    least = max((abs(part.stop or part.start or 0) for part in slices), default=1)
    skipped = [max(part.start or 0, 0) - min(part.stop or 0, 0) for part in slices]
    widths = [shape[0] + n for shape in shapes if len(shape) == 2 for n in [*skipped, 0]]
    if slices and all((part.stop or 0) > 0 for part in slices):
        widths.insert(0, least)
    return [width for width in dict.fromkeys(widths) if width >= least]
