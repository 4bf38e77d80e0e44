"""The engine. Read these three files in order, and you have read backpropagation:

primitive.py     an operation, and how applying it adds a Node to the graph
graph.py         the Node, the topological order and the backward pass
value.py         the user's handle on a Node

The rest can wait:

operand.py       Python's operators and NumPy's methods, each of which finds its primitive
dispatch.py      the table that they look in
convert.py       what callers may pass in
masks.py         the backward pass again, for when 0 × ∞ has made a NaN
interpreters.py  the stack through which `no_grad`, `jit` and other tools watch the engine
"""

from tinygrad_lite.core.convert import PYTHON_NUMBERS, Array, as_operand, private_copy
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS, Function, implements
from tinygrad_lite.core.graph import Node, Totals, backpropagate, next_serial, topological_order
from tinygrad_lite.core.interpreters import EAGER, Interpreter, Recording, current, no_grad
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.operand import Axis, Operand
from tinygrad_lite.core.primitive import Primitive, Rule
from tinygrad_lite.core.value import Value, is_tracked, seed_for, unwrapped, value_of

__all__ = [
    "EAGER", "IMPLEMENTATIONS", "PYTHON_NUMBERS", "Array", "Axis", "Function", "Interpreter",
    "MaskedPass", "Node", "Operand", "Primitive", "Recording", "Rule", "Totals", "Value",
    "as_operand", "backpropagate", "current", "implements", "is_tracked", "next_serial", "no_grad",
    "private_copy", "seed_for", "topological_order", "unwrapped", "value_of",
]  # fmt: skip
