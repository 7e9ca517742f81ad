"""Moving a standardisation into a network's first layer, and out again."""

import numpy as np

from spark_mlp.graph.arithmetic import Product
from spark_mlp.graph.nodes import Node, Parameter
from spark_mlp.graph.rearranging import Columns
from spark_mlp.network import structure
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology

FirstLayer = tuple[np.ndarray, Parameter, Parameter]  # the feature columns it reads, W and b


def first_layers(topology: FeedForwardTopology) -> list[FirstLayer]:
    """The layers that read the features, or none unless each is a Linear with its own W and b."""
    users, found = structure.users(topology.nodes), []
    sources: list[tuple[Node, np.ndarray]] = [(topology.features, np.arange(topology.numFeatures))]
    for source, columns in sources:
        for node in users[source]:
            match node.layer, node.inputs:
                case Columns(start, stop), _:
                    sources.append((node, columns[start:stop]))
                case Product(), (_, Parameter(shape=(_, width)) as w, Parameter() as b) if (
                    b.shape == (width,) and len(users[w]) == len(users[b]) == 1
                ):
                    found.append((columns, w, b))
                case _:
                    return []
    return found


def fold(topology: FeedForwardTopology, weights: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Weights that give on raw features what `weights` give on scaled ones."""
    result = weights.copy()
    views = dict(zip(topology.parameters, topology.split(result)))
    for columns, w, b in first_layers(topology):
        views[w] /= scaling.scale[columns, None]
        views[b] -= scaling.shift[columns] @ views[w]
    return result


def unfold(topology: FeedForwardTopology, weights: np.ndarray, scaling: Scaling) -> np.ndarray:
    """The inverse of `fold`."""
    return fold(topology, weights, Scaling.identity(topology.numFeatures).after(scaling))


def mute(topology: FeedForwardTopology, weights: np.ndarray, features: np.ndarray) -> None:
    """Zero, in place, the drawn weights that read the masked `features`.

    Training says nothing about a constant column, so a new value in it must change no result.
    """
    views = dict(zip(topology.parameters, topology.split(weights)))
    for columns, w, _ in first_layers(topology):
        if w.initial is None:
            views[w][features[columns]] = 0
