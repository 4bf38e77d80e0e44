"""Other libraries' spellings, each with what to write here, and how to tell which a user typed."""

import dis
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)

KEYWORDS = {
    "dim": "axis=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=",
    "gradient": "grad=",
    "retain_graph": "nothing: leave it out, since a graph lives as long as its output does",
    "create_graph": "tg.gradients(y, [x, w]), whose results can be differentiated again",
    "inplace": "nothing: leave it out, and use the result",
    "padding_idx": "embedding(x) * (x != padding)[..., None]",
    "inputs": "tg.gradients(y, [x, w]), which returns the gradients of those alone",
}
FUNCTIONS = dict.fromkeys(["tensor", "Tensor", "from_numpy"], "tg.Value(data)")
FUNCTIONS |= {"manual_seed": "tg.seed(n)", "compile": "tg.jit", "autograd": "tg.gradients(y, x)"}
TENSOR_METHODS = {
    "dim": ".ndim",
    "numel": ".size",
    "view": ".reshape",
    "permute": ".transpose",
    "unsqueeze": "np.expand_dims(v, axis)",
    "expand": "np.broadcast_to(v, shape)",
    "chunk": "np.split(v, count, axis)",
    "split": "np.split(v, count, axis), which takes the number of parts and not their size",
    "clamp": ".clip",
    "clone": ".copy()",
    "contiguous": "nothing, since any layout can be reshaped",
    "masked_fill": "np.where(mask, fill, v)",
    "pow": "v ** p",
    "t": ".T",
    "to": ".astype(dtype)",
    "float": ".astype(np.float32)",
    "double": ".astype(np.float64)",
    "long": ".astype(int)",
    "requires_grad_": "v.requires_grad = True",
}

# Their functions may stand between the user's call and the operation that is refused.
LIBRARIES = ("numpy", "scipy", "pandas", "xarray", "statsmodels", "sklearn", "matplotlib", "torch")
_ODE = "Write the steps as a loop, as docs/numpy.md does with RK4."
_REAL = "Values are real, so carry the real and the imaginary part as two."
# What to write in place of a function, or of any function in a module. The longest match counts.
INSTEAD = {
    "ndarray.dot": "Write array @ v or np.dot(array, v).",
    "np.full": "Write v * np.ones(shape), or np.stack([v] * n).",
    **dict.fromkeys(["np.r_", "np.c_"], "Write np.hstack or np.column_stack."),
    **dict.fromkeys(["np.fft", "scipy.fft"], f"{_REAL} Multiply by matrices of cosines and sines."),
    **dict.fromkeys(["np.linalg.eig", "np.linalg.eigvals"], "If symmetric, use np.linalg.eigh."),
    "np.polyfit": "Write np.linalg.lstsq(np.vander(x, degree + 1), y)[0].",
    "scipy.integrate": "Write np.trapezoid, or a sum over fixed nodes and weights.",
    **dict.fromkeys(["scipy.integrate.odeint", "scipy.integrate.solve_ivp"], _ODE),
    "scipy.linalg": "Use np.linalg, which has solve, inv, cholesky, eigh, svd, qr and lstsq.",
    "scipy.linalg.block_diag": "Write np.block, with np.zeros off the diagonal.",
    "scipy.linalg.cho_factor": "Write L = np.linalg.cholesky(a), or just np.linalg.solve(a, b).",
    "scipy.linalg.cho_solve": (
        "Write np.linalg.solve(a, b), or with L = np.linalg.cholesky(a), "
        "np.linalg.solve(L.T, np.linalg.solve(L, b))."
    ),
    "scipy.sparse": "Use a dense matrix, from .toarray(), or slices such as x[1:] - x[:-1].",
    "scipy.special.log_softmax": "Write tg.log_softmax(x, axis).",
    "scipy.special.logsumexp": "Write tg.logsumexp(x, axis).",
    "scipy.special.softmax": "Write tg.softmax(x, axis).",
    "scipy.stats": "Write its formula with NumPy and scipy.special, as docs/numpy.md does.",
    "scipy.stats.norm.cdf": "Write scipy.special.ndtr((x - loc) / scale).",
    "scipy.stats.norm.logcdf": "Write scipy.special.log_ndtr((x - loc) / scale).",
    "scipy.stats.norm.logpdf": (
        "Write -0.5 * ((x - loc) / scale) ** 2 - np.log(scale) - 0.5 * np.log(2 * np.pi)."
    ),
    "pandas": "Compute on plain arrays, from .to_numpy(), as in table.to_numpy() @ v.",
    "matplotlib": "Plot v.detach().",
}
_COMPOSE = "Compose it from supported operations or declare it with tg.primitive."
_JOIN = "If the Values are in a list, join them with np.stack; else use supported operations."
_OPT_OUT = "If you need no gradient, use .detach(), .item() or .numpy()."


def refuse_keywords(function: str, keywords: Iterable[str]) -> None:
    """Raise for keywords that `function` does not take, with our spelling if they are PyTorch's."""
    for keyword in keywords:
        if keyword in KEYWORDS:
            complaint = f"{keyword}= is PyTorch's spelling; write {KEYWORDS[keyword]}"
            raise TypeError(f"{function}: {complaint}") from None
        raise TypeError(f"{function} has no {keyword}=")


