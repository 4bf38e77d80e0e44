import copy

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim


def holding(**attributes):
    module = nn.Module()
    vars(module).update(attributes)
    return module


def test_layers_in_lists_tuples_and_dicts_are_found_and_reached_by_eval():
    model = holding(stack=[nn.Linear(2, 2), (nn.Linear(2, 2),)], heads={"a": [nn.Dropout()]})
    names = [name for name, _ in model.named_parameters()]
    assert names == ["stack.0.weight", "stack.0.bias", "stack.1.0.weight", "stack.1.0.bias"]
    assert not any(module.training for module in model.eval().modules())
    assert model.train().heads["a"][0].training


def test_a_plain_value_is_trained_but_an_activation_or_a_constant_is_not():
    weight = Value(1.0)
    model = holding(w=[weight], last=weight * 2, fixed=Value(3.0, requires_grad=False))
    assert list(model.state_dict()) == ["w.0"]


def test_a_set_of_layers_is_refused_but_a_set_of_words_is_not():
    assert not list(holding(words={"a", "b"}).parameters())
    with pytest.raises(TypeError, match="parts is a set"):
        list(holding(parts={nn.Linear(1, 1)}).parameters())


def test_a_tied_weight_is_one_parameter_with_two_saved_names():
    first, second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    second.weight = first.weight
    model = nn.Sequential(first, second)
    assert len(list(model.parameters())) == 1
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    model.load_state_dict({"1.weight": np.eye(2)})
    np.testing.assert_array_equal(first.weight.data, np.eye(2))
    with pytest.raises(ValueError, match="tied"):
        model.load_state_dict({"0.weight": np.ones((2, 2)), "1.weight": np.eye(2)})


def test_cycles_and_deep_nesting_end():
    model = holding(layer=nn.Linear(1, 1))
    model.layer.parent = model
    for _ in range(2000):
        model = holding(m=model)
    assert len(model.state_dict()) == len(list(model.parameters())) == 2


def test_a_frozen_parameter_is_saved_and_not_trained():
    model = nn.Linear(2, 1)
    before = model.state_dict()
    model.weight.requires_grad = False
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    model(np.ones((3, 2))).sum().backward()
    optimizer.step()
    np.testing.assert_array_equal(model.state_dict()["weight"], before["weight"])
    assert model.bias.data != before["bias"]


def test_a_state_dict_shares_nothing_with_the_model():
    model = nn.Linear(2, 1)
    state = model.state_dict()
    kept = copy.deepcopy(state)
    model.weight.data[...] = 5
    np.testing.assert_equal(state, kept)
    model.load_state_dict(state)
    state["weight"][...] = 7
    np.testing.assert_equal(model.state_dict(), kept)


def test_a_state_that_does_not_fit_names_every_fault_and_changes_nothing():
    model = nn.MLP([2, 3, 1])
    before = model.state_dict()
    state = {"0.weight": np.zeros((3, 2)), "0.bias": np.zeros(4), "2.bias": [0], "other": 1}
    message = r"missing 2.weight; unexpected other; 0.bias has shape \(4,\) but needs \(3,\)"
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)
    del state["0.bias"]
    assert model.load_state_dict(state, strict=False).missing_keys == ["0.bias", "2.weight"]
    assert not model[0].weight.data.any()


def test_a_copy_keeps_names_and_gradients_but_no_history_or_storage():
    model = nn.Linear(2, 1)
    model.weight.named("W")
    model.last = model(np.ones((1, 2)))
    model.last.backward()
    twin = copy.deepcopy(model)
    assert twin.weight.name == "W"
    assert twin.last.item() == model.last.item()
    with pytest.raises(RuntimeError, match="copied"):
        twin.last.backward()
    twin.weight.grad[...] += 1
    twin.weight.data[...] = 0
    assert model.weight.grad.tolist() == [[1, 1]] and twin.weight.grad.tolist() == [[2, 2]]
    assert model.weight.data.all()
    assert list(twin.state_dict()) == ["weight", "bias"]


def test_zero_grad_sets_none():
    model = nn.Linear(2, 1)
    model(np.ones(2)).backward()
    model.zero_grad()
    assert model.weight.grad is None and model.bias.grad is None


def test_printing_shows_layers_settings_and_parameter_counts():
    model = holding(body=nn.MLP([100, 10, 1], nn.LeakyReLU(0.2)), out=[nn.Linear(1, 1, bias=False)])
    assert repr(model).splitlines() == [
        "Module()                              1,022 parameters",
        "  body: MLP()                         1,021 parameters",
        "    0: Linear(100, 10)                1,010 parameters",
        "    1: LeakyReLU(negative_slope=0.2)",
        "    2: Linear(10, 1)                     11 parameters",
        "  out.0: Linear(1, 1, bias=False)         1 parameter",
    ]


