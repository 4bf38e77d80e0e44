"""Formulas as small trees, tidied just enough to read as a person would write them."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SUBSCRIPT = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPT = str.maketrans("0123456789()−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁻")
LARGEST = 80  # nodes in a tree. A longer formula helps nobody, and this bounds every recursion.


@dataclass(frozen=True, slots=True)
class Term:
    """What `label` holds depends on `kind`:

    number   the number            product  the coefficient; an "over" part divides
    name     the symbol            call     the function's name, and its options as text
    partial  the two symbols       compare  the sign
    index    the index as text     sum, power, matmul, transpose, over, list: nothing
    """

    kind: str
    label: Any = None
    parts: tuple[Term, ...] = ()
    tensor: bool = False
    size: int = 1
    shape: tuple[int, ...] = field(default=(), compare=False)  # of a name or a partial

    def walk(self) -> list[Term]:
        terms = [self]
        for term in terms:
            terms += term.parts
        return terms


UNKNOWN = Term("unknown", size=LARGEST)  # so large that whatever holds it is unknown too


def make(kind: str, *parts: Term, label: Any = None, tensor: bool | None = None) -> Term:
    size = 1 + sum(part.size for part in parts)
    if tensor is None:
        tensor = any(part.tensor for part in parts)
    return UNKNOWN if size > LARGEST else Term(kind, label, parts, tensor, size)


def number(value: Any) -> Term:
    if type(value) is np.float32 and float(f"{value:.5g}") == float(str(value)):
        value = str(value)  # the 0.1 that was typed, and not the float32 nearest to it
    return Term("number", float(value))


def name(symbol: str, shape: tuple[int, ...] = ()) -> Term:
    return Term("name", symbol, tensor=bool(shape), shape=shape)


def partial(of: str, by: str, shape: tuple[int, ...] = ()) -> Term:
    return Term("partial", (of, by), tensor=bool(shape), shape=shape)


ZERO, ONE = number(0), number(1)


def coefficient(term: Term) -> tuple[float, tuple[Term, ...]]:
    """Any term as a number times some factors."""
    if term.kind in ("number", "product"):
        return term.label, term.parts
    return 1.0, (term,)


def product(scale: float, *factors: Term) -> Term:
    if not factors:
        return number(scale)
    if scale == 1 and len(factors) == 1 and factors[0].kind != "over":
        return factors[0]
    return make("product", *factors, label=scale)


def multiply(a: Term, b: Term) -> Term:
    (scale_a, factors_a), (scale_b, factors_b) = coefficient(a), coefficient(b)
    return product(scale_a * scale_b, *factors_a, *factors_b)


def divide(a: Term, b: Term) -> Term:
    return a if b == ONE else multiply(a, make("over", b))


def negative(a: Term) -> Term:
    return multiply(number(-1), a)


def add(a: Term, b: Term) -> Term:
    if a.kind == b.kind == "number":
        return number(a.label + b.label)
    if ZERO in (a, b):
        return a if b == ZERO else b
    return make("sum", *(part for x in (a, b) for part in (x.parts if x.kind == "sum" else [x])))


def total(*parts: Term) -> Term:
    return functools.reduce(add, parts)


def subtract(a: Term, b: Term) -> Term:
    return add(a, negative(b))


def tidied(term: Term) -> Term:
    """A derivative as one would leave it. Definitions stay as the user wrote them."""
    if term.kind == "sum":
        return _factored(term)
    if term.kind != "product":
        return term
    scale, factors, counts = term.label, [], Counter(term.parts)
    for factor in term.parts:
        pair = Counter([factor, make("over", factor)])
        if not factor.tensor and pair <= counts:  # a tensor may be what gives the term its shape
            counts -= pair
    for factor, repeats in counts.items():
        if factor.kind != "over":
            factors.append(power(factor, number(repeats)))
            continue
        divisor = factor.parts[0].label if factor.parts[0].kind == "number" else 0
        if repeats == 1 and divisor and (scale / divisor).is_integer():
            scale /= divisor
        else:
            factors += [factor] * repeats
    return product(scale, *factors) if scale else ZERO


def _factored(whole: Term) -> Term:
    """Shares that are added often start alike: g·a − g·b is g(a − b), and x + x is 2x."""
    scales, factors = zip(*map(coefficient, whole.parts), strict=True)
    if len(set(factors)) == 1:
        return tidied(product(sum(scales), *factors[0]))
    common = 0
    while all(each[common:] and each[common] == factors[0][common] for each in factors):
        common += 1
    if not common:
        return whole
    rests = [product(scale, *each[common:]) for scale, each in zip(scales, factors, strict=True)]
    rests.sort(key=lambda rest: coefficient(rest)[0] < 0)  # a − b, not −b + a
    return product(1, *factors[0][:common], total(*rests))


def power(base: Term, exponent: Term) -> Term:
    return base if exponent == ONE else make("power", base, exponent)


def matmul(a: Term, b: Term, tensor: bool = True) -> Term:
    if a.kind == "product" and a.label < 0:
        return negative(matmul(negative(a), b, tensor))
    return make("matmul", a, b, tensor=tensor)


def row(vector: Term) -> Term:
    """A column on its side: (A·v)ᵀ is vᵀ·Aᵀ."""
    if vector.kind == "matmul":
        return matmul(row(vector.parts[1]), transpose(vector.parts[0]))
    return make("transpose", vector)


def transpose(a: Term) -> Term:
    if a.kind == "matmul" and a.parts[0].kind == "transpose":  # (Hᵀ·G)ᵀ is Gᵀ·H
        return matmul(transpose(a.parts[1]), a.parts[0].parts[0])
    return a.parts[0] if a.kind == "transpose" else make("transpose", a)
