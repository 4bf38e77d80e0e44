"""Parameters in dataclasses and namespaces, and saved states that lack them or frozen Values."""

import dataclasses
import types

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim


@dataclasses.dataclass(slots=True)
class Parts:
    w: object


RECORDS = pytest.mark.parametrize("record", [Parts, types.SimpleNamespace])


def holding(**attributes):
    model = nn.Module()
    vars(model).update(attributes)
    return model


def frozen(number):
    value = Value(number)
    value.requires_grad = False
    return value


def stepped(params):
    optimizer = optim.Adam(params, lr=0.1)
    sum((at + 1) * p**2 for at, p in enumerate(optimizer.params)).backward()
    optimizer.step()
    return optimizer


def first_release_file(holder, path):
    safetensors.numpy.save_file(holder.state_dict(), path, {"tinygrad_lite_format": "1"})
    return path


@RECORDS
def test_a_parameter_in_a_record_is_trained_and_saved(record, tmp_path):
    model, other = (holding(parts=record(w=[nn.Parameter(w)])) for w in (1.0, 0.0))
    stepped(model.parameters())
    tg.save(model, tmp_path / "model")
    assert list(model.state_dict()) == ["parts.w.0"]
    assert tg.load(other, tmp_path / "model").parts.w[0].item() == pytest.approx(0.9)


@RECORDS
def test_a_record_may_hold_its_module_or_itself(record):
    model = holding(b=nn.Parameter(1.0))
    model.parts = record(w=[model, nn.Parameter(2.0)])
    model.parts.w.append(model.parts)
    assert list(model.state_dict()) == list(dict(model.named_parameters())) == ["b", "parts.w.1"]


def test_a_state_without_a_frozen_value_loads_unless_it_lacks_more():
    model = holding(w=frozen(1.0), b=nn.Parameter(0.0))
    with pytest.warns(UserWarning, match="lacks w"):
        model.load_state_dict({"b": np.array(3.0)})
    assert (model.w.item(), model.b.item()) == (1, 3)
    with pytest.raises(ValueError, match="missing b"):
        model.load_state_dict({"w": np.array(3.0)})


def test_an_optimisers_state_that_passed_over_a_frozen_value_goes_to_the_right_parameters():
    model = holding(a=Value(1.0), w=frozen(1.0), b=Value(2.0), c=Value(3.0))
    saved, optimizer = stepped([model.a, model.b, model.c]), optim.Adam(model.parameters())
    untouched = vars(optimizer.state[1]).copy()
    optimizer.load_state_dict(saved.state_dict())
    a, b, c = map(vars, saved.state)
    assert (list(map(vars, optimizer.state)), optimizer.lr) == ([a, untouched, b, c], 0.1)


def test_files_of_the_first_release_load_without_what_records_hold(tmp_path):
    def build(b):
        return holding(parts=Parts(nn.Parameter(5.0)), w=frozen(1.0), b=nn.Parameter(b))

    model, seen = build(0.0), holding(b=nn.Parameter(1.0))
    saved, optimizer = stepped(seen.parameters()), optim.Adam(model.parameters())
    with pytest.warns(UserWarning, match="lacks (w|parts.w)"):
        tg.load(model, first_release_file(seen, tmp_path / "model"))
    with pytest.warns(UserWarning, match="lacks state.2"):
        tg.load(optimizer, first_release_file(saved, tmp_path / "optimizer"))
    assert (model.b.item(), model.parts.w.item()) == (seen.b.item(), 5)
    assert optimizer.state[1] == saved.state[0] != optimizer.state[2]

    tg.save(saved, tmp_path / "today")
    with pytest.raises(ValueError, match="missing"):
        tg.load(optimizer, tmp_path / "today")
