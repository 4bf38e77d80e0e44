"""What each Node is called, and which layer of a model it belongs to.

A Node has a *name*, which is the user's own text, and a *symbol*, which formulas show. They
differ where a name is unwieldy (`0.weight` is W₁) or is used twice (h⁽¹⁾, h⁽²⁾).
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite import nn
from tinygrad_lite.chain.terms import SUBSCRIPT, SUPERSCRIPT
from tinygrad_lite.core import Array, Node, Operand, Value
from tinygrad_lite.nn.members import members
from tinygrad_lite.nn.module import Call, Module, calls_of
from tinygrad_lite.ops.patchwork import BYPASSED

LONGEST_SYMBOL = 60
PARAMETER_LETTERS = {"weight": "W", "bias": "b"}
# These layers are better known by their names than by their insides.
KNOWN_BY_NAME = nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm


@dataclass(eq=False)
class Layer:
    title: str
    kind: type[Module]
    parameters: dict[Node, str] = field(default_factory=dict)  # each with its attribute's name


class Names:
    """The names of the Nodes in `order`: their own, those in `given`, and generated ones."""

    def __init__(self, order: list[Node], given: Any) -> None:
        self.given = {node: node.name for node in order if node.name}
        self.others: dict[str, Node] = {}  # every name on offer, such as a tied weight's second
        self.settled: dict[Node, tuple[str, str]] = {}  # the name and symbol of each that is shown
        self.modules: dict[int, Layer] = {}  # by the Module's id
        self.layers: dict[Node, Layer] = {}  # of each parameter, and each result of a layer
        self.calls: dict[Node, Call] = {}  # that gave each such result
        self.letters: dict[Node, str] = {}  # for the Nodes that enter and leave a layer
        self.arrays: list[tuple[str, Any]] = []  # the constant arrays that have a symbol
        self._in_graph = set(order)
        if isinstance(given, Module):
            self._read_module(given, "")
        elif isinstance(given, Mapping):
            self._read_mapping(given)
        elif given is not None:
            raise TypeError(
                f"names= takes a dict such as locals(), or a Module, not {type(given).__name__}"
            )
        if self.modules:
            self._find_layer_ends(order)
        self._uses = Counter(self.given[node] for node in order if node in self.given)
        inputs = (x.name for node in order for x in node.inputs if x and x.name)  # constants too
        self.taken = {*self.given.values(), *inputs, *(symbol for symbol, _ in self.arrays)}
        self._counts: Counter[str] = Counter()
        self._layer_numbers: dict[Layer, int] = {}

    def _offer(self, value: Value, name: str) -> None:
        with suppress(ValueError):  # locals() may hold a view that a write has made unreadable
            self.given.setdefault(value.node, value.name or name)
            if value.node in self._in_graph:
                self.others[name] = value.node

    def _read_mapping(self, given: Mapping[Any, Any]) -> None:
        # A notebook's locals() also holds its history, as _, _3 and so on.
        items = [(str(key), item) for key, item in given.items() if not str(key).startswith("_")]
        for key, item in items:  # Modules first, since a loop variable may alias a parameter
            if isinstance(item, Module):
                self._read_module(item, f"{key}.")
        for key, item in items:
            if isinstance(item, Value):
                self._offer(item, key)
            elif type(item) is np.ndarray and item.dtype.kind in "fiub":
                self.arrays.append((printable(key), item))
        for key, item in items:
            for position, element in enumerate(item if type(item) in (list, tuple) else ()):
                if isinstance(element, Value):
                    self._offer(element, f"{key}[{position}]")
        for key, name in given.items():
            if isinstance(key, Value):
                raise TypeError(f"names= maps each name to its Value: write {{{name!r}: value}}")

    def _read_module(self, model: Module, prefix: str) -> None:
        layers, parameters = {}, {x.node for x in model.parameters()} & self._in_graph
        for name, item in members(model, every_name=True):
            if isinstance(item, Module) and (name or isinstance(item, KNOWN_BY_NAME)):
                title = printable(f"{prefix}{name}: {type(item).__name__}".lstrip(": "))
                layers[name] = self.modules.setdefault(id(item), Layer(title, type(item)))
            elif isinstance(item, Value) and item.node in parameters:
                self._offer(item, prefix + name)
                path = name.rpartition(".")[0]
                while path and path not in layers:  # one in a list belongs to the list's owner
                    path = path.rpartition(".")[0]
                if layer := layers.get(path):
                    self.layers.setdefault(item.node, layer)
                    layer.parameters.setdefault(item.node, name.removeprefix(f"{path}."))

    def _find_layer_ends(self, order: list[Node]) -> None:
        for call in (call for node in order for call in calls_of(node)):
            layer = self.modules.get(id(call.module))
            if layer and (layer.parameters or issubclass(layer.kind, KNOWN_BY_NAME)):
                for node in call.args:
                    if isinstance(node, Node) and node.inputs:
                        self.letters.setdefault(node, "H")
                self.letters[call.result] = "Z" if layer.parameters else "H"
                self.layers[call.result], self.calls[call.result] = layer, call

    def is_stacked(self, node: Node) -> bool:
        """Is it the result of a Linear layer, whose leading axes all count as rows?"""
        return node in self.calls and self.layers[node].kind is nn.Linear and node.out.ndim > 2

    def assign(self, node: Node, is_output: bool) -> tuple[str, str]:
        """The name and the symbol of a Node that is shown. They are numbered as they are asked."""
        if node not in self.settled:
            self.settled[node] = self._choose(node, is_output)
        return self.settled[node]

    def _choose(self, node: Node, is_output: bool) -> tuple[str, str]:
        name = self.given.get(node, node.name)
        if not name or node in BYPASSED:
            if is_output:
                symbol = self.fresh("L", bare=True)
            else:
                symbol = self.fresh(self.letters.get(node, "v" if node.inputs else "x"))
            return symbol, symbol
        if self._uses[name] > 1:
            self._counts[f"({name})"] += 1
            return name, printable(name) + f"({self._counts[f'({name})']})".translate(SUPERSCRIPT)
        layer = self.layers.get(node)
        if layer and not node.name and layer.parameters.get(node) in PARAMETER_LETTERS:
            number = self._layer_numbers.setdefault(layer, len(self._layer_numbers) + 1)
            symbol = PARAMETER_LETTERS[layer.parameters[node]] + str(number).translate(SUBSCRIPT)
            if symbol not in self.taken:
                self.taken.add(symbol)
                return name, symbol
        return name, printable(name)

    def constant(self, node: Node | None, numbers: Any, letter: str) -> str | None:
        """The symbol of a constant. A number with no name needs none, unless a page changes it."""
        name = self.given.get(node, node.name) if node else None
        if name:
            return printable(name) + ("′" if name in self._uses else "")  # x.detach() is not x
        if not (isinstance(numbers, Operand) or np.ndim(numbers)):
            return None
        for symbol, known in self.arrays:  # a graph holds copies, so identity would not do
            # As an index, [1, 0] is not [True, False].
            if (known.dtype == bool) == (numbers.dtype == bool) and same(known, numbers):
                return symbol + "′" * (symbol in self._uses)
        letter = letter or {"b": "M", "i": "i"}.get(numbers.dtype.kind, "C")  # a mask, an index
        symbol = self.fresh(letter.lower() if numbers.ndim < 2 else letter, bare=True)
        self.arrays.append((symbol, numbers))
        return symbol

    def fresh(self, letter: str, bare: bool = False) -> str:
        symbol = plain = letter
        while (symbol == letter and not bare) or symbol in self.taken or plain in self.taken:
            self._counts[letter] += 1
            plain = f"{letter}{self._counts[letter]}"  # x₁ beside the user's x1 would mislead
            symbol = letter + str(self._counts[letter]).translate(SUBSCRIPT)
        self.taken.add(symbol)
        return symbol


def same(a: Array, b: Array) -> bool:
    is_live = isinstance(a, Operand) or isinstance(b, Operand)
    return a is b or (not is_live and np.array_equal(a, b, equal_nan=True))


def indexed(name: str, flat: int, shape: tuple[int, ...]) -> str:
    """W[1,0]"""
    return f"{name}[{','.join(map(str, np.unravel_index(flat, shape)))}]" if shape else name


def printable(name: str) -> str:
    """One line of bounded length: a control character would break SVG, or steer a terminal."""
    if len(name) > LONGEST_SYMBOL:
        name = f"{name[: LONGEST_SYMBOL // 2]}…{name[-LONGEST_SYMBOL // 2 + 1 :]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
