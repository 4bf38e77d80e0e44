"""A traced program as JavaScript, with a statement for each number.

Only forward functions are spelled here. Derivatives were traced from the engine's own rules.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.chain.live import Fixed
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import scatter
from tinygrad_lite.ops.products import zero_lines
from tinygrad_lite.ops.reductions import mean_op

MOST_STATEMENTS = 100_000

# Keys are NumPy's ufuncs. Truth values are stored as 1 and 0.
SPELLINGS: dict[Any, str] = {
    np.add: "{0}+{1}", np.subtract: "{0}-{1}", np.multiply: "{0}*{1}", np.divide: "{0}/{1}",
    np.negative: "-{0}", np.positive: "{0}", np.square: "{0}*{0}", np.reciprocal: "1/{0}",
    np.power: "{0}==1?1:Math.pow({0},{1})", np.exp2: "Math.pow(2,{0})", np.fmod: "{0}%{1}",
    np.absolute: "Math.abs({0})", np.hypot: "Math.hypot({0},{1})",
    np.maximum: "Math.max({0},{1})", np.minimum: "Math.min({0},{1})",
    np.arctan2: "Math.atan2({0},{1})", np.heaviside: "{0}==0?{1}:(Math.sign({0})+1)/2",
    np.logaddexp: "Math.max({0},{1})+Math.log1p({0}=={1}?1:Math.exp(-Math.abs({0}-{1})))",
    np.less: "{0}<{1}", np.less_equal: "{0}<={1}", np.greater: "{0}>{1}",
    np.greater_equal: "{0}>={1}", np.equal: "{0}=={1}", np.not_equal: "{0}!={1}",
    np.bitwise_and: "{0}&{1}", np.bitwise_or: "{0}|{1}", np.logical_not: "{0}==0",
    np.logical_and: "{0}!=0&&{1}!=0", np.logical_or: "{0}!=0||{1}!=0",
    np.isnan: "{0}!={0}", np.isfinite: "isFinite({0})", np.isinf: "Math.abs({0})==Infinity",
}  # fmt: skip
for _ufunc in (
    *(np.exp, np.expm1, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt),
    *(np.sign, np.floor, np.ceil, np.trunc, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh),
    *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh),
):
    SPELLINGS[_ufunc] = f"Math.{_ufunc.__name__.replace('arc', 'a')}({{0}})"


class Script:
    """The `lines` that compute `outputs`. All numbers live in one array, `v`, set to `start`."""

    def __init__(self, program: Program, outputs: Iterable[Variable]) -> None:
        self.start: list[float] = []
        self.lines: list[str] = []
        self._constants: dict[str, int] = {}
        self._places = {
            x.node: self._new(getattr(x.owner, x.attribute)) for x in program.reads if x.node
        }
        needed = set(outputs)
        for node in reversed(program.instructions):
            needed.update(node.args if node in needed else ())
        for node in filter(needed.__contains__, program.instructions):
            self._places[node] = np.reshape(self._compute(node), node.shape).astype(int)

    def places(self, node: Variable) -> Array:
        """Where in `v` each of its elements is."""
        if node not in self._places:
            numbers = np.asarray(node.constant).ravel().tolist()
            self._places[node] = np.reshape(list(map(self._constant, numbers)), node.shape)
        return self._places[node]

    def _new(self, numbers: Array) -> Array:
        first = len(self.start)
        self.start += np.ravel(numbers).astype(float).tolist()
        if len(self.start) > MOST_STATEMENTS:
            raise Fixed(f"it takes more than {MOST_STATEMENTS:,} operations.")
        return np.arange(first, len(self.start)).reshape(np.shape(numbers))

    def _constant(self, number: float) -> int:
        if (key := repr(float(number))) not in self._constants:
            self._constants[key] = int(self._new(number))
        return self._constants[key]

    def _emit(self, spelling: str, *args: int) -> int:
        if spelling == "{0}":
            return args[0]
        place = int(self._new(0))
        self.lines.append(f"v[{place}]={spelling.format(*(f'v[{arg}]' for arg in args))};")
        return place

    def _joined(self, ufunc: Any, terms: Iterable[int], node: Variable) -> int:
        total, *others = list(terms) or [self._constant(ufunc.identity)]
        for term in others:
            total = self._emit(_spelling(ufunc, node), total, term)
        return total

    def _compute(self, node: Variable) -> Any:
        op, args, size = node.op, list(map(self.places, node.args)), int(np.prod(node.shape))
        # An index says where numbers go, so it has to be known now.
        given = [self.places(x) if x.constant is None else x.constant for x in node.args]
        has_live_index = any(x.constant is None and x.dtype.kind in "iu" for x in node.args)
        wiring = Wiring(op, given, node.params, node.shape)
        if op is zero_lines:
            return args[0]  # so an infinite gradient may give NaN, where Python has 0
        if wiring.kind == "map" and (spelling := _elementwise(node)):
            stretched = (np.broadcast_to(arg, node.shape).flat for arg in args)
            return [self._emit(spelling, *places) for places in zip(*stretched, strict=True)]
        if wiring.kind == "copy" and not has_live_index and all(map(wiring.operands, range(size))):
            return [args[at].flat[i] for flat in range(size) for at, i in wiring.operands(flat)]
        if op is scatter and not has_live_index:
            return self._scattered(node, args, given)
        if wiring.kind == "sum" or op.reduces in SPELLINGS:
            return [self._reduced(node, args, wiring.summands(flat)) for flat in range(size)]
        raise Fixed(f"a browser cannot compute {op.name}.")

    def _reduced(self, node: Variable, args: list[Array], factors: list[Any]) -> int:
        lines = zip(*(args[at].flat[line] for at, line in factors), strict=True)
        terms = [self._joined(np.multiply, line, node) for line in lines]
        total = self._joined(node.op.reduces or np.add, terms, node)
        if node.dtype == bool:  # `any` of one number has joined nothing
            return self._emit("{0}!=0", total)
        return self._emit(f"{{0}}/{len(terms)}", total) if node.op is mean_op else total

    def _scattered(self, node: Variable, args: list[Array], given: list[Array]) -> list[int]:
        """Its rule picks out of a gradient the places that the patches went to."""
        ids = np.arange(np.prod(node.shape, dtype=int)).reshape(node.shape)
        terms: list[list[int]] = [[] for _ in range(ids.size)]
        landings = node.op.rules[0](ids, ids, *given, **node.params)
        for patch, landed in zip(args, landings, strict=True):
            for place, flat in np.broadcast(patch, landed) if landed is not None else ():
                terms[flat].append(place)
        return [self._joined(np.add, each, node) for each in terms]


def _spelling(ufunc: Any, node: Variable) -> str:
    return "{0}|{1}" if ufunc is np.add and node.dtype == bool else SPELLINGS.get(ufunc, "")


def _elementwise(node: Variable) -> str:
    if node.op.chooses and node.op.ufunc not in SPELLINGS:
        when, then, otherwise = node.op.chooses
        tests = "||".join(f"({test})!=0" for test in when)
        return f"{tests}?{{{then}}}:" + ("0" if otherwise is None else f"{{{otherwise}}}")
    if node.op is cast:
        return {"b": "{0}!=0", "f": "{0}"}.get(node.dtype.kind, "Math.trunc({0})")
    return _spelling(np.logical_not if node.op.ufunc is np.invert else node.op.ufunc, node)
