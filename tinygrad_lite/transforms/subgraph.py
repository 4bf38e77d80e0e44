"""The part of a graph that matters to some of its Nodes' gradients."""

from collections.abc import Iterable

from tinygrad_lite.core import Node
from tinygrad_lite.core.graph import topological_order


def nodes_between(sources: Iterable[Node], output: Node) -> list[Node]:
    """The Nodes on any path from one of `sources` to `output`, in topological order."""
    reached, between = set(sources), []
    oldest = min([source.serial for source in reached], default=output.serial)
    for node in topological_order(output, since=oldest):
        if node.inputs and node.op.severs and node.serial > oldest:
            node.op.rules[0]()  # it raises: one of the paths may have led through this Node
        if node in reached or not reached.isdisjoint(node.parents):
            reached.add(node)
            between.append(node)
    return between
