"""The interactive page. Every number is written here; its script only shows and hides them."""

import html
import json
from collections import defaultdict
from importlib import resources
from string import Template
from typing import Any

from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.paths import Bundle, find_paths
from tinygrad_lite.render.dot import GRADIENT, PATH_COLOURS, VALUE, Diagram


def page(diagram: Diagram, svg: str, max_paths: int) -> str:
    graph = diagram.graph
    bundles = find_paths(graph, diagram.ids, max_paths)
    data = {
        "nodes": {diagram.ids[vertex]: _paths(diagram, vertex, b) for vertex, b in bundles.items()},
        "steps": _steps(diagram),
        "selected": diagram.ids.get(graph.wrt[0]) if graph.wrt else None,
        "colours": PATH_COLOURS,
    }
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=html.escape(f"The gradient of {graph.output.symbol}"),
        svg=svg,
        data=json.dumps(data, ensure_ascii=False).replace(
            "<", "\\u003c"
        ),  # no name ends the script
        value_colour=VALUE,
        gradient_colour=GRADIENT,
    )


def _paths(diagram: Diagram, vertex: Vertex, bundle: Bundle) -> dict[str, Any]:
    equations = diagram.equations
    paths = [
        {
            "route": equations.route(vertex, path),
            "sides": equations.product(vertex, path),
            "edges": [diagram.edge_ids[edge] for edge in path.edges if edge in diagram.edge_ids],
            "nodes": [diagram.ids[user] for user, _ in path.edges if user in diagram.ids],
        }
        for path in bundle.paths(diagram.graph, vertex)
    ]
    return {
        "heading": equations.heading(vertex, bundle),
        "paths": paths,
        "remainder": None if bundle.rest is None else equations.remainder(vertex, bundle),
        "total": equations.total(vertex, bundle),
    }


def _steps(diagram: Diagram) -> list[dict[str, Any]]:
    """The forward pass and then the backward pass, one node at a time."""
    equations = diagram.equations
    uses: dict[Vertex, list[Edge]] = defaultdict(list)
    inputs: dict[Vertex, list[Edge]] = defaultdict(list)
    for edge in diagram.edge_ids:
        uses[edge.source].append(edge)
        inputs[edge.target].append(edge)

    def step(phase: str, vertex: Vertex, edges: list[Edge], lines: list[str]) -> dict[str, Any]:
        ids = [diagram.edge_ids[edge] for edge in edges]
        return {"phase": phase, "node": diagram.ids[vertex], "edges": ids, "lines": lines}

    steps = [
        step("forward", vertex, inputs[vertex], [equations.forward(vertex)])
        for vertex in diagram.ids
        if vertex.sources
    ]
    for vertex in reversed(diagram.ids):
        sides = [*map(equations.local, uses[vertex]), equations.backward(vertex, uses[vertex])]
        steps.append(step("backward", vertex, uses[vertex], [" = ".join(each) for each in sides]))
    return steps
