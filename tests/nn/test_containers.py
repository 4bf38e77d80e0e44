"""ModuleList and ModuleDict act as a list and a dict, and name their layers as PyTorch does."""

import pickle

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import nn


def test_a_module_list_changes_as_a_list_does():
    a, b, c, d = (nn.Linear(1, 1, bias=False) for _ in range(4))
    layers = nn.ModuleList()
    layers += [a, b]
    layers.append(c).insert(0, d)
    del layers[1]
    assert list(layers) == [d, b, c] and list(reversed(layers)) == [c, b, d]
    assert type(layers[1:]) is nn.ModuleList and list(layers[1:]) == [b, c]
    assert list(layers.state_dict()) == ["0.weight", "1.weight", "2.weight"]
    assert len(layers.extend(layers)) == 6


def test_a_module_dict_changes_as_a_dict_does():
    a, b, c = (nn.Linear(1, 1, bias=False) for _ in range(3))
    layers = nn.ModuleDict([("z", a), ("gone", b)]).eval()
    layers.update(nn.ModuleDict({"layers": b}))
    layers.z = c
    del layers["gone"]
    assert dict(layers.items()) == {"z": c, "layers": b} and layers["z"] is layers.z
    assert (len(layers), "z" in layers, "training" in layers) == (2, True, False)
    assert layers in {layers} and layers != nn.ModuleDict(layers)
    assert list(pickle.loads(pickle.dumps(layers)).state_dict()) == ["z.weight", "layers.weight"]


@pytest.mark.parametrize("key", ["train", "training", "a.b", 0])
def test_a_key_that_would_hide_a_method_or_split_a_name_is_refused(key):
    with pytest.raises(KeyError, match="cannot name a layer"):
        nn.ModuleDict({key: nn.ReLU()})


def test_a_class_is_no_layer():
    with pytest.raises(TypeError, match=r"ModuleList: layer 0.*already built"):
        nn.ModuleList([nn.ReLU])


@pytest.mark.parametrize(
    "read", [lambda d: d["act"], lambda d: d.act, lambda d: list(d.values())[-1]]
)
def test_compiled_code_sees_a_layer_replaced(read):
    layers, x = nn.ModuleDict({"act": nn.ModuleList([nn.ReLU()])}), np.array([-1.0, 2.0])
    compiled = tg.jit(lambda x: read(layers)[-1](x))
    assert compiled(x).tolist() == [0, 2]
    layers["act"] = nn.ModuleList([nn.Identity()])
    assert compiled(x).tolist() == [-1, 2]
    layers["act"].append(nn.Step())
    assert compiled(x).tolist() == [0, 1]
