"""`np.einsum`, as diagonals, sums and matrix products of two operands at a time."""

import itertools
import math
import re
from collections import Counter
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.ops.products import matmul
from tinygrad_lite.ops.reductions import in_dtype
from tinygrad_lite.ops.shapes import reshaped, transposed

# Axes are labelled with numbers: a letter's code, or −1, −2, ... for those that `...` stands for.
Labels = list[int]
Term = tuple[Array, Labels]


@implements(np.einsum)
def _einsum(*operands: Any, optimize: Any = False) -> Any:
    terms, output = _parse(operands)
    terms = [_diagonals(*term) for term in terms]
    sizes: dict[int, int] = {}
    for array, labels in terms:
        for label, length in zip(labels, array.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = length
            elif length not in (1, sizes[label]):
                raise ValueError(
                    f"einsum: a subscript stands for both {sizes[label]} and {length} elements in "
                    f"shapes {[array.shape for array, _ in terms]}. Check the order of the axes."
                )
    terms = [_unstretched(*term, sizes) for term in terms]

    def needed_outside(*positions: int) -> set[int]:
        return set(output).union(*(terms[at][1] for at in range(len(terms)) if at not in positions))

    def result_size(pair: tuple[int, int]) -> int:
        kept = {*terms[pair[0]][1], *terms[pair[1]][1]} & needed_outside(*pair)
        return math.prod(sizes[label] for label in kept)

    terms = [_summed(*term, needed_outside(at)) for at, term in enumerate(terms)]
    while len(terms) > 1:
        first, second = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        needed = needed_outside(first, second)
        terms[first] = _contracted(terms[first], terms.pop(second), needed, sizes)
    array, labels = terms[0]
    return array if labels == output else array.transpose([labels.index(label) for label in output])


def _parse(operands: tuple[Any, ...]) -> tuple[list[Term], Labels]:
    """Each operand with its labels, and the labels of the output."""
    if isinstance(operands[0], str):
        sides = operands[0].replace(" ", "").split("->")
        texts = [*sides[0].split(","), *sides[1:]]
        if len(sides) > 2 or not all(re.fullmatch(r"[a-zA-Z]*(\.{3})?[a-zA-Z]*", t) for t in texts):
            raise ValueError(f"einsum: cannot read {operands[0]!r}; write it like 'ij,jk->ik'")
        lists = [[... if c == "." else ord(c) for c in t.replace("...", ".")] for t in texts]
        arrays, explicit = operands[1:], len(sides) == 2
    else:  # einsum(a, [0, 1], b, [1, 2], [0, 2])
        arrays, explicit = operands[:-1:2], len(operands) % 2 == 1
        lists = [*operands[1::2], *operands[-1:] * explicit]
    arrays = tuple(as_operand(array, "einsum") for array in arrays)
    dtype = np.result_type(*arrays)  # by themselves, two masks would not count, and bytes overflow
    pairs = zip([in_dtype(array, dtype) for array in arrays], lists, strict=False)
    terms = [(array, _spelled_out(given, array.ndim - len(given) + 1)) for array, given in pairs]

    uses = Counter(label for _, labels in terms for label in labels)
    output = sorted(label for label in uses if label < 0 or uses[label] == 1)
    broadcast = {label for label in output if label < 0}
    if explicit:
        output = _spelled_out(lists[-1], len(broadcast))
    if (
        len(lists) != len(arrays) + explicit
        or any(len(labels) != array.ndim for array, labels in terms)
        or len(set(output)) != len(output)
        or not broadcast <= set(output) <= set(uses)
    ):
        raise ValueError(
            f"einsum: the subscripts do not fit the shapes {[array.shape for array in arrays]}. "
            "Give one for each axis of each input, and use each at most once in the output."
        )
    return terms, output


def _spelled_out(given: list[Any], hidden: int) -> Labels:
    return [label for item in given for label in (range(-hidden, 0) if item is ... else [item])]


def _diagonals(array: Array, labels: Labels) -> Term:
    """A label that repeats within one operand picks its diagonal."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if array.shape[first] != array.shape[second]:
            raise ValueError(f"einsum: a subscript repeats on unequal axes of shape {array.shape}")
        array = np.diagonal(array, 0, first, second)
        labels = [*(old for at, old in enumerate(labels) if at not in (first, second)), label]
    return array, labels


def _unstretched(array: Array, labels: Labels, sizes: dict[int, int]) -> Term:
    """Drop the axes of length 1 that broadcast: the operand does not vary along them."""
    kept = [label for label, n in zip(labels, array.shape, strict=True) if n == sizes[label]]
    return reshaped(array, tuple(sizes[label] for label in kept)), kept


def _summed(array: Array, labels: Labels, needed: set[int]) -> Term:
    axes = tuple(at for at, label in enumerate(labels) if label not in needed)
    total = in_dtype(array.sum(axes), array.dtype) if axes else array
    return total, [label for label in labels if label in needed]


def _contracted(left: Term, right: Term, needed: set[int], sizes: dict[int, int]) -> Term:
    """Multiply two operands as stacks of matrices, summing over the labels no longer needed."""
    batch = [label for label in left[1] if label in right[1] and label in needed]
    inner = [label for label in left[1] if label in right[1] and label not in needed]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]

    def matrices(term: Term, down: Labels, across: Labels) -> Array:
        array = transposed(term[0], [term[1].index(label) for label in batch + down + across])
        lengths = [math.prod(sizes[label] for label in group) for group in (down, across)]
        return reshaped(array, (*array.shape[: len(batch)], *lengths))

    a, b = matrices(left, rows, inner), matrices(right, inner, columns)
    labels = batch + rows + columns
    return reshaped(matmul(a, b) if inner else a * b, tuple(map(sizes.__getitem__, labels))), labels
