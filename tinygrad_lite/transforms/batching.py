"""How to apply one operation to a whole batch. An operation that has no rule here is looped.

A rule takes `(batch, op, *args, **params)`, where at least one of `args` is batched, and returns
the results along a first axis. It may return None to have this call looped. The examples may be
arrays, stand-ins or Values, so a rule keeps to supported calls.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_lite.core import Array, Axis, Primitive
from tinygrad_lite.core.convert import PYTHON_NUMBERS
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import ARRAY, Template, patches_in
from tinygrad_lite.ops.masking import along_axis, by_matrix
from tinygrad_lite.ops.reductions import reduced_axes
from tinygrad_lite.ops.registry import PRIMITIVES
from tinygrad_lite.ops.shapes import broadcast_to, reshaped, transposed
from tinygrad_lite.ops.windows import fold, unfold
from tinygrad_lite.transforms.batched import Batched

BatchingRule = Callable[..., Any]
RULES: dict[Primitive, BatchingRule] = {}


@dataclass(slots=True)
class Batch:
    """What the rules of one `vmap` work with. `run(op, args, params)` computes an operation."""

    tracer: Any
    run: Callable[[Primitive, tuple[Array, ...], dict[str, Any]], Any]

    def __call__(self, op: Primitive, /, *args: Array, **params: Any) -> Any:
        out = self.run(op, args, params)
        return out[0] if type(out) is tuple and op.outputs == 1 else out  # without its residuals

    def __len__(self) -> int:
        return int(self.tracer.size)

    def holds(self, x: Array) -> bool:
        return type(x) is Batched and x.tracer is self.tracer

    def aligned(self, x: Array, ndim: int) -> Array:
        """`x` such that it broadcasts against examples of `ndim` axes."""
        if type(x) is not Batched or x.tracer is not self.tracer:
            return x
        missing = ndim - len(x.shape)
        return x.examples.reshape(len(self), *[1] * missing, *x.shape) if missing else x.examples

    def spread(self, x: Array) -> Array:
        """Every example's `x`, whether they differ or not."""
        return x.examples if self.holds(x) else broadcast_to(x, shape=(len(self), *np.shape(x)))


def _rule_for(op: Primitive) -> BatchingRule | None:
    if op in RULES:
        return RULES[op]
    if op.elementwise:
        return _elementwise
    if op.ufunc is np.matmul:
        return _matmul
    if op.masking is by_matrix:
        return _on_matrices
    return _along_axes if op.reduces or op.masking is along_axis else None


def batched(batch: Batch, op: Primitive, args: Any, params: dict[str, Any]) -> Any:
    """The results of `op` for all the examples."""
    rule = None if op.custom else _rule_for(op)
    out = rule(batch, op, *args, **params) if rule else None
    return _looped(batch, op, args, params) if out is None else out


def _looped(batch: Batch, op: Primitive, args: Any, params: dict[str, Any]) -> Any:
    columns = [list(x.examples) if batch.holds(x) else [x] * len(batch) for x in args]
    results = [batch(op, *example, **params) for example in zip(*columns, strict=True)]
    if op.outputs > 1:
        return tuple(map(np.stack, zip(*results, strict=True)))
    if any(map(batch.holds, results)) or len(set(map(np.shape, results))) > 1:
        raise batch.tracer.refusal(
            f"{op.name} must give one shape for all the examples, and take whatever differs "
            "between them as its inputs. Pad its result, or call it in a loop."
        )
    return np.stack(results)


def _rule(*names: str) -> Callable[[BatchingRule], BatchingRule]:
    def register(rule: BatchingRule) -> BatchingRule:
        RULES.update({PRIMITIVES[name]: rule for name in names})
        return rule

    return register


def _elementwise(batch: Batch, op: Primitive, *args: Array, **params: Any) -> Any:
    ndim = max([len(getattr(x, "shape", ())) for x in args])
    return batch(op, *[batch.aligned(x, ndim) for x in args], **params)


@_rule("zero_nan", "undefined_slope", "share_ties")
def _all_spread(batch: Batch, op: Primitive, *args: Array, **params: Any) -> Any:
    """These do not broadcast one input against another."""
    spread = [Batched(batch.tracer, batch.spread(x)) for x in args]
    return _elementwise(batch, op, *spread, **params)


@_rule("mean", "nanmax", "nanmin", "unit", "cumsum", "cumprod", "sort", "partition")
def _along_axes(batch: Batch, op: Primitive, x: Array, *others: Array, **params: Any) -> Any:
    if others or not x.shape:
        return batch(op, x.examples, **params | {"axis": ()}) if op.reduces else None
    if "axis" in params:  # else it is the last
        axes = tuple(axis + 1 for axis in reduced_axes(x, params["axis"]))
        params["axis"] = axes[0] if len(axes) == 1 else axes
    return batch(op, x.examples, **params)