def refusing(spellings: dict[str, str]) -> Callable[[Class], Class]:
    """Give a class attributes that only say what to write, and that no editor offers.

    They are properties, because a `__getattr__` would slow every other attribute down.
    """

    def refusal(theirs: str) -> property:
        def refuse(self: object) -> NoReturn:
            raise AttributeError(f".{theirs} is PyTorch's spelling; write {spellings[theirs]}")

        return property(refuse)

    def decorate(kind: Any) -> Any:
        for theirs in spellings:
            setattr(kind, theirs, refusal(theirs))
        kind.__dir__ = lambda self: set(object.__dir__(self)) - set(spellings)
        return kind

    return decorate


def refuse_tensor(caller: str, item: object) -> None:
    if type(item).__module__.partition(".")[0] == "torch":
        raise TypeError(
            f"{caller}: this is a PyTorch tensor, whose graph only PyTorch can read. Compute it "
            "here instead, from tg.Value(tensor.detach().numpy())."
        )


def refuse_unreal(where: str, data: object, dtype: Any) -> None:
    """Raise for the inputs that a cast to float would not mend."""
    if dtype.kind == "c":
        remedy = f"{_REAL} Split a constant z into z.real and z.imag."
        raise TypeError(f"{where} takes real numbers, but got {dtype}. {remedy}")
    if type(data).__module__.startswith("scipy.sparse"):
        raise TypeError(f"{where} does not take a sparse matrix. {INSTEAD['scipy.sparse']}")


def refuse_call(attribute: str, instead: str) -> None:
    """For a property that is a method in PyTorch. Raise if whoever reads it is about to call it.

    A callable subclass of int would do this too, but would widen the float32 in `x / x.size`.
    """
    reader = sys._getframe(2)
    code, at = reader.f_code.co_code, reader.f_lasti
    if sys.version_info >= (3, 12):
        is_called = dis.opname[code[at]] == "LOAD_ATTR" and code[at + 1] & 1
    else:
        is_called = dis.opname[code[at]] == "LOAD_METHOD"
    if is_called:
        raise TypeError(f".{attribute}() is PyTorch's spelling; write {instead}")


def refuse_conversion() -> None:
    """A tracked Value is being turned into plain numbers. Raise if a library's function asked."""
    if called := called_function():
        remedy = remedy_for(called, _JOIN if called.startswith("np.") else _COMPOSE)
        raise TypeError(
            f"{called} works on plain arrays, so it would cut a tracked Value from its graph. "
            f"{remedy}"
        ) from None


def remedy_for(function: str, otherwise: str = _COMPOSE) -> str:
    known = [INSTEAD[prefix] for prefix in _prefixes(function) if prefix in INSTEAD]
    return f"{known[-1] if known else otherwise} {_OPT_OUT}"


def _prefixes(dotted: str) -> Iterator[str]:
    return itertools.accumulate(dotted.split("."), "{}.{}".format)


def called_function() -> str | None:
    """The library function that the user's code is in the middle of calling, by its public name."""
    frame: Any = sys._getframe()
    while frame.f_back and _package(frame) in ("tinygrad_lite", "copy"):
        frame = frame.f_back
    inside = []
    while frame.f_back and _package(frame) in LIBRARIES:
        inside.append(frame)
        frame = frame.f_back
    if not inside:  # a function written in C has no frame, but the call spells its name
        method = f"ndarray.{_method_called(frame)}"
        return method if method in INSTEAD else None
    names = (name for frame in reversed(inside) for name in _public_names(frame))
    return next(names, _package(inside[-1])).replace("numpy", "np", 1)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _public_names(frame: FrameType) -> Iterator[str]:
    """The names under which users may know the function that runs in `frame`."""
    code, scope = frame.f_code, frame.f_locals
    name, kind = code.co_name, type(scope.get("self"))
    if "self" not in scope:
        # A decorator's frame stands for the function that it wraps.
        closure = map(scope.get, code.co_freevars)
        wrapped = [(f.__module__, f.__name__) for f in closure if isinstance(f, FunctionType)]
        for module, name in [(frame.f_globals["__name__"], code.co_name), *wrapped]:
            yield from (path for path, _ in _exports(module) if path.endswith(f".{name}"))
    elif name.endswith("__") or not name.startswith("_"):
        # A method is reached through its class, or through an instance such as `stats.norm`.
        # A frozen distribution holds a copy of that instance, which only its class gives away.
        exports = list(_exports(kind.__module__))
        twins = {id(member) for _, member in exports if type(member) is kind}
        known = {id(kind), id(scope["self"]), *(twins if len(twins) == 1 else ())}
        for path, member in exports:
            if id(member) in known:
                yield path if name.endswith("__") else f"{path}.{name}"


def _exports(module: str) -> Iterator[tuple[str, Any]]:
    """What is public in a module and in the packages above it, shortest path first."""
    for package in filter(sys.modules.get, _prefixes(module)):
        for key, member in list(vars(sys.modules[package]).items()):
            if "._" not in (path := f"{package}.{key}") and not isinstance(member, ModuleType):
                yield path, member


def _method_called(frame: FrameType) -> str | None:
    """`dot`, if the frame has stopped in `x.dot(v)`."""
    # In the source, a call starts where the expression for its method does.
    *before, call = (i for i in dis.get_instructions(frame.f_code) if i.offset <= frame.f_lasti)
    start = call.positions[::2] if call.positions and "CALL" in call.opname else None
    loads = [i for i in before if i.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    return next(
        (i.argval for i in reversed(loads) if i.positions and i.positions[::2] == start), None
    )
