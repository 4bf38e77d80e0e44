"""The decorator: find a compiled program that fits the call, or trace a new one."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import itertools
import sys
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from tinygrad_lite.compiler.frame import MISS, Frame
from tinygrad_lite.compiler.guards import Guards
from tinygrad_lite.compiler.numpy_backend import NumpyBackend
from tinygrad_lite.compiler.program import JitError, Program
from tinygrad_lite.compiler.snapshot import Snapshot
from tinygrad_lite.compiler.tracer import AlsoCaptured, Caught, WrongAssumption, trace
from tinygrad_lite.compiler.verify import rounding_of, run_checked
from tinygrad_lite.compiler.watch import Watch
from tinygrad_lite.core import Value, current
from tinygrad_lite.core.interpreters import EAGER
from tinygrad_lite.journal import Journal
from tinygrad_lite.recording import Recording
from tinygrad_lite.trees import flatten

MAX_PROGRAMS = 32

# Programs run with NumPy's warnings off, as the backward pass does. Entering a copy of this
# context takes a tenth of the time of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


@dataclass(frozen=True, slots=True)
class Entry:
    run: Callable[[Any], Any]
    source: str
    structure: Any  # how the arguments nest
    recording: bool
    guards: Snapshot

    def attempt(self, leaves: Any) -> Any:
        try:
            return _QUIET.copy().run(self.run, leaves)
        except JitError:
            raise
        except Exception:
            raise Caught from None


class Compiled:
    """What `jit` returns. `source` is the latest program used; `traces` counts compilations."""

    def __init__(self, function: Callable[..., Any], backend: str, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.backend, self.check = function, backend, check
        self.traces = 0
        self._may_assume = True
        self._rounding = 0.0  # of the shortest float type in any of its programs
        self._frame = _backend(backend)
        self._entries: list[Entry] = []  # the most recently used first
        self._quick: Entry | None = None  # the first, if it takes a flat tuple of arguments

    @property
    def source(self) -> str:
        if not self._entries:
            raise JitError("jit: there is no source until the function has been called once")
        return self._entries[0].source

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        interpreter, quick = current(), self._quick
        recording = interpreter.recording
        while interpreter is not EAGER:
            if type(interpreter) is not Recording:
                # Another trace, trace_nan or tg.grad is under way, and must see every operation.
                return self.function(*args, **kwargs)
            interpreter = interpreter.outer
        try:
            if quick is not None and quick.recording is recording and not kwargs:
                result = quick.attempt(args)
                if result is not MISS:
                    return result
            if not self.check:
                return self._find_and_run(args, kwargs)
            eager = functools.partial(self.function, *args, **kwargs)
            compiled = functools.partial(self._find_and_run, args, kwargs)
            return run_checked(eager, compiled, lambda: self._rounding)
        except WrongAssumption:
            self._may_assume, self._entries, self._quick = False, [], None
            return self(*args, **kwargs)
        except Caught:
            pass  # nothing has been written yet, so the function can run as it is
        with Journal() as journal:
            try:
                return self.function(*args, **kwargs)
            except BaseException:
                journal.undo()
                raise

    def prepare(self) -> None:
        """Trace a call with no arguments, for its refusals, and run nothing."""
        self._compile(*flatten(((), {})))

    def _find_and_run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, structure = flatten((args, kwargs))
        if any(isinstance(leaf, Value) and leaf.node.inputs for leaf in leaves):
            return self.function(*args, **kwargs)  # the caller's graph must go on through it
        leaves = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in leaves]
        for entry in self._entries:
            fits = entry.structure == structure and entry.recording is current().recording
            if fits and (result := entry.attempt(leaves)) is not MISS:
                self._promote(entry, len(leaves))
                return result
        with collector_paused():
            entry = self._compile(leaves, structure)
        self._promote(entry, len(leaves))
        if (result := entry.attempt(leaves)) is MISS:
            raise JitError("jit: the model changed while it was being traced. Call it again.")
        return result

    def _promote(self, entry: Entry, count: int) -> None:
        others = [other for other in self._entries if other is not entry]
        self._entries = [entry, *others[: MAX_PROGRAMS - 1]]
        is_flat = entry.structure == flatten(((0,) * count, {}))[1]
        self._quick = entry if is_flat and not self.check else None

    def _compile(self, leaves: list[Any], structure: Any) -> Entry:
        roots = {getattr(self.function, "__name__", "function"): self.function}
        for at, leaf in enumerate(leaves):
            if isinstance(leaf, type) or _has_extras(leaf) or not hasattr(type(leaf), "__array__"):
                roots[f"argument {at}"] = leaf
        first, second = Guards(roots), Guards(roots)
        try:
            program = self._trace_twice(leaves, structure, first, second)
        except BaseException:
            first.snapshot.restore()
            raise
        # A function may set a flag, as `model.train()` does. Then its program sets it too.
        sets_flags = first.snapshot.find_assignments(second.snapshot)
        guards = first.snapshot if sets_flags else second.snapshot
        guards.hold_unread_values(program)
        self._count_trace()
        if self.check:
            self._rounding = max(self._rounding, rounding_of(program))
        return Entry(*self._frame(program, guards).compile(), structure, program.recording, guards)

    def _trace_twice(
        self, leaves: list[Any], structure: Any, before: Guards, after: Guards
    ) -> Program:
        """The second trace shows whether running the function changes anything, or differs."""
        uses = Counter(leaf for leaf in leaves if isinstance(leaf, Value))
        pinned = {value for value, count in uses.items() if count > 1 or _has_extras(value)}
        run_once = functools.partial(
            trace, self.function, leaves, structure, may_assume=self._may_assume
        )
        try:
            first = run_once(pinned, Watch(before))
        except AlsoCaptured:
            pinned = set(uses)
            first = run_once(pinned, Watch(before))
        for run in before.ran.values():  # a cache may hide some from now on
            after.note_run(*run)
        program = run_once(pinned, Watch(after, strict=True))
        after.snapshot.refuse_changes()
        if any(a != b for a, b in itertools.zip_longest(first.outline(), program.outline())):
            raise JitError(
                "jit: two runs of the function with the same arguments did different things. It "
                "may use randomness, a counter or a clock, or build a model or optimiser. Do that "
                "outside the compiled function, and pass the result as an argument."
            )
        return program

    def _count_trace(self) -> None:
        self.traces += 1
        if self.traces == MAX_PROGRAMS + 1 and self._entries:
            guards = self._entries[0].guards
            causes = (f"`{guards.conditions[condition]}`" for condition in guards.broken())
            cause = next(causes, "a shape, or an argument such as a Python int,")
            warnings.warn(
                f"jit has traced this function {self.traces} times, which is slower than not "
                f"compiling it. This time {cause} changed. Pass numbers that change as floats or "
                "arrays, in arguments.",
                stacklevel=5,
            )

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Copies trace afresh: generated programs refer to the original's very objects."""
        module = sys.modules.get(self.__module__)
        name = getattr(self, "__qualname__", "")
        if getattr(module, name, None) is self:
            return name
        return Compiled, (self.function, self.backend, self.check)


