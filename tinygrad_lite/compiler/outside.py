"""Whose code is whose, and which built-ins read from outside the program."""

import functools
import io
import os
import re
import sys
import types
from typing import Any

from tinygrad_lite.compiler.program import JitError

OURS = __name__.partition(".")[0]
LIBRARIES = {OURS, "numpy", "scipy", "pandas", "dateutil", "numba"}
OUTPUT = {"logging", "warnings", "importlib", "_frozen_importlib", "tqdm", "pdb", "traceback"}

# Built-ins from these modules compute from their arguments alone, but for those in OUTSIDE.
PURE = {
    "builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "abc", "re",
    "sre", "struct", "bisect", "heapq", "json", "string", "statistics", "decimal", "datetime",
    "unicodedata", "weakref", "warnings", "thread", "sys", "numpy", "scipy", "pandas",
}  # fmt: skip
CLOCK = {"now", "today", "utcnow"}
OUTSIDE = {"open", "read", "fromfile", "urandom", "input", "start_new_thread", *CLOCK}
UNSEEN = {"eval", "exec", "globals", "_getframe"}  # which libraries use on their own code
# The names of code that may turn a word in CLOCK into the time, in C, where no hook sees it.
DATES = re.compile(r"datetime64|<?M8|Timestamp$|Period$|pandas\..*(datetime|period)")
_IN_C = (types.MethodDescriptorType, types.ClassMethodDescriptorType, types.BuiltinFunctionType)


@functools.cache
def origin(module: Any) -> str:
    """A library's own globals are trusted. A user's module may be called `code` or `profile`."""
    package = str(module).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return "library" if package in LIBRARIES or package.startswith("_cython_") else "user"
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_standard = not file.endswith(".py") or file.startswith(os.path.dirname(os.__file__))
    return "standard" if is_standard else "user"


def reads_outside(builtin: Any, is_users: bool) -> bool:
    name = builtin.__name__
    if name in OUTSIDE:
        return is_users or type(builtin.__self__) is not io.StringIO  # a parser's own buffer
    return is_users and (name in UNSEEN or _module(builtin) not in PURE)


def _module(builtin: Any) -> str:
    """Where a built-in function is from, or the class that defines a built-in method."""
    if builtin is os.fspath or builtin.__name__ == "strptime":  # which only convert
        return "builtins"
    owner = builtin.__self__
    classes = (*(owner.__mro__ if issubclass(type(owner), type) else ()), *type(owner).__mro__)
    homes = [kind.__module__ for kind in classes if type(vars(kind).get(builtin.__name__)) in _IN_C]
    return str(builtin.__module__ or next(iter(homes), "")).partition(".")[0].lstrip("_")


def unrepeatable(what: str) -> JitError:
    remedy = "Do it outside, and pass the result as an argument."
    if "NpzFile" in what:
        remedy = "Read the arrays outside, with `arrays = dict(archive)`."
    return JitError(
        f"jit: the function uses {what}, and a replay would not do that again. {remedy}"
    )
