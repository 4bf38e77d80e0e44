"""Python state that a trace froze: a change gives the new answer, or the function is refused."""

import array
import collections
import configparser
import dataclasses
import functools
import importlib
import itertools
import math
import operator
import queue
import random
import sys
import threading
import time
import types
import weakref

import astropy.units
import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, trainer
from tinygrad_lite import Value, nn
from tinygrad_lite.compiler import function as function_module
from tinygrad_lite.compiler import snapshot, tracer

SCALE = 2


def scaled_by_global(x):
    return x * SCALE


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 2


class Settings:
    shared = 2

    def __init__(self):
        self.scale, self.history = 2, []

    @property
    def indirect(self):
        return self.scale

    def times(self, x):
        return x * self.scale

    def __call__(self, x):
        return self.times(x)


class Scaler(nn.Module):
    def __init__(self):
        self.options = {"scale": [2]}

    def forward(self, x):
        return x * self.options["scale"][0]


def attribute(holder, use, name="scale"):
    return use, lambda: setattr(holder, name, 3)


def item(holder, use, key=0):
    return use, lambda: holder.__setitem__(key, 3)


def closure():
    scale = 2

    def change():
        nonlocal scale
        scale = 3

    return lambda x: x * scale, change


def older_view():
    numbers = np.array([2.0])
    view = numbers[:]
    return lambda x: x * numbers.sum(), lambda: np.add.at(view, 0, 1)


class Sized:
    shape, scale = None, 2

    def __len__(self):
        return self.scale


def sized():
    holder = Sized()
    holder.shape = ()
    return attribute(holder, lambda x: x * len(holder))


def compared():
    one, other = Slotted(), Slotted()
    return attribute(one, lambda x: x * (2 if one == other else 3))


def dict_as_attributes():
    class Options(dict):
        __dict__ = property(lambda self: self)
        __getattr__ = dict.get

    options = Options(scale=2)
    return item(options, lambda x: x * options.scale, "scale")


def user_module(name="settings"):
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = f"{name}.py"
    module.scale = 2
    return attribute(module, lambda x: x * module.scale)


def subclass():
    return type("Own", (Settings,), {"shared": 2})


def replaced_layer():
    class Outer(nn.Module):
        def forward(self, x):
            return self.layers[0](x)

    model = Outer()
    model.layers = [Scaler()]
    return model, lambda: model.layers.insert(0, lambda x: 3 * x)


def custom_primitive():
    c = Settings()
    return attribute(c, tg.primitive(lambda x: x * c.scale, lambda g, out, x: g * c.scale))


def imported_inside():
    change = user_module()[1]

    def scaled(x):
        from settings import scale

        return x * scale

    return scaled, change


def imported_by_name():
    return lambda x: x * importlib.import_module("settings").scale, user_module()[1]


def config_parser():
    config = configparser.ConfigParser()
    config.read_string("[model]\nscale = 2")
    return lambda x: x * config.getint("model", "scale"), lambda: config.set("model", "scale", "3")


def dict_that_raises_key_errors():
    options = type("Options", (dict,), {"__getattr__": dict.__getitem__})(scale=2)
    return item(options, lambda x: x * options.scale, "scale")


def new_head():
    model = nn.Module()
    model.body, model.head = nn.Parameter(2.0), None
    return lambda x: x * sum(model.parameters()), lambda: setattr(model, "head", nn.Parameter(1.0))


def matched_by_keyword():
    def scaled(x):
        match c:
            case Settings(scale=scale):
                return x * scale

    return attribute(c := Settings(), scaled)


def matched_by_position():
    def scaled(x):
        match c:
            case Slotted(scale):
                return x * scale

    return attribute(c := Slotted(), scaled)


def row_of_a_structured_array():
    table = np.array([(2.0,)], [("scale", float)])
    return item(table["scale"], lambda x, row=table[0]: x * row["scale"])


def number_with_attributes():
    number = type("Rate", (float,), {})(1)
    number.scale = 2
    return attribute(number, lambda x: x * [number][0].scale)


def quantity():
    length = np.array([2.0]) * astropy.units.m
    return item(length.value, lambda x: x * length.to_value(astropy.units.m)[0])


def equal_code_in_two_modules():
    one, other = {"scale": 1}, {"scale": 2}
    f, g = (eval("lambda: scale", scope) for scope in (one, other))
    return item(other, lambda x: x * f() * g(), "scale")


