"""How much of a graph to draw, so that the picture is quick to lay out and possible to read."""

from collections import Counter

from tinygrad_lite.chain.graph import Edge, Vertex

WHOLE_GRAPH, EXCERPT = 150, 12  # nodes: up to the first all are drawn, and past it the second
EDGES_PER_NODE = 3
# Curving edges round the rows that they skip is what costs Graphviz time: a minute for 10,000.
MOST_SKIPS = 600


def select(
    vertices: list[Vertex], edges: list[Edge], wrt: list[Vertex], max_nodes: int | None
) -> tuple[list[Vertex], list[Edge]]:
    """What to draw: everything if it fits, else `wrt` and what is nearest the output."""
    if max_nodes is not None and (not isinstance(max_nodes, int) or max_nodes < 1):
        raise ValueError(f"max_nodes is a whole number, 1 or more, not {max_nodes!r}")
    room = max_nodes or WHOLE_GRAPH
    fits = len(vertices) <= room and len(edges) <= EDGES_PER_NODE * room
    if fits and (max_nodes or not is_tangled(edges)):
        return vertices, edges
    room, drawable = max_nodes or EXCERPT, set(vertices)
    nearest, reached = [vertices[-1]], {vertices[-1]}
    chosen = {vertices[-1], *wrt[: room // 2]}
    for vertex in nearest:
        for source in filter(drawable.__contains__, vertex.sources):
            if source not in reached and (len(chosen) < room or source in chosen):
                nearest.append(source)
                reached.add(source)
                chosen.add(source)
    vertices = [vertex for vertex in vertices if vertex in chosen]
    edges = [edge for edge in edges if edge.target in chosen and edge.source in chosen]
    return vertices, edges[-EDGES_PER_NODE * room :]


def row_numbers(edges: list[Edge]) -> Counter[Vertex]:
    """How many rows from the output each node stands, given edges in the graph's order."""
    row: Counter[Vertex] = Counter()
    for edge in reversed(edges):
        row[edge.source] = max(row[edge.source], row[edge.target] + 1)
    return row


def is_tangled(edges: list[Edge]) -> bool:
    row = row_numbers(edges)
    return sum(row[edge.source] - row[edge.target] - 1 for edge in edges) > MOST_SKIPS
