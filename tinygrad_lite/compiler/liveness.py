"""Sharing memory between arrays that are never needed at the same time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from tinygrad_lite.compiler.program import Variable


def share_slots(
    steps: Sequence[tuple[Sequence[Variable], Sequence[Variable]]],
    kept: Iterable[Variable],
    kind: Callable[[Variable], Hashable],
) -> dict[Variable, Variable]:
    """For each node that a step writes, the first to have had its slot.

    A step is what it writes and what it reads. Once no step needs a node, its slot goes to the next
    of the same `kind`, unless it is `kept`.
    """
    last_use = {node: at for at, step in enumerate(steps) for nodes in step for node in nodes}
    last_use |= dict.fromkeys(kept, len(steps))
    slots: dict[Variable, Variable] = {}
    free: dict[Hashable, list[Variable]] = defaultdict(list)
    for at, (written, read) in enumerate(steps):
        for node in written:
            if node not in slots:
                slots[node] = spare.pop() if (spare := free[kind(node)]) else node
        for node in dict.fromkeys((*read, *written)):
            if last_use[node] == at and node in slots:
                free[kind(node)].append(slots[node])
    return slots
