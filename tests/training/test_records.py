"""Parameters in records and plain objects, and saved states that lack them or frozen Values."""

import dataclasses
import logging
import types
import warnings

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


def test_a_file_of_the_first_release_warns_if_parameters_were_appended_in_another_order(tmp_path):
    model = holding(w=nn.Parameter(1.0), parts=Parts([nn.Parameter(2.0), nn.Parameter(3.0)]))
    a, b = model.parts.w
    saved = stepped([model.w, b, a])
    path = first_release_file(saved, tmp_path / "optimizer")
    with pytest.warns(UserWarning, match=r"states at \[1, 2\].*List each parameter once"):
        tg.load(optim.Adam([*model.parameters(), b, a]), path)
    with warnings.catch_warnings(action="error"):
        assert tg.load(optim.Adam([model.w, b, a]), path).state == saved.state
        tg.load(optim.Adam([*model.parameters(), a, b]), path)
        tg.save(stepped([*model.parameters(), b, a]), path)
        tg.load(optim.Adam([*model.parameters(), b, a]), path)


class Plain:
    def __init__(self, w):
        self.w = w


class Slotted:
    __slots__ = ("unset", "w")
    __init__ = Plain.__init__


@pytest.mark.parametrize("use", [nn.Module.parameters, nn.Module.state_dict])
@pytest.mark.parametrize(
    ("hide", "name"),
    [
        (lambda: Plain(nn.Parameter(1.0)), "part.w"),
        (lambda: Slotted(Value(1.0)), "part.w"),
        (lambda: [Parts(Plain({"a": Plain(nn.Linear(1, 1))}))], "part.0.w.w.a.w.weight"),
    ],
)
def test_a_parameter_in_a_plain_object_is_refused(use, hide, name):
    with pytest.raises(TypeError, match=f"Module.{name} is inside a plain object.*dataclass"):
        use(holding(b=nn.Parameter(0.0), part=hide()))


def test_a_plain_object_that_hides_nothing_from_training_is_let_be():
    model, teacher = holding(b=nn.Parameter(0.0)), nn.Linear(1, 1)
    model.owner = Plain([model, model.b * 2, frozen(1.0), lambda: teacher])
    model.owner.w.append(model.owner)
    model.optimizer, model.log = optim.SGD(teacher.parameters()), logging.getLogger()
    assert list(model.state_dict()) == list(dict(model.named_parameters())) == ["b"]
    assert tg.jit(lambda: sum(model.parameters()) + 1)().item() == 1


def test_a_model_with_a_parameter_in_a_plain_object_still_loads_and_prints(tmp_path):
    model = holding(b=nn.Parameter(0.0), part=Plain(nn.Parameter(1.0)))
    tg.load(model, first_release_file(holding(b=nn.Parameter(2.0)), tmp_path / "model"))
    assert (model.b.item(), repr(model)) == (2, "Module()  1 parameter")