def parameter_in_a_record():
    model = nn.Module()
    model.parts = Slotted([nn.Parameter(2.0)])
    return lambda x: x * sum(model.parameters()), lambda: model.parts.scale.append(
        nn.Parameter(1.0)
    )


def new_head_in_a_record():
    model = nn.Module()
    model.parts = parts = types.SimpleNamespace(body=nn.Parameter(2.0), head=None)
    return lambda x: x * sum(model.parameters()), lambda: setattr(parts, "head", nn.Parameter(1.0))


def through(make, use):
    """A route on which the function reaches the settings only by what `make` gives for them."""
    between = make(settings := Settings())
    return attribute(settings, lambda x: x * use(between))


ROUTES = {
    "import inside": imported_inside,
    "import_module": imported_by_name,
    "ConfigParser": config_parser,
    "dict that raises KeyError": dict_that_raises_key_errors,
    "new head": new_head,
    "match by keyword": matched_by_keyword,
    "match by position": matched_by_position,
    "structured row": row_of_a_structured_array,
    "number with attributes": number_with_attributes,
    "quantity": quantity,
    "equal code": equal_code_in_two_modules,
    "parameter in a record": parameter_in_a_record,
    "new head in a record": new_head_in_a_record,
    "attrgetter": lambda: through(
        lambda c: (operator.attrgetter("scale"), c), lambda p: p[0](p[1])
    ),
    "bound getattr": lambda: through(lambda c: functools.partial(getattr, c), lambda f: f("scale")),
    "bound format": lambda: through(lambda c: ("{0.scale}".format, c), lambda p: int(p[0](p[1]))),
    "__getattribute__": lambda: through(lambda c: c.__getattribute__, lambda get: get("scale")),
    "weak proxy": lambda: through(weakref.proxy, lambda proxy: proxy.scale),
    "memoryview": lambda: item(c := bytearray([2]), lambda x, view=memoryview(c): x * view[0]),  # noqa: B008
    "Bunch": lambda: attribute(c := Bunch(scale=2), lambda x: x * c.scale),
    "equal namespaces": lambda: attribute(
        c := types.SimpleNamespace(k=2), lambda x: x * (3 - (c == types.SimpleNamespace(k=2))), "k"
    ),
    "thread-local": lambda: attribute(
        c := type("Own", (threading.local,), {"scale": 2})(), lambda x: x * c.scale
    ),
    "plain thread-local": lambda: attribute(
        c := threading.local(), lambda x: x * getattr(c, "scale", 2)
    ),
    "weak reference": lambda: attribute(
        c := Settings(),
        lambda x, ref=weakref.ref(c): x * ref().scale,  # noqa: B008
    ),
    "itemgetter": lambda: item(c := [2], lambda x: x * operator.itemgetter(0)(c)),
    "bytearray": lambda: item(c := bytearray([2]), lambda x: x * c[0]),
    "standard array": lambda: item(c := array.array("d", [2]), lambda x: x * c[0]),
    "frame": lambda: item(c := pd.DataFrame({"a": [2.0]}), lambda x: x * c["a"].sum(), "a"),
    "global": lambda: attribute(sys.modules[__name__], lambda x: scaled_by_global(x), "SCALE"),
    "sys.modules": lambda: attribute(
        sys.modules[__name__], lambda x: x * sys.modules.get(__name__).SCALE, "SCALE"
    ),
    "closure": closure,
    "attribute": lambda: attribute(c := Settings(), lambda x: x * c.scale),
    "property": lambda: attribute(c := Settings(), lambda x: x * c.indirect),
    "method": lambda: attribute(c := Settings(), c.times),
    "callable": lambda: attribute(c := Settings(), lambda x: c(x)),
    "getattr": lambda: attribute(c := Settings(), lambda x: x * getattr(c, "sc" + "ale")),
    "slots": lambda: attribute(c := Slotted(), lambda x: x * [c][0].scale),
    "namespace": lambda: attribute(c := types.SimpleNamespace(scale=2), lambda x: x * c.scale),
    "class": lambda: attribute(c := subclass(), lambda x: x * c.shared, "shared"),
    "class through instance": lambda: attribute(
        type(c := subclass()()), lambda x: x * c.shared, "shared"
    ),
    "inherited, then overridden": lambda: attribute(
        type(c := type("Own", (Settings,), {})()), lambda x: x * c.shared, "shared"
    ),
    "shadowed": lambda: attribute(c := Settings(), lambda x: x * c.shared, "shared"),
    "default": lambda: attribute(c := Settings(), lambda x, c=c: x * c.scale),
    "partial": lambda: attribute(c := Settings(), functools.partial(Settings.times, c)),
    "no_grad": lambda: attribute(c := Settings(), tg.no_grad()(c.times)),
    "inner jit": lambda: attribute(c := Settings(), tg.jit(c.times)),
    "module": user_module,
    "module with a standard name": lambda: user_module("wave"),
    "length": sized,
    "dict as attributes": dict_as_attributes,
    "equality": compared,
    "text": lambda: attribute(c := Slotted(), lambda x: x * int(f"{c}"[-2])),
    "user dict": lambda: item(c := collections.UserDict(a=2), lambda x: x * c["a"], "a"),
    "chain map": lambda: item(c := collections.ChainMap({"a": 2}), lambda x: x * c["a"], "a"),
    "view": lambda: item(c := {0: 2}, lambda x, view=c.values(): x * sum(view)),  # noqa: B008
    "polynomial": lambda: item(c := np.poly1d([2.0]), lambda x: x * c(1.0)),
    "list": lambda: item(c := [2], lambda x: x * c[0]),
    "long list": lambda: item(c := [2] + [0] * 20, lambda x: x * sum(c)),
    "deque": lambda: item(c := collections.deque([2]), lambda x: x * c[0]),
    "dict": lambda: item(c := {"a": 2}, lambda x: x * c["a"], "a"),
    "new key": lambda: item(c := {}, lambda x: x * c.get("a", 2), "a"),
    "array": lambda: item(c := np.array([2.0]), lambda x: x * c[0]),
    "series": lambda: item(c := pd.Series([2.0]), lambda x: x * c.sum()),
    "older view": older_view,
    "forward": lambda: item((m := Scaler()).options["scale"], nn.Sequential(m)),
    "layer": replaced_layer,
    "primitive": custom_primitive,
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_changed_setting_is_used(route, monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2)
    for name in ("settings", "wave"):
        monkeypatch.setitem(sys.modules, name, None)
    function, change = ROUTES[route]()
    compiled = tg.jit(function)
    assert [compiled(np.float64(1)), compiled(np.float64(2)), compiled.traces] == [2, 4, 1]
    change()
    assert compiled(np.float64(1)) == 3


CACHES = pytest.mark.parametrize("cache", [functools.cache, functools.lru_cache(maxsize=4)])


@CACHES
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_cached_file_is_read_again_once_the_cache_is_cleared(cache, is_warm, tmp_path):
    (path := tmp_path / "scale").write_text("2")
    load = cache(lambda: float(path.read_text()))
    compiled = tg.jit(lambda x: x * load())
    assert not is_warm or load() == 2
    assert compiled(1.0) == 2
    path.write_text("3")
    assert (compiled(1.0), compiled.traces) == (2, 1)
    load.cache_clear()
    assert (load(), compiled(1.0)) == (3, 3)


@CACHES
def test_an_object_from_a_cache_is_guarded_and_new_entries_are_free(cache):
    settings = cache(lambda name: Settings())
    compiled = tg.jit(lambda x: x * settings("a").scale)
    assert [compiled(1.0), settings("b").scale, compiled(1.0), compiled.traces] == [2, 2, 2, 1]
    settings("a").scale = 3
    assert compiled(1.0) == 3


@CACHES
def test_a_closure_from_a_cache_compiles_and_is_guarded(cache):
    settings = Settings()
    scaler = cache(lambda c: lambda x: x * c.scale)
    compiled = tg.jit(lambda x: scaler(settings)(x))
    assert (scaler(settings)(1.0), compiled(1.0)) == (2, 2)
    settings.scale = 3
    assert compiled(1.0) == 3


def test_a_cache_that_the_trace_fills_is_guarded_beside_a_flag_that_it_sets(tmp_path):
    settings, name = Settings(), str(tmp_path / "scale")
    scale = functools.cache(lambda: float(np.loadtxt(name)))
    np.savetxt(name, [2])

    def step(x):
        settings.scale = 1
        return x * scale()

    compiled = tg.jit(step)
    assert compiled(1.0) == 2
    np.savetxt(name, [3])
    scale.cache_clear()
    settings.scale = 2
    assert (compiled(1.0), settings.scale) == (3, 1)


def test_a_mask_is_guarded_and_a_memory_map_compiles(tmp_path):
    masked = np.ma.array([2.0, 1.0], mask=[False, True])
    mapped = np.memmap(tmp_path / "map", float, "w+", shape=1)
    compiled = tg.jit(lambda x: x * masked.sum() + mapped[0])
    assert compiled(1.0) == 2
    masked.mask[1] = False
    assert compiled(1.0) == 3
    mapped[0] = 1
    assert compiled(1.0) == 4


def test_an_object_passed_as_an_argument_is_guarded():
    settings, compiled = Settings(), tg.jit(lambda c, x: c(x))
    assert compiled(settings, 1.0) == 2
    settings.scale = 3
    assert (compiled(settings, 1.0), compiled(Settings(), 1.0)) == (3, 2)


def test_a_rate_that_the_step_itself_reads_is_not_frozen():
    run = trainer()
    step = tg.jit(lambda x, y: (run.step(x, y), run.optimizer.lr * 1.0)[1])
    assert step(*batch(0)) == 0.05
    run.optimizer.lr = 0.5
    assert step(*batch(0)) == 0.5


def test_what_the_function_never_names_may_change_freely():
    settings, log = Settings(), {"scale": 2, "losses": []}
    compiled = tg.jit(lambda x: settings(x) * log["scale"])
    for n in range(3):
        settings.history.append(compiled(1.0))
        log["losses"].append(n)
        settings.scale = int("2")
    assert compiled.traces == 1


def test_signatures_get_a_trace_each_and_floats_none():
    compiled = tg.jit(lambda x, power=2: x**power)
    calls = [(np.ones(2),), (np.ones(3),), (np.ones(2, "f"),), (np.ones(2), 3), (np.ones(2), 0.5)]
    for call in [*calls, *calls, (np.ones(2), 0.25)]:
        compiled(*call)
    assert compiled.traces == len(calls)
    assert compiled(np.full(2, 4, "f"), power=0.5).dtype == np.float32


def test_fresh_but_equal_containers_hit_the_cache():
    compiled = tg.jit(lambda x, sizes, named: x * sum(sizes) + named["shift"])
    assert [compiled(1.0, [1, 2], {"shift": float(n)}) for n in range(3)] == [3, 4, 5]
    assert compiled.traces == 1


def test_switching_modes_reuses_both_traces():
    layer, x = nn.Dropout(0.5), np.ones(100)
    compiled = tg.jit(layer)
    for _ in range(3):
        layer.train()
        assert np.asarray(compiled(x)).min() == 0
        layer.eval()
        assert np.asarray(compiled(x)).min() == 1
    assert compiled.traces == 2


def test_the_cache_is_bounded_and_says_so():
    compiled = tg.jit(lambda x, n: x * n)
    with pytest.warns(UserWarning, match="traced this function 33 times"):
        assert [compiled(1.0, n) for n in range(40)] == list(range(40))
    assert len(compiled._entries) == function_module.MAX_PROGRAMS


def test_the_warning_names_what_keeps_changing():
    settings = Settings()
    compiled = tg.jit(lambda x: x * settings.scale)
    with pytest.warns(UserWarning, match=r"`settings\.scale` changed") as caught:
        for settings.scale in range(33):
            compiled(1.0)
    assert caught[0].filename == __file__


def test_a_frozen_object_may_work_out_a_number_on_first_use():
    @dataclasses.dataclass(frozen=True)
    class Lazy:
        scale: int | None = None

    def scaled(x):
        if lazy.scale is None:
            object.__setattr__(lazy, "scale", 2)
        return x * lazy.scale

    lazy, compiled = Lazy(), tg.jit(scaled)
    assert [compiled(1.0), compiled(2.0), compiled.traces] == [2, 4, 1]


def test_isinstance_takes_the_eager_branch():
    compiled = tg.jit(lambda x: x * (2 if isinstance(x, (np.ndarray, float)) else 3))
    assert (compiled(np.ones(1))[0], compiled(1.0)) == (2, 2)


def swallowed(x):
    try:
        return x * float(x[0])
    except Exception:
        return x


def in_place(x):
    x += 1
    return x


FREEZING = {
    "if": lambda x: x * x if x[0] > 0 else -x,
    "int": lambda x: x * int(x[0]),
    "float": lambda x: x * float(x[0]),
    "math": lambda x: math.exp(x[0]),
    "index": lambda x: [1, 2, 3][x.argmax()],
    "lookup": lambda x: np.eye(3)[np.argsort(x)],
    "asarray": np.asarray,
    "format": lambda x: f"{x.sum():.2f}",
    "print": lambda x: print(Value(x)),
    "item": lambda x: x / Value(x).sum().item(),
    "plain item": lambda x: x / x.sum().item(),
    "numpy": lambda x: Value(x).numpy(),
    "data": lambda x: Value(x).data,
    "plain data": lambda x: x.data,
    "untracked": lambda x: bool((Value(x) > 0).any()),
    "state": lambda x, w=Value(1.0): x * w.item(),  # noqa: B008
    "random draw": lambda x: np.asarray(nn.Dropout()(np.ones(3))),
    "unsupported": np.unique,
    "swallowed": swallowed,
    "in place": in_place,
    "into a plain array": lambda x: np.zeros(2).__setitem__(0, x[0]),
    "key": lambda x: {2.0: 1}.get(x[0], 0),
}


@pytest.mark.parametrize("how", FREEZING)
def test_numbers_cannot_leave_a_trace(how):
    with pytest.raises(tg.JitError):
        tg.jit(FREEZING[how])(np.array([2.0, 1.0]))


def test_a_mask_that_changes_is_refused_naming_where():
    with pytest.raises(tg.JitError, match=r"np\.where"):
        tg.jit(lambda x: Value(x)[x > 0].sum())(np.ones(3))
    assert tg.jit(lambda x: x[np.array([True, False])])(np.array([5.0, 6.0])) == [5]


def counting():
    count = 0

    def step(x):
        nonlocal count
        count += 1
        return x

    return step


# The draws are ones that two traces would agree on, so only the generator's state can tell.
PYTHON_EFFECTS = {
    "generator": lambda: functools.partial(
        lambda rng, x: x * (rng.integers(9) < 9), np.random.default_rng(0)
    ),
    "global numpy": lambda: lambda x: x * (np.random.rand() < 2),  # noqa: NPY002
    "random": lambda: lambda x: x * (random.random() < 2),
    "fresh generator": lambda: lambda x: x * np.random.default_rng().random(),
    "seed": lambda: lambda x: tg.seed(0),
    "counter": counting,
    "iterator": lambda: functools.partial(lambda it, x: x * next(it), itertools.repeat(1)),
    "append": lambda: functools.partial(lambda log, x: log.append(x), []),
    "attribute": lambda: functools.partial(
        lambda c, x: setattr(c, "scale", c.scale * x), Settings()
    ),
    "clock": lambda: lambda x: x * time.perf_counter_ns(),
    "new model": lambda: lambda x: nn.Linear(2, 1)(x),
}


@pytest.mark.parametrize("effect", PYTHON_EFFECTS)
def test_python_side_effects_are_refused_with_the_remedy(effect):
    with pytest.raises(tg.JitError, match=r"outside|return them"):
        tg.jit(PYTHON_EFFECTS[effect]())(np.ones(2))


def test_a_layer_built_inside_is_refused_as_that():
    with pytest.raises(tg.JitError, match="builds a layer"):
        tg.jit(lambda x: nn.Linear(2, 1)(x))(np.ones(2))


def test_a_refused_function_leaves_python_state_as_it_was():
    class Recurrent(nn.Module):
        def __init__(self):
            self.h, self.calls, self.seen = Value([1.0, 2.0]), 0, np.zeros(2)
            self.log, self.table = [0], {"a": 1}

        def forward(self, x):
            self.h, self.last = self.h * x, x
            self.calls += 1
            self.seen += 1
            self.log.append(x)
            self.table["a"] = self.table["b"] = x
            return self.h

    model = Recurrent()
    with pytest.raises(tg.JitError, match=r"changes `.*`.*Return"):
        tg.jit(model)(np.ones(2))
    assert (model.calls, model.seen.tolist(), model.log, model.table) == (0, [0, 0], [0], {"a": 1})
    assert not hasattr(model, "last")
    assert model(np.full(2, 3.0)).numpy().tolist() == [3, 6]


def test_a_result_stored_on_the_first_call_alone_is_refused():
    kept = {}
    with pytest.raises(tg.JitError, match="kept"):
        tg.jit(lambda x: [kept.setdefault("first", Value(x)), x][1])(1.0)


def test_a_stand_in_that_escapes_says_so():
    mailbox = queue.SimpleQueue()
    tg.jit(lambda x: mailbox.put(x))(1.0)
    with pytest.raises(tg.JitError, match="outlived"):
        mailbox.get() + 1


def test_a_value_whose_numbers_go_unread_is_still_guarded():
    length = tg.jit(lambda v: len(v))
    assert [length(Value(np.ones(n))) for n in (2, 3)] == [2, 3]
    layer = nn.Linear(1, 1)
    cast = tg.jit(lambda x: (x.astype(layer.weight.dtype), layer.bias.requires_grad))
    assert_same(cast(np.ones(1)), (np.ones(1), True))
    layer.astype(np.float32)
    assert_same(cast(np.ones(1)), (np.ones(1, "f"), True))
    layer.bias.requires_grad = False
    assert_same(cast(np.ones(1)), (np.ones(1, "f"), False))


def test_the_names_of_values_are_current():
    w = Value(1.0, "w")
    names = tg.jit(lambda v: [each.name for each in (v, w)])
    assert [names(Value(1.0, name)) for name in "ab"] == [["a", "w"], ["b", "w"]]
    w.named("u")
    assert names(Value(1.0, "b")) == ["b", "u"]


def test_changing_a_list_argument_is_refused():
    with pytest.raises(tg.JitError, match="changes a list"):
        tg.jit(lambda log, x: log.append(x))([], 1.0)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x, pd.DataFrame([[1.0]]), "np.asarray"),
        (lambda x: types.SimpleNamespace(x=x), 1.0, "tuples, lists and dicts"),
    ],
)
def test_unsupported_arguments_and_results_say_what_to_use(function, argument, message):
    with pytest.raises(tg.JitError, match=message):
        tg.jit(function)(argument)


