"""Topologies as JSON."""

import json
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from spark_mlp import graph as g
from spark_mlp.errors import InputError
from spark_mlp.graph import description
from spark_mlp.network import Affine, FeedForwardTopology

ROWS, LABELS = np.random.default_rng(0).normal(size=(9, 4)), np.arange(9) % 3


@dataclass
class Scale(g.Layer):
    factor: float

    def forward(self, step):
        return step.inputs[0] * self.factor

    def backward(self, step, index, gradient, out):
        return gradient * self.factor


@pytest.fixture(autouse=True)
def forget_registered_layers(monkeypatch):
    monkeypatch.setattr(description, "_known", dict(description.BUILT_IN))


def ending_in(layer):
    return FeedForwardTopology([Affine(4, 3), layer, g.softmax_cross_entropy])


def assert_survives(topology):
    loaded = FeedForwardTopology.fromDescription(json.loads(json.dumps(topology.describe())))
    assert loaded.describe() == topology.describe()
    weights = topology.initialWeights(3)
    np.testing.assert_array_equal(loaded.initialWeights(3), weights)
    np.testing.assert_equal(
        loaded.lossAndGradient(weights, ROWS, LABELS),
        topology.lossAndGradient(weights, ROWS, LABELS),
    )
    return loaded


def test_a_network_with_tied_frozen_and_named_parts_survives():
    x, tied = g.Input(4), g.shared(np.eye(2) + 0.1, name="tied")
    deep = g.Dropout(0.1)(g.gelu(g.tanh(x[:, 2:] @ tied) @ tied), name="deep")
    both = g.concatenate(deep, x - g.mean(x, 1, keepdims=True))
    logits = Affine(6, 3)(both) / g.shared([1, 2, 3], trainable=False)
    loaded = assert_survives(FeedForwardTopology.fromGraph(logits, g.sigmoid_squared_error))
    assert [node.name for node in loaded.nodes if node.name] == ["tied", "deep"]


def test_numpy_numbers_may_stand_for_widths_and_rates():
    two, four = np.array([2, 4])
    hidden = g.Dropout(np.float32(0.5))(g.Input(four)[:, two:])
    assert_survives(FeedForwardTopology.fromGraph(Affine(two, 3)(hidden)))


def test_a_layer_of_the_users_own_loads_once_registered():
    topology = ending_in(lambda h: Scale(2.5)(h, name="scaled"))
    with pytest.raises(
        InputError, match=r"'scaled' uses the unknown layer 'Scale'.*register_layer"
    ):
        FeedForwardTopology.fromDescription(topology.describe())
    assert g.register_layer(Scale) is Scale
    assert assert_survives(topology).logits.layer == Scale(2.5)


def test_a_registered_layer_never_replaces_the_built_in_one_of_its_name():
    namesake = g.register_layer(type("Tanh", (Scale,), {}))
    assert type(assert_survives(ending_in(namesake(2))).logits.layer) is namesake
    assert type(assert_survives(ending_in(g.tanh)).logits.layer) is g.Tanh


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "named_in_file.py").write_text("class Layer: pass")
    monkeypatch.syspath_prepend(tmp_path)
    described = ending_in(g.tanh).describe()
    described["nodes"][-1]["layer"] = "named_in_file.Layer"
    with pytest.raises(InputError, match="unknown layer 'named_in_file.Layer'"):
        FeedForwardTopology.fromDescription(described)
    assert "named_in_file" not in sys.modules


def test_a_layer_whose_attributes_are_not_json_cannot_be_saved():
    with pytest.raises(InputError, match="Scale cannot be saved"):
        ending_in(Scale(np.ones(3))).describe()


def test_a_layer_whose_constructor_takes_other_arguments_is_refused_by_name():
    g.register_layer(Scale)
    described = ending_in(Scale(2)).describe()
    described["nodes"][-1]["arguments"] = {"gain": 2}
    with pytest.raises(InputError, match="Node 4 cannot rebuild its layer Scale"):
        FeedForwardTopology.fromDescription(described)
