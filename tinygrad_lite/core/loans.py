"""`.data` lends out a copy, so that a write to it changes a leaf but no earlier graph.

A Node's `loan` is the `out` that was copied, and the copy.
"""

import weakref
from typing import Any

from tinygrad_lite.core.convert import Array
from tinygrad_lite.core.graph import Node


def users_copy(array: Array, node: Node) -> Array:
    """A read-only flag on the original would not do: views and `np.add.at` ignore it."""
    array = array.copy()
    array.flags.writeable = not node.inputs
    return array


def is_on_loan(node: Node) -> bool:
    """False once `out` has been replaced, which leaves the copy with no effect."""
    return node.loan is not None and node.loan[0] is node.out


def settle(node: Node) -> None:
    """Bring a leaf's `out` up to date with whatever a user has written into its `.data`."""
    loan: Any = node.loan or (None, None)  # read once: another thread may be here too
    lent_from, copy = loan
    if lent_from is not node.out:
        node.loan = None
    elif not node.inputs:
        if copy.tobytes() != lent_from.tobytes():
            node.out = copy.copy()
        # Let go of the copy. If it survives, someone still holds it and may write again.
        survivor = weakref.ref(copy)
        node.loan = loan = copy = None
        if (copy := survivor()) is not None:
            node.loan = node.out, copy
