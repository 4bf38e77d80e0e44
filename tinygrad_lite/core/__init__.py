"""The engine. Read these three files in order, and you have read backpropagation:

primitive.py     an operation, and how applying it adds a Node to the graph
graph.py         the Node, the topological order and the backward pass
value.py         the user's handle on a Node

The rest can wait:

operand.py       Python's operators and NumPy's methods, each of which finds its primitive
dispatch.py      the table that they look in
hooks.py         the few other things that the core asks of `ops/`
convert.py       what callers may pass in
shares.py        undoing broadcasting, so that no rule has to
loans.py         how `.data` can be written to without changing an earlier graph
masks.py         the backward pass again, for when 0 × ∞ has made a NaN
interpreters.py  the stack through which `no_grad`, `jit` and other tools watch the engine

The names below are all that it takes to declare an operation or to read a graph.
"""

from tinygrad_lite.core.convert import Array, as_operand, private_copy
from tinygrad_lite.core.dispatch import implements
from tinygrad_lite.core.graph import Node
from tinygrad_lite.core.interpreters import current
from tinygrad_lite.core.operand import Axis, Operand
from tinygrad_lite.core.primitive import Primitive, Rule
from tinygrad_lite.core.value import Value, is_tracked, unwrapped

__all__ = [
    "Array", "Axis", "Node", "Operand", "Primitive", "Rule", "Value", "as_operand", "current",
    "implements", "is_tracked", "private_copy", "unwrapped",
]  # fmt: skip
