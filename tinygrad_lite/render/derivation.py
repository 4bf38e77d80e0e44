"""The lines of an explanation: both passes, the paths and the update."""

from collections.abc import Iterator

from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.render.equations import Equations, WorkedPath, abridged

MOST_ROWS = 60  # in each pass, and among the local derivatives
MOST_DERIVATIONS = 50  # further leaves get one line each

Line = tuple[int, str]  # its depth (0 for a heading) and its text


def derivation(equations: Equations, bundles: dict[Vertex, Bundle]) -> Iterator[Line]:
    graph, write, starts = equations.graph, equations.write, list(bundles)
    paths = {x: list(equations.paths(bundles[x])) for x in starts[:MOST_DERIVATIONS]}

    # Every edge that the gradient comes along, or in a large graph those of the listed paths.
    wanted = {edge for vertex in graph.after(paths) for edge in graph.users[vertex]}
    if len(wanted) > MOST_ROWS:
        wanted = {edge for listed in paths.values() for one in listed for edge in one.path.edges}
    between = {edge.target for edge in wanted}.union(paths)
    vertices = [vertex for vertex in graph.vertices if vertex in between]
    edges = [edge for vertex in reversed(vertices) for edge in vertex.edges if edge in wanted]

    yield from _forward_pass(equations, vertices, edges)
    if edges:
        yield 0, write.say("Local derivatives")
        for edge in (listed := abridged(edges, MOST_ROWS)):
            if edge is None:
                yield _left_out(equations, len(edges) - len(listed), "more edge")
                continue
            shapes = equations.shapes(edge)
            beside = write.wide_space + write.words(shapes) if shapes else ""
            yield 1, write.equated(equations.local(edge)) + beside
        yield 0, write.say("Backward pass")
        behind = [vertex for vertex in reversed(vertices) if vertex.uses]
        for vertex in (shown := abridged(behind, MOST_ROWS)):
            if vertex is None:
                yield _left_out(equations, len(behind) - len(shown), "more value")
            else:
                yield from _broken(equations, 1, equations.backward(vertex), vertex.uses > 2)

    for start, worked in paths.items():
        yield from _paths(equations, bundles[start], worked)
    if len(starts) > len(paths):
        yield 0, write.say("{}, in brief", write.count(len(starts) - len(paths), "more value"))
    for start in starts[len(paths) :]:
        gradient = write.equated(equations.gradient(start))
        yield 1, write.say("{}, by {}", gradient, write.count(bundles[start].count, "path"))
    if equations.lr and (leaves := [start for start in starts if start.is_leaf]):
        yield 0, write.say("Update, at the learning rate {}", write.given(equations.lr))
        yield from ((1, write.equated(equations.update(leaf))) for leaf in leaves)
    yield from ((0, write.say(note)) for note in graph.notes)


def _forward_pass(
    equations: Equations, vertices: list[Vertex], edges: list[Edge]
) -> Iterator[Line]:
    """All that leads to `vertices`, or if that is much just the numbers that their formulas use."""
    graph, write = equations.graph, equations.write
    behind = set(vertices)
    for vertex in reversed(graph.vertices):
        behind.update(vertex.sources if vertex in behind else ())
    if len(behind) <= MOST_ROWS:
        vertices = [vertex for vertex in graph.vertices if vertex in behind]
    shown = abridged(vertices, MOST_ROWS)
    defined = {vertex: None for vertex in shown if vertex and vertex.sources}
    symbols = equations.symbols_in(defined, filter(None, abridged(edges, MOST_ROWS)))

    yield 0, write.say("Forward pass")
    given = [
        equations.forward(vertex, defined=False)
        for vertex in graph.vertices
        if vertex not in defined
        and (vertex.symbol in symbols or (not vertex.sources and vertex in shown))
    ]
    given += equations.constants(symbols, abbreviated=False)
    longest = max(map(len, given), default=0)
    abreast = 4 if longest < 24 else 2 if longest < 60 else 1
    for first in range(0, len(given), abreast):
        yield 1, write.wide_space.join(given[first : first + abreast])
    for item in shown:
        if item is None:
            yield _left_out(equations, len(vertices) - len(shown), "more value")
        elif item.sources:
            yield 1, equations.forward(item)
    yield from ((1, line) for line in equations.constants(symbols, abbreviated=True))


def _paths(equations: Equations, bundle: Bundle, paths: list[WorkedPath]) -> Iterator[Line]:
    yield 0, equations.heading(bundle)
    total = equations.total(bundle)
    for path, route, sides in paths:
        yield 1, route
        if bundle.count == 1 and len(sides) == 3:  # the one product is the gradient itself
            sides, total = [total[0], *sides], []
        elif bundle.count == 1:
            continue
        yield from _broken(equations, 2, sides, len(path.edges) > 4)
    if bundle.rest is not None:
        yield 1, equations.write.equated(equations.remainder(bundle))
    if total:
        yield 1, equations.write.equated(total)


def _broken(equations: Equations, depth: int, sides: list[str], is_long: bool) -> Iterator[Line]:
    """A long equation has its numbers on a line of their own."""
    equated = equations.write.equated
    if is_long and len(sides) > 2:
        yield depth, equated(sides[:-2])
        yield depth + 1, "= " + equated(sides[-2:])
    else:
        yield depth, equated(sides)


def _left_out(equations: Equations, surplus: int, noun: str) -> Line:
    return 1, equations.write.words("… ") + equations.write.count(surplus + 1, noun)
