"""All that the core borrows from `ops/`, which it may not import. The named files fill these in."""

from collections.abc import Callable
from typing import Any

# ops/dispatch.py: our version of a NumPy function, called with these arguments.
call: Callable[..., Any]
# ops/labels.py: the numbers in a table, or a refusal of units and masks.
numbers_of: Callable[[Any, str], Any]
# ops/rows.py: `x.sum(axes, keepdims=...)`, but quicker on short rows.
summed: Callable[..., Any]
# ops/memory.py: a copy of a large array that many Nodes may share, and the Node for a large result.
shared_copy: Callable[[Any], Any]
lean_node: Callable[[Any], Any]
# ops/copies.py: a Value whose backward pass raises, since its graph was left behind.
severed: Callable[[Any], Any]