@_rule("argmax", "argmin", "argsort", "argpartition")
def _positions(batch: Batch, op: Primitive, x: Array, axis: Axis, **params: Any) -> Any:
    if axis is not None:
        return _along_axes(batch, op, x, axis=axis, **params)
    rows = x.examples.reshape(len(batch), x.size)
    return None if params.get("keepdims") else batch(op, rows, axis=1, **params)


@_rule("searchsorted")
def _searchsorted(batch: Batch, op: Primitive, a: Array, v: Array, **params: Any) -> Any:
    return None if batch.holds(a) else batch(op, a, v.examples, **params)


@_rule("cross_entropy")
def _cross_entropy(batch: Batch, op: Primitive, *args: Array, axis: int, divisor: Any) -> Any:
    axis = normalize_axis_index(axis, args[0].ndim) + 1
    losses = _all_spread(batch, op, *args, axis=axis, divisor=None)
    return losses if divisor is None else losses.sum(tuple(range(1, losses.ndim))) / divisor


@_rule("require")
def _require(batch: Batch, op: Primitive, *args: Array, complaint: Callable[..., str]) -> Any:
    differs = list(map(batch.holds, args[1:]))

    def of_first_failure(holds: Array, *evidence: Array) -> str:
        at = holds.reshape(len(holds), -1).all(axis=1).argmin()
        return complaint(*[x[at] if own else x for x, own in zip(evidence, differs, strict=True)])

    holds = batch.spread(args[0])
    evidence = [x.examples if batch.holds(x) else x for x in args[1:]]
    batch(op, holds, holds, *evidence, complaint=of_first_failure)
    return np.ones(len(batch), bool)


@_rule("reshape")
def _reshape(batch: Batch, op: Primitive, x: Array, shape: tuple[int, ...]) -> Any:
    return batch(op, x.examples, shape=(len(batch), *shape))


@_rule("broadcast_to")
def _broadcast_to(batch: Batch, op: Primitive, x: Array, shape: tuple[int, ...]) -> Any:
    return batch(op, batch.aligned(x, len(shape)), shape=(len(batch), *shape))


@_rule("transpose")
def _transpose(batch: Batch, op: Primitive, x: Array, axes: tuple[int, ...]) -> Any:
    return batch(op, x.examples, axes=(0, *[axis + 1 for axis in axes]))


@_rule("stack", "concatenate")
def _join(batch: Batch, op: Primitive, *args: Array, axis: int) -> Any:
    # A Python number takes the dtype of the arrays beside it, until it is spread.
    kinds = [x.__class__() if x.__class__ in PYTHON_NUMBERS else x.dtype for x in args]
    dtype = np.result_type(*kinds)
    parts = [
        batch.spread(cast(x, dtype=dtype) if x.__class__ in PYTHON_NUMBERS else x) for x in args
    ]
    ndim = parts[0].ndim - (op is PRIMITIVES["concatenate"])
    return batch(op, *parts, axis=normalize_axis_index(axis, ndim) + 1)


def _matmul(batch: Batch, op: Primitive, a: Array, b: Array) -> Any:
    left, right = np.shape(a), np.shape(b)
    if not (left and right) or left[-1] != right[-min(len(right), 2)]:
        return None  # NumPy says what is wrong
    if len(left) == len(right) == 1 and a.dtype.kind == "f":  # each term keeps a mask of its own
        return (batch.aligned(a, 1) * batch.aligned(b, 1)).sum(axis=1)
    if not batch.holds(b) and len(right) <= 2:  # one large product is quicker than many
        rows = reshaped(a.examples, (len(batch) * math.prod(left[:-1]), left[-1]))
        return reshaped(batch(op, rows, b), (len(batch), *left[:-1], *right[1:]))
    if not batch.holds(a) and len(left) == 2 and len(right) == 1:
        return batch(op, b.examples, transposed(a, [1, 0]))
    row, column = left[-2:-1], right[1:][-1:]  # a vector has none
    a, b = (
        _as(batch, a, left if row else (1, *left)),
        _as(batch, b, right if column else (*right, 1)),
    )
    product = _elementwise(batch, op, a, b)
    return reshaped(product, (*product.shape[:-2], *row, *column))


def _as(batch: Batch, x: Array, shape: tuple[int, ...]) -> Array:
    if batch.holds(x):
        return Batched(batch.tracer, reshaped(x.examples, (len(batch), *shape)))
    return reshaped(x, shape)


@_rule("linear")
def _linear(batch: Batch, op: Primitive, h: Array, weight: Array, bias: Array) -> Any:
    if batch.holds(weight) or batch.holds(bias):
        return None
    rows = reshaped(h.examples, (len(batch) * len(h), h.shape[1]))
    return reshaped(batch(op, rows, weight, bias), (len(batch), len(h), len(weight)))


@_rule("zero_lines")
def _zero_lines(batch: Batch, op: Primitive, grad: Array, factor: Array, **params: Any) -> Any:
    factor = batch.aligned(factor, grad.ndim + (not params["keepdims"]))
    return batch(op, batch.spread(grad), factor, **params)


