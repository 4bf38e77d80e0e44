"""What all optimisers share: finding the gradients, taking a step, and saving their state."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Primitive, Value, current
from tinygrad_lite.core.loans import settle
from tinygrad_lite.core.value import write_all
from tinygrad_lite.nn.arguments import float_type, real, title
from tinygrad_lite.nn.members import is_parameter
from tinygrad_lite.nn.state import as_state, is_frozen_value, matched, warn_of_lacking
from tinygrad_lite.optim.joining import step_as_one
from tinygrad_lite.spellings import refusing

# Under `jit`, a rate that the step computes is checked and converted on every call.
_traced_rate = Primitive("lr", lambda rate, owner: real(owner, "lr", rate), (), impure=True)


@refusing({"param_groups": "optimizer.lr and .params"})
class Optimizer:
    """Subclasses give `initial_state` and `update`. Neither may write into an array."""

    # Both serve to load what the first release saved, and its pickles lack them.
    _frozen_at: frozenset[int] = frozenset()  # the positions of plain Values that came frozen
    _unsure_at: frozenset[int] = frozenset()  # those that depend on which of two listings counts

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        listed = _leaves(title(self), params)
        self.params = tuple(dict.fromkeys(listed))  # listed twice, one would take two steps
        self._lr = real(self, "lr", lr)
        self.state = tuple(SimpleNamespace(**self.initial_state(p)) for p in self.params)
        self._frozen_at = frozenset(at for at, p in enumerate(self.params) if is_frozen_value(p))
        by_last = list(dict.fromkeys(listed[::-1]))[::-1]
        self._unsure_at = frozenset(at for at, p in enumerate(self.params) if p is not by_last[at])

    def initial_state(self, param: Value) -> dict[str, Array]:
        """What to remember about one parameter between steps: arrays and Python floats."""
        return {}

    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        """The parameter's new numbers, followed by its new state."""
        raise NotImplementedError

    @property
    def lr(self) -> float:
        """The learning rate. Set it between steps to follow a schedule."""
        rate: float = current().read(self, "_lr")
        return rate

    @lr.setter
    def lr(self, new: float) -> None:
        is_traced = isinstance(new, Operand) and not isinstance(new, Value)
        rate = _traced_rate(new, owner=title(self)) if is_traced else real(self, "lr", new)
        current().write(self, "_lr", rate)

    def zero_grad(self) -> None:
        """Forget the gradients. A parameter that then gets none is left alone by `step`."""
        write = current().write
        for param in self.params:
            write(param.node, "grad", None)

    def step(self) -> None:
        """Update every parameter that has a gradient, or on failure none."""
        interpreter = current()
        read = interpreter.read
        lr = read(self, "_lr")
        if interpreter.plain and vars(self.state[0]) and step_as_one(self, lr):
            return
        changes: list[tuple[Any, str, Any]] = []
        for param, state in zip(self.params, self.state):  # noqa: B905  (a keyword slows it)
            node, names = param.node, state.__dict__
            grad = read(node, "grad")
            if grad is None or not node.tracked:
                continue
            if node.loan:
                settle(node)
            old = read(node, "out")
            if names:
                new, *remembered = self.update(old, grad, lr, *[read(state, n) for n in names])
                changes += [(state, *pair) for pair in zip(names, remembered, strict=True)]
            else:
                (new,) = self.update(old, grad, lr)
            if new.dtype is not old.dtype:
                new = new.astype(old.dtype)
            changes.append((node, "out", new))
        write_all(changes)

    def _saved(self) -> dict[str, tuple[Any, str]]:
        """Where each entry of the state dict lives: the settings, then each parameter's state."""
        places: dict[str, tuple[Any, str]] = {
            name.lstrip("_"): (self, name)
            for name, setting in vars(self).items()
            if isinstance(setting, (int, float, tuple)) and name not in ("params", "state")
        }
        for position, state in enumerate(self.state):
            places |= {f"state.{position}.{name}": (state, name) for name in vars(state)}
        return places

    def state_dict(self) -> dict[str, Array]:
        """Copies of the settings and of what is remembered between steps, as NumPy arrays."""
        return {key: np.array(getattr(*place)) for key, place in self._saved().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy `state` in, all of it or none."""
        state = self._renumbered(as_state(self, state))
        loaded = matched(self, self.state_dict(), state, strict=True)
        changes = []
        for key, (holder, name) in self._saved().items():
            kind = type(getattr(holder, name))
            new = kind(loaded[key].tolist()) if kind in (bool, int, float, tuple) else loaded[key]
            changes.append((holder, name, new))
        write_all(changes)

    def _renumbered(self, state: Any, may_end_early: bool = False) -> Any:
        """Fit a state of the first release, whose `parameters()` passed over some of today's.

        Those were the frozen plain Values, and the ones in records, which now come last.
        """
        count = len({str(key).split(".")[1] for key in state if str(key).startswith("state.")})
        kept = [at for at in range(len(self.params)) if at not in self._frozen_at]
        if not (0 < count == len(kept) or (may_end_early and 0 < count < len(kept))):
            return state
        warn_of_lacking([f"state.{at}" for at in kept[count:]])
        moved = {
            f"state.{old}.{name}": f"state.{at}.{name}"
            for old, at in enumerate(kept[:count])
            for name in vars(self.state[at])
        }
        own = self.state_dict()
        lacking = {key: own[key] for key in own.keys() - moved.values() if key.startswith("state.")}
        return lacking | {moved.get(key, key): array for key, array in state.items()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        for memory in map(vars, self.state):  # joblib passes large arrays as memory maps
            memory.update({k: np.array(v) for k, v in memory.items() if isinstance(v, np.memmap)})

    def __repr__(self) -> str:
        settings = [(key, place) for key, place in self._saved().items() if place[0] is self]
        return f"{title(self)}({', '.join(f'{key}={getattr(*at)}' for key, at in settings)})"


def _leaves(owner: str, params: Any) -> list[Value]:
    if isinstance(params, Value) or not isinstance(params, Iterable) or hasattr(params, "forward"):
        raise TypeError(
            f"{owner} takes model.parameters() or a list of Values, not a {type(params).__name__}"
        )
    leaves = list(params)
    if not leaves:
        raise ValueError(
            f"{owner} got no parameters. Hold weights in nn.Parameter, and call model.parameters() "
            "afresh, since one pass uses it up."
        )
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, dict):
            raise TypeError(f"{owner} has no parameter groups; make one optimiser for each group")
        if not is_parameter(leaf):
            kind = "computed or constant Value" if isinstance(leaf, Value) else type(leaf).__name__
            raise TypeError(
                f"{owner}: parameter {position} is a {kind}, which cannot be trained. Make a leaf "
                "of it with nn.Parameter(x), and compute the loss from that."
            )
        float_type(f"{owner}, parameter {position}", leaf.dtype)
    return leaves