def test_limits_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_ARRAY_BYTES", 64)
    monkeypatch.setattr(tracer, "MAX_OPERATIONS", 10)
    table = np.ones(100)
    assert tg.jit(lambda x: x * len(table) * table.shape[0])(1.0) == 10_000
    with pytest.raises(tg.JitError, match=r"`table`.*argument"):
        tg.jit(lambda x: x * table)(1.0)
    with pytest.raises(tg.JitError, match="more than 10 operations"):
        tg.jit(lambda x: sum([x] * 20))(1.0)


def test_users_text_never_becomes_code():
    text = "'); raise SystemExit #\n"
    table, holder = {text: 2}, types.SimpleNamespace(**{text: 1, "if": 1, "ﬁ": 1})
    op = tg.primitive(lambda x: x, lambda grad, out, x: grad, name=text)

    def function(x):
        return op(Value(x) * table["'); raise SystemExit #\n"] * sum(vars(holder).values())).named(
            text
        )

    result = tg.jit(function)(1.0)
    assert (result.item(), result.name) == (6, text)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinygrad_lite.compiler.numba_backend", None)
    monkeypatch.delattr("tinygrad_lite.compiler.numba_backend", raising=False)
    with pytest.raises(ImportError, match="pip install"):
        tg.jit(abs, backend="numba")
    with pytest.raises(ValueError, match="'numpy' or 'numba'"):
        tg.jit(abs, backend="cuda")


def test_asking_whether_a_package_is_loaded_opens_no_other(monkeypatch):
    library = types.ModuleType("bystander")
    library.__file__, library.scale = "/lib/site-packages/bystander.py", iter([1])
    monkeypatch.setitem(sys.modules, "bystander", library)
    settings = Settings()
    compiled = tg.jit(lambda x: x * settings.scale * (1 + ("absent" in sys.modules)))
    assert compiled(1.0) == 2
    library.scale = 5
    assert (compiled(1.0), compiled.traces) == (2, 1)
    monkeypatch.setitem(sys.modules, "absent", library)
    assert compiled(1.0) == 4
