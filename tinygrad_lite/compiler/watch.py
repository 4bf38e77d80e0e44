"""A profile hook that sees which functions run during a trace, and refuses what no guard covers."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from tinygrad_lite.compiler.bytecode import reads_of
from tinygrad_lite.compiler.guards import OURS, OUTPUT, Guards, origin
from tinygrad_lite.compiler.program import JitError
from tinygrad_lite.compiler.standin import StandIn

# Built-ins from these modules compute from their arguments alone, but for those named below.
PURE = {
    "builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "abc", "re",
    "sre", "struct", "bisect", "heapq", "json", "string", "statistics", "decimal", "datetime",
    "unicodedata", "weakref", "warnings", "thread", "sys", "numpy", "scipy", "pandas",
}  # fmt: skip
OUTSIDE = {"open", "fromfile", "urandom", "input", "now", "today", "utcnow", "start_new_thread"}
UNSEEN = {"eval", "exec", "globals", "_getframe"}  # which libraries use only on their own code
WRITES = {"print", "write", "flush", "put", "breakpoint"}  # allowed, though no replay repeats them
ALARMS = {"seterr", "errstate.__init__", "simplefilter", "filterwarnings"}


class Watch:
    """A first run is not `strict`: what it alone reads from outside, it has put in a cache."""

    def __init__(self, guards: Guards, strict: bool = False) -> None:
        self.guards, self.strict = guards, strict
        self.quiet: tuple[FrameType, tuple[str, ...]] | None = None  # until this frame's events
        self.ours: set[int] = set()  # code of this package that has run: most events are its
        self.refusal: JitError | None = None  # raising it here would switch the hook off

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        earlier: Any = sys.getprofile()
        sys.setprofile(self.hook)
        try:
            yield
        finally:
            earlier.enable() if hasattr(earlier, "enable") else sys.setprofile(earlier)  # cProfile
            if self.refusal:
                raise self.refusal

    def hook(self, frame: FrameType, event: str, arg: Any) -> None:
        if id(frame.f_code) in self.ours:
            return
        try:
            if not self.quiet:
                self.judge(frame, event, arg)
            elif frame is self.quiet[0] and event in self.quiet[1]:
                self.quiet = None
                if isinstance(arg, ModuleType):  # from importlib.import_module
                    self.guards.follow(arg, [], arg.__name__)
                    self.guards.catch_up()
        except JitError as refusal:
            self.refusal = self.refusal or refusal

    def judge(self, frame: FrameType, event: str, arg: Any) -> None:
        code, module, caller = frame.f_code, frame.f_globals.get("__name__"), frame
        called = None  # the function of the standard library that led here, for the message
        while origin(caller.f_globals.get("__name__")) == "standard" and caller.f_back:
            called, caller = caller.f_code.co_qualname, caller.f_back
        is_users = origin(caller.f_globals.get("__name__")) == "user"
        if event == "c_call":
            name = arg.__name__
            if name in WRITES:
                self.quiet = frame, ("c_return", "c_exception")
            elif name in OUTSIDE or (is_users and (name in UNSEEN or _module(arg) not in PURE)):
                is_seed = name == "urandom"
                self.refuse("a fresh random generator" if is_seed else f"`{called or name}`")
        elif event == "call":
            if code.co_qualname in ALARMS and any(
                type(x) is str and x in ("raise", "error") for x in frame.f_locals.values()
            ):
                self.refuse(f"`{code.co_qualname}`, which makes errors of warnings")
            if str(module).partition(".")[0] in OUTPUT or isinstance(
                code.co_name in WRITES and frame.f_locals.get("self"), io.IOBase
            ):
                self.quiet = frame, ("return",)
            elif (module == "os" and is_users) or module == "tinygrad_lite.ops.random":
                self.refuse("`os`, or the environment" if is_users else "`tg.seed`")
            else:
                self.guards.note_run(code, frame.f_globals, is_users)
                if str(module).startswith(OURS):
                    self.ours.add(id(code))
        if is_users and event != "c_call" and _tests_a_type(frame, code):
            raise JitError(
                "jit: type(x) of a traced number or array is not its own. Use isinstance."
            )

    def refuse(self, what: str) -> None:
        if self.strict:
            raise JitError(
                f"jit: the function uses {what}, and a replay would not do that again. Do it "
                "outside, and pass the result as an argument."
            )


def _tests_a_type(frame: FrameType, code: CodeType) -> bool:
    return any(type(frame.f_locals.get(name)) is StandIn for name in reads_of(code).typed)


def _module(builtin: Any) -> str:
    """Where a built-in function is from, or the class that defines a built-in method."""
    if builtin is os.fspath:  # which only makes text of a path
        return "builtins"
    owner = builtin.__self__
    classes = (*(owner.__mro__ if issubclass(type(owner), type) else ()), *type(owner).__mro__)
    homes = [kind.__module__ for kind in classes if builtin.__name__ in vars(kind)]
    return str(builtin.__module__ or next(iter(homes), "")).partition(".")[0].lstrip("_")