def _on_matrices(batch: Batch, op: Primitive, *args: Array, **params: Any) -> Any:
    return None if min(map(np.ndim, args)) < 2 else _elementwise(batch, op, *args, **params)


@_rule("solve")
def _solve(batch: Batch, op: Primitive, a: Array, b: Array, **params: Any) -> Any:
    if batch.holds(a) or not np.ndim(a) == np.ndim(b) == 2:
        return _on_matrices(batch, op, a, b, **params)
    rows, columns = b.shape  # side by side, the examples share one factorisation
    wide = reshaped(transposed(b.examples, [1, 0, 2]), (rows, len(batch) * columns))
    return transposed(
        reshaped(batch(op, a, wide, **params), (rows, len(batch), columns)), [1, 0, 2]
    )


@_rule("unfold", "fold", "window_max", "first_winners")
def _on_windows(batch: Batch, op: Primitive, x: Array, *others: Array, **params: Any) -> Any:
    """More examples are more channels. Those are axis 1 of images, and axis 0 of windows."""
    given, made = int(op is unfold), int(op is fold)

    def merged(x: Array) -> Array:
        shape = list(x.shape)
        shape[given] *= len(batch)
        return np.moveaxis(batch.spread(x), 0, given).reshape(shape)

    if others and batch.holds(others[-1]):  # which places are padding
        return None
    if op is fold:
        samples, channels, *image = params["shape"]
        params["shape"] = samples, len(batch) * channels, *image
    out = batch(op, *map(merged, [x, *others[:-1]]), *others[-1:], **params)
    split = out.reshape(*out.shape[:made], len(batch), x.shape[given], *out.shape[made + 1 :])
    return np.moveaxis(split, made, 0)


def _batched_index(
    batch: Batch, ndim: int, template: Template, arrays: Any
) -> tuple[Template, list[Array], list[int], list[int]]:
    """An index of one example as an index of all: its template, and its arrays.

    Then the axes where its arrays put their elements, and where those belong.
    """
    if not arrays and bool not in map(type, template):
        return (slice(None), *template), [], [], []
    is_mask = [x.__class__ is bool or x.dtype == bool for x in arrays]
    if any(mask and batch.holds(x) for mask, x in zip(is_mask, arrays, strict=True)):
        raise batch.tracer.refusal(
            "the length of x[mask] differs between examples. Keep the shape with "
            "np.where(mask, x, 0), and divide by mask.sum() for a mean."
        )
    # NumPy leaves the arrays' axes in place if they stand together, and else puts them first.
    picks = [at for at, part in enumerate(template) if part == ARRAY or isinstance(part, int)]
    together = picks[-1] - picks[0] < len(picks)
    if together and not any(map(batch.holds, arrays)):
        return (slice(None), *template), list(arrays), [], []
    ranks = [1 if mask else x.ndim for mask, x in zip(is_mask, arrays, strict=True)]
    rank = max([*ranks, int(bool in map(type, template))])
    before = template[: picks[0]] if together else ()
    skipped = len(before)
    if Ellipsis in before:
        covered = sum(x.ndim if mask else 1 for mask, x in zip(is_mask, arrays, strict=True))
        skipped += ndim - covered - sum(type(part) in (int, slice) for part in template) - 1
    rows = np.arange(len(batch)).reshape(-1, *[1] * rank)
    axes = list(range(1, rank + 1))
    arrays = [rows, *[batch.aligned(x, rank) for x in arrays]]
    return (ARRAY, *template), arrays, axes, [axis + skipped for axis in axes]


@_rule("getitem")
def _getitem(batch: Batch, op: Primitive, x: Array, *arrays: Array, template: Template) -> Any:
    if template == (ARRAY,) and arrays[0] is batch.tracer.index and not batch.holds(x):
        return x  # each example takes its own row
    template, index, found, wanted = _batched_index(batch, x.ndim, template, arrays)
    if not batch.holds(x):  # spread, it would get a whole gradient from each example
        x, index[0] = reshaped(x, (1, *x.shape)), np.zeros_like(index[0])
    parts = batch(op, x.examples if batch.holds(x) else x, *index, template=template)
    return parts if found == wanted else np.moveaxis(parts, found, wanted)


@_rule("scatter")
def _scatter(
    batch: Batch, op: Primitive, *args: Array, templates: Any, shape: Any, dtype: Any
) -> Any:
    operands, longer = [], []
    for patch, template, arrays in patches_in(args, templates):
        patch = batch.spread(patch)
        template, index, found, wanted = _batched_index(batch, len(shape), template, arrays)
        operands += [patch if found == wanted else np.moveaxis(patch, wanted, found), *index]
        longer.append(template)
    return batch(op, *operands, templates=tuple(longer), shape=(len(batch), *shape), dtype=dtype)