def _has_extras(leaf: Any) -> bool:
    """Is it a Value with attributes of the user's, for which no proxy could stand?"""
    return isinstance(leaf, Value) and bool(getattr(leaf, "__dict__", None))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Work on a large graph keeps all its objects, and Python would rescan them half the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _backend(name: str) -> type[Frame]:
    if name == "numpy":
        return NumpyBackend
    if name != "numba":
        raise ValueError(f"jit: backend is 'numpy' or 'numba', not {name!r}")
    try:
        from tinygrad_lite.compiler.numba_backend import NumbaBackend
    except ImportError as error:
        raise ImportError(
            "jit: backend='numba' needs the extra `fast`. Install it with `pip install numba "
            "scipy`, or use the default back end."
        ) from error
    if sys.modules["numba"].config.DISABLE_JIT:
        raise JitError("jit: NUMBA_DISABLE_JIT is set. Unset it, or use the default back end.")
    return NumbaBackend


@overload
def jit(function: Callable[..., Any], *, backend: str = ..., check: bool = ...) -> Compiled: ...
@overload
def jit(*, backend: str = ..., check: bool = ...) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(
    function: Callable[..., Any] | None = None, *, backend: str = "numpy", check: bool = False
) -> Any:
    """Compile `function`, such as a whole training step. It gives the eager answer or refuses.

    `backend` is "numpy" or "numba". With `check=True` every call is compared with an eager run.
    """
    if function is None:
        return functools.partial(jit, backend=backend, check=check)
    if not callable(function):
        raise TypeError(
            f"jit compiles a function, not {function!r}. Write tg.jit(step, backend=...)."
        )
    return Compiled(function, backend, check)