def test_sequential_is_a_list_of_layers_or_functions():
    model = nn.Sequential(nn.Linear(2, 3), np.tanh).append(nn.Linear(3, 1))
    x = np.ones((4, 2))
    np.testing.assert_array_equal(model[-1](model[:2](x)).data, model(x).data)
    model[2] = nn.Linear(3, 5)
    assert len(model) == 3 and model.state_dict()["2.weight"].shape == (5, 3)


@pytest.mark.parametrize("activation", ["prelu", nn.PReLU, nn.PReLU()])
def test_each_activation_of_an_mlp_is_its_own(activation):
    model = nn.MLP([2, 3, 3, 1], activation, dtype=np.float32)
    assert [p.dtype for p in model.parameters()] == [np.float32] * 8


def test_apply_reaches_every_layer():
    model = nn.MLP([2, 3, 1])
    model.apply(lambda m: isinstance(m, nn.Linear) and nn.init.ones_(m.bias))
    assert model[0].bias.tolist() == [1, 1, 1] and model[2].bias.tolist() == [1]


def test_the_seed_fixes_initial_weights():
    states = []
    for seed in (1, 1, 2):
        tg.seed(seed)
        states.append(nn.Conv2d(1, 2, 3).weight.tolist())
    assert states[0] == states[1] != states[2]


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: nn.ParameterList, "a plain list"),
        (lambda: nn.Softmax(dim=1), "axis="),
        (lambda: nn.Linear(1, 1).to("cpu"), "astype"),
        (lambda: optim.SGD([Value(1.0)]).param_groups, "optimizer.lr"),
    ],
)
def test_pytorch_spellings_fail_with_ours(call, remedy):
    with pytest.raises((AttributeError, TypeError), match=remedy):
        call()


def test_a_parameter_or_buffer_is_not_replaced_by_something_that_would_go_unsaved():
    layer = nn.BatchNorm1d(2)
    names = list(layer.state_dict())
    for name in ("weight", "running_mean"):
        for new in (np.zeros(2), getattr(layer, name) * 0.9):
            with pytest.raises(TypeError, match=rf"set \.{name}\.data"):
                setattr(layer, name, new)
    layer.weight = nn.Parameter([3.0, 4.0])
    assert list(layer.state_dict()) == names
    assert layer.state_dict()["weight"].tolist() == [3, 4]


@pytest.mark.parametrize("kind", [nn.ReLU, nn.Softmax, nn.MSELoss, nn.CrossEntropyLoss])
def test_a_class_that_is_called_on_data_says_to_build_it_first(kind):
    with pytest.raises(TypeError, match="Build it first"):
        kind(nn.Linear(2, 2)(np.ones((1, 2))))


def test_a_layer_without_settings_refuses_them():
    with pytest.raises(TypeError, match="inplace"):
        nn.ReLU(inplace=True)


def test_a_model_takes_the_same_table_of_mixed_columns_as_fit():
    pd = pytest.importorskip("pandas")
    table, layer = pd.DataFrame({"dose": [0.5, 2.0], "kind": ["a", "b"]}), nn.Linear(3, 1)
    assert layer(pd.get_dummies(table)).tolist() == layer([[0.5, 1, 0], [2, 0, 1]]).tolist()
    with pytest.raises(TypeError, match="column 'kind'"):
        layer(table)


def test_a_child_that_overrides_train_is_obeyed():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[0].eval()
            return self

    model = nn.Sequential(nn.Sequential(Frozen(nn.BatchNorm1d(2), nn.Dropout()))).eval().train()
    assert [layer.training for layer in model[0][0]] == [False, True]


def test_apply_visits_children_before_their_parent_as_in_pytorch():
    visited = []
    model = nn.Sequential(nn.Sequential(nn.ReLU()), nn.Tanh())
    model.apply(visited.append)
    assert visited == [model[0][0], model[0], model[1], model]


def test_load_state_dict_returns_the_missing_and_the_unexpected_names():
    state = {"weight": np.zeros((1, 2)), "other": 0}
    assert tuple(nn.Linear(2, 1).load_state_dict(state, strict=False)) == (["bias"], ["other"])


def test_the_padding_of_a_max_pool_never_takes_a_gradient():
    image = Value(np.full((1, 1, 2, 2), -np.inf))
    nn.MaxPool2d(2, padding=1)(image).sum().backward()
    assert image.grad.tolist() == [[[[1, 1], [1, 1]]]]
