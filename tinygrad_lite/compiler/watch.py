"""A profile hook that sees which functions run during a trace, and refuses what no guard covers."""

import contextlib
import io
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from tinygrad_lite.compiler.bytecode import is_seeding, reads_of
from tinygrad_lite.compiler.guards import Guards
from tinygrad_lite.compiler.outside import OURS, OUTPUT, origin, reads_outside, unrepeatable
from tinygrad_lite.compiler.program import JitError
from tinygrad_lite.compiler.standin import StandIn

UNWATCHED = {*OUTPUT, "_strptime", "numba"}  # the last two look outside only to set themselves up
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
        while origin(caller.f_globals.get("__name__")) == "standard" and caller.f_back:
            caller = caller.f_back
        is_users = origin(caller.f_globals.get("__name__")) == "user"
        if event == "c_call":
            name = arg.__name__
            if name in WRITES:
                self.quiet = frame, ("c_return", "c_exception")
            elif name == "urandom":
                if not is_seeding(caller):
                    self.refuse("a fresh random generator")
            elif reads_outside(arg, is_users):
                self.refuse(f"`{_called_by_user(frame) or name}`")
            elif name == "_getframe" and {"f_globals", "f_locals"} <= set(code.co_names):
                self.refuse(f"`{_called_by_user(frame)}`, which looks variables up by their names")
        elif event == "call":
            if code.co_qualname in ALARMS and any(
                type(x) is str and x in ("raise", "error") for x in frame.f_locals.values()
            ):
                self.refuse(f"`{code.co_qualname}`, which makes errors of warnings")
            if str(module).partition(".")[0] in UNWATCHED or isinstance(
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
            raise unrepeatable(what)


def _tests_a_type(frame: FrameType, code: CodeType) -> bool:
    return any(type(frame.f_locals.get(name)) is StandIn for name in reads_of(code).typed)


def _called_by_user(frame: FrameType) -> str | None:
    """The function of a library that led here, for the message."""
    called = None
    while origin(frame.f_globals.get("__name__")) != "user" and frame.f_back:
        called, frame = frame.f_code.co_qualname, frame.f_back
    return called
