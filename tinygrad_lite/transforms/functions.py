"""The function forms of the derivative.

Each takes arrays, or lists, tuples and dicts of them, and returns plain NumPy. If the result
depends on a tracked Value outside the call, it returns Values instead, so that calls nest.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, is_tracked
from tinygrad_lite.recording import Recording
from tinygrad_lite.transforms.call import Argnums, Call, hand_over
from tinygrad_lite.transforms.linear import (
    Pullback,
    float_dtype,
    jacobian_matrix,
    join,
    pushforward,
    spans,
)
from tinygrad_lite.trees import flatten_like, unflatten

Function = Callable[..., Any]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of `f`, which returns one number.

    The gradient is shaped and nested like the argument at `argnums`. A tuple of positions gives a
    tuple of gradients.
    """
    return _transform("grad", f, argnums, lambda call: _gradient(call)[0])


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but gives `(value, gradient)` from one call of `f`, as `jac=True` expects."""

    def finish(call: Call) -> tuple[Any, Any]:
        gradient, nested = _gradient(call)
        return hand_over(call.outputs[0], nested), gradient

    return _transform("value_and_grad", f, argnums, finish)


def jacobian(f: Function, argnums: Argnums = 0, *, stack: bool = False) -> Function:
    """The function that gives the Jacobian of `f`, of shape `out.shape + in.shape`.

    It costs one pass for each element of the output, or of the input if that has far fewer. With
    several outputs, the result is nested like them, and each entry like the argument.

    `stack=True` gives one matrix, with a row for each output element and a column for each input
    element: `curve_fit(model, x, y, jac=tg.jacobian(model, argnums=(1, 2), stack=True))`.
    """
    return _transform("jacobian", f, argnums, _matrix if stack else _blocks)


def hessian(f: Function, argnums: Argnums = 0, *, stack: bool = False) -> Function:
    """The function that gives the second derivatives of `f`, of shape `in.shape + in.shape`.

    It is the Jacobian of the gradient, and `stack=True` gives it as one square matrix.
    """
    finish = _matrix if stack else _blocks
    return _transform("hessian", f, argnums, lambda call: finish(_differentiated(call)))


def jvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """J·v: how `f(x, *args)` changes as `x` moves along `v`. It is shaped like the result."""
    call = Call("jvp", f, 0, (x, *args), {})
    direction = _direction(call, v)
    pullback = Pullback(call, join(call.outputs), call.inputs)
    flat = pushforward(call, pullback)(direction)
    pullback.report_nan(flat)
    nested = pullback.nested or is_tracked(direction)
    changes = [
        hand_over(_shaped(flat[span], out.shape, float_dtype(out)), nested)
        for out, span in zip(call.outputs, spans(call.outputs), strict=True)
    ]
    return unflatten(call.out_structure, changes)


def hvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """H·v: the Hessian of `f(x, *args)` times `v`, without forming it. It is shaped like `x`."""
    call = _transform("hvp", f, 0, _differentiated)(x, *args)
    direction = _direction(call, v)
    pullback = Pullback(call, join(call.outputs), call.inputs)
    products = pullback(direction.astype(pullback.output.dtype))  # H is symmetric: v·H = H·v
    pullback.report_nan(*products)
    return _like_argument(call, products, pullback.nested or is_tracked(direction))


def _transform(name: str, f: Function, argnums: Any, finish: Callable[[Call], Any]) -> Function:
    """A function that records a call of `f`, and returns what `finish` makes of it."""
    if not callable(f):
        raise TypeError(
            f"{name} takes a function, but got {type(f).__name__}. Write tg.{name}(f)(x), or "
            "tg.gradients(y, x) for a Value y that is already computed."
        )
    try:
        several = isinstance(argnums, (tuple, list, range))
        argnums = tuple(map(operator.index, argnums)) if several else operator.index(argnums)
    except TypeError:
        raise TypeError(
            f"{name}: argnums is a position or a tuple of positions, not {argnums!r}. To evaluate "
            f"at x, write tg.{name}(f)(x)."
        ) from None

    @functools.wraps(f, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        return finish(Call(name, f, argnums, args, kwargs))

    return derivative


def _gradient(call: Call) -> tuple[Any, bool]:
    """The gradient, and whether the call is nested."""
    gradients, nested = _gradients(call, recorded=False)
    return _like_argument(call, gradients, nested), nested


def _like_argument(call: Call, parts: list[Array], nested: bool) -> Any:
    """Rules pass one Value on to many Nodes, so `+` gives each part a Node of its own."""
    return unflatten(call.in_structure, [hand_over(+x if nested else x, nested) for x in parts])


def _differentiated(call: Call) -> Call:
    """The call as if its function had returned its own gradient."""
    with Recording(True):
        call.outputs, call.out_structure = _gradients(call, recorded=True)[0], call.in_structure
    return call


def _gradients(call: Call, recorded: bool) -> tuple[list[Array], bool]:
    if call.out_structure is not None or call.outputs[0].size != 1:
        structure = call.out_structure
        got = f"a {structure[0].__name__}" if structure else f"shape {call.outputs[0].shape}"
        raise ValueError(
            f"{call.caller}: the function must return a single number, but returned {got}. Reduce "
            "it with np.sum or np.mean, or use tg.jacobian for the derivative of each element."
        )
    (output,) = call.outputs
    pullback = Pullback(call, output, call.inputs)
    pullback.nested |= recorded
    seed = np.ones(output.shape, output.dtype) if output.shape else output.dtype.type(1)
    pullback.report_nan(*(gradients := pullback(seed)))
    return gradients, pullback.nested


def _matrix(call: Call) -> Any:
    matrix, nested = jacobian_matrix(call)
    dtype = np.result_type(*(x.dtype for x in call.inputs)) if call.inputs else matrix.dtype
    return hand_over(_shaped(matrix, matrix.shape, dtype), nested)


def _blocks(call: Call) -> Any:
    """The Jacobian cut into one block for each pair of an output and an input."""
    matrix, nested = jacobian_matrix(call)
    by_output = []
    for out, rows in zip(call.outputs, spans(call.outputs), strict=True):
        blocks = [
            hand_over(_shaped(matrix[rows, columns], out.shape + x.shape, x.dtype), nested)
            for x, columns in zip(call.inputs, spans(call.inputs), strict=True)
        ]
        by_output.append(unflatten(call.in_structure, blocks))
    return unflatten(call.out_structure, by_output)


def _shaped(part: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    part = part if part.shape == shape else part.reshape(shape)
    return part if part.dtype == dtype else part.astype(dtype)


def _direction(call: Call, v: Any) -> Array:
    """`v`, checked against the argument and joined into one vector."""
    where = f"{call.caller}: v"
    parts = [as_operand(part, where) for part in flatten_like(call.in_structure, v, where)]
    for part, x in zip(parts, call.inputs, strict=True):
        if part.shape != x.shape:
            raise ValueError(
                f"{where} must be shaped like x, but has shape {part.shape} where x has {x.shape}. "
                "Give one number for each element of x."
            )
    return join([call.from_outside(part) for part in parts])
