"""Running a user's function in float64, and undoing whatever it changes."""

import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import Observer, using
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value, next_serial
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.random import generator
from tinygrad_lite.protocol.convert import Array, private_copy


class Sandbox(Observer):
    """Notes each older leaf that a function touches, such as a running mean, to put it back."""

    def __init__(self) -> None:
        self.since = next_serial()
        self.leaves: dict[Value, tuple[Any, ...]] = {}
        self.attributes: list[tuple[Any, str, Any]] = []
        self.work = 0.0  # in operations on small arrays

    def read(self, owner: Any, attribute: str) -> Any:
        self.remember(owner)  # `v.data *= 2` changes a leaf, and is seen only as a read
        return getattr(owner, attribute)

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        if isinstance(owner, Value):
            self.remember(owner)
        else:
            self.attributes.append((owner, attribute, getattr(owner, attribute, None)))
        setattr(owner, attribute, new)

    def remember(self, owner: Any) -> None:
        if isinstance(owner, Value) and owner._serial < self.since and owner not in self.leaves:
            self.leaves[owner] = (owner._array, owner._lent, owner._grad)

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        if op is cast and static["dtype"].kind == "f":  # float32 would round the step away
            static = {"dtype": np.dtype(np.float64)}
        out = op.forward(*args, **static)
        self.work += 1 + np.size(out) / 500
        return out

    def undo(self) -> None:
        for owner, attribute, old in reversed(self.attributes):
            setattr(owner, attribute, old)
        for leaf, (numbers, loan, grad) in self.leaves.items():
            leaf._numbers, leaf._lent, leaf._grad = numbers, loan, grad
            if loan is not None:
                loan[...] = numbers


@contextmanager
def sandboxed(replacements: Iterable[tuple[Value, Array]]) -> Iterator[Sandbox]:
    """Inside the block, these leaves hold other numbers and gradients are recorded."""
    sandbox = Sandbox()
    try:
        for leaf, numbers in replacements:
            sandbox.remember(leaf)
            leaf._array = numbers
        with using(recording=True, observer=sandbox), np.errstate(all="ignore"):
            yield sandbox
    finally:
        sandbox.undo()


@contextmanager
def left_as_found(*models: Any) -> Iterator[None]:
    """Put back what the engine cannot see change: random generators and a Module's attributes."""
    with ExitStack() as undo:
        bits = generator().bit_generator
        undo.callback(setattr, bits, "state", bits.state)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(random.setstate, random.getstate())
        for model in models:
            for _, module in model.named_modules() if isinstance(model, Module) else ():
                undo.callback(vars(module).update, dict(vars(module)))
                undo.callback(vars(module).clear)
                for item in vars(module).values():
                    if type(item) is np.ndarray and item.flags.writeable:
                        undo.callback(np.copyto, item, private_copy(item))
        yield
