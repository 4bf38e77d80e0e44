"""Generated Python, and the objects that its names stand for."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np


class Namespace:
    """Objects reach generated code by name, never as text, so users' text cannot become code."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {"np": np}
        self.names: dict[int, str] = {}
        self.counts: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def bind(self, item: Any, stem: str = "") -> str:
        """A name for `item`, such as `linear_2`. A `stem` must be the compiler's own text."""
        if item is None or type(item) is bool:
            return repr(item)
        if id(item) not in self.names:
            stem = stem or re.sub("[^a-z]", "", type(item).__name__.lower())
            self.names[id(item)] = name = self.fresh(f"{stem}_")
            self.objects[name] = item
        return self.names[id(item)]

    def literal(self, item: Any) -> str:
        """Like `bind`, but numbers and tuples of them are spelled out, for the reader."""
        if type(item) is int or (type(item) is float and math.isfinite(item)):
            return f"({item!r})" if math.copysign(1, item) < 0 else repr(item)
        if type(item) is tuple and all(type(part) is int for part in item):
            return repr(item)
        return self.bind(item)

    def number(self, number: Any) -> str:
        """A name that shows a NumPy scalar's or 0-d array's value, such as `f32_0p9`."""
        stem = f"{number.dtype.kind}{8 * number.dtype.itemsize}_{number[()]!s}"
        name = stem.translate(str.maketrans(".-", "pm", "+")) + "_" * (type(number) is np.ndarray)
        self.objects.setdefault(name, number)
        return name

    def provide(self, item: Any, name: str = "") -> str:
        """A function or type of ours or NumPy's, under its own name if no other has that."""
        name = name or item.__name__
        return name if self.objects.setdefault(name, item) is item else self.bind(item, name)


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def as_tuple(items: Iterable[str]) -> str:
    items = list(items)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
