"""The interactive page. Every equation is written here, and the scripts in web/ show them."""

import copy
import html
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import resources
from string import Template
from typing import Any

from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.naming import indexed, printable
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.compiler.program import Program
from tinygrad_lite.compiler.tracer import Tracer
from tinygrad_lite.core import Array, Operand
from tinygrad_lite.render.derivation import derivation
from tinygrad_lite.render.equations import MOST_FACTORS, Equations
from tinygrad_lite.render.figure import Figure
from tinygrad_lite.render.javascript import Script
from tinygrad_lite.render.layout import inline_svg
from tinygrad_lite.render.markup import GRADIENT, PATH_COLOURS, VALUE
from tinygrad_lite.render.notation import ROUGHLY, Notation
from tinygrad_lite.render.words import LANGUAGES

STAGE = (860, 520)  # pixels that the picture has in a window of 1280×720
CROWD = 40  # nodes, with which only the least detail is worth a try
SLOT = "\u2060"  # starts the place of a live number. No name can hold it.


@dataclass(frozen=True)
class LiveNotation(Notation):
    """For a stand-in it writes a slot, as wide as a number, which the page's script fills."""

    slots: dict[tuple[Any, bool], int] = field(default_factory=dict)

    def _slot(self, value: Any, is_given: bool) -> str:
        number = self.slots.setdefault((value.node, is_given), len(self.slots))
        return f"{SLOT}{number:0{max(5, (self.decimals or self.digits) + 4)}}"

    def number(self, value: Array) -> str:
        return self._slot(value, False) if isinstance(value, Operand) else super().number(value)

    def given(self, value: Array) -> str:
        return self._slot(value, True) if isinstance(value, Operand) else super().given(value)

    def worked(self, products: list[list[Any]], result: float, givens: int = 0) -> list[str]:
        """No one can tell in advance whether the rounded numbers will add up, so they get ≈."""
        texts = [[self.dots if x is None else self.number(x) for x in each] for each in products]
        return [" + ".join(map(self.times.join, texts)), ROUGHLY + self.number(result)]


def fixed_page(figure: Figure, max_paths: int, reason: str) -> str:
    svg, data = _contents(copy.copy(figure), max_paths)
    return _filled(figure, svg, data | {"reason": reason}, "")


def live_page(figure: Figure, max_paths: int, tracer: Tracer) -> str:
    """`figure` is in LiveNotation, and of a graph that `tracer` is still tracing."""
    write = figure.write
    assert isinstance(write, LiveNotation)
    svg, data = _contents(figure, max_paths)
    formulas, variable = figure.equations.formulas, tracer.node_for
    graph = (formulas.tensors or formulas).graph
    loss = variable(figure.graph.output.data)
    widths = {id: variable(width) for id, width in figure.widths.items()}
    gradients = {node: variable(x) for node, x in graph.gradients.items() if not node.inputs}
    shown = (node for node, _ in write.slots)
    script = Script(tracer.program, [loss, *widths.values(), *gradients.values(), *shown])
    data["live"] = {
        "leaves": list(_leaves(tracer.program, script, graph, gradients)),
        "slots": [[int(script.places(node)), is_given] for node, is_given in write.slots],
        "widths": {id: int(script.places(width)) for id, width in widths.items()},
        "loss": int(script.places(loss)),
        "lossName": figure.graph.output.symbol,
        "start": [repr(x).replace("inf", "Infinity") for x in script.start],
        "rate": figure.equations.lr or 0.1,
        "digits": write.digits,
        "decimals": write.decimals,
    }
    return _filled(figure, svg, data, "\n".join(script.lines))


def _leaves(program: Program, script: Script, graph: Graph, gradients: Any) -> Iterator[Any]:
    """Each number that can be edited: those of the tracked leaves, and of the named constants."""
    symbols = {node: printable(name) for node, name in graph.names.given.items()}
    symbols |= {vertex.node: vertex.symbol for vertex in graph.vertices}
    leaves = {
        cell.owner: cell.node for cell in program.reads if cell.node and cell.attribute == "out"
    }
    for node, variable in leaves.items():
        symbol = symbols.get(node) or printable(node.name or "")
        places = script.places(variable).flat if symbol and node.out.dtype.kind == "f" else ()
        for flat, place in enumerate(places):
            gradient = int(script.places(gradients[node]).flat[flat]) if node in gradients else None
            name = indexed(symbol, flat, node.out.shape)
            yield {"name": name, "place": int(place), "gradient": gradient}


def _contents(figure: Figure, max_paths: int) -> tuple[str, dict[str, Any]]:
    if figure.bundles or not figure.equations.blank:  # or no other place has the formulas to print
        figure.slide = True
        figure.fit(figure.bare, STAGE, (figure.levels - 1) * (len(figure.ids) > CROWD))
    svg = inline_svg(figure.source(*figure.bare()))

    figure.equations = replace(figure.equations, room=math.inf)  # the panel has it for any formula
    figure.layers = replace(figure.layers, room=math.inf)
    subjects, asked = figure.subjects(), figure.bundles
    bundles: dict[Vertex, Bundle] = {}
    for equations in (figure.layers, figure.equations):
        scalars = [x for own, x in subjects.values() if own is equations and not x.data.shape]
        bundles |= equations.bundles(scalars, max_paths) | asked
    return svg, {
        "nodes": {id: _panel(figure, *x, bundles) for id, x in subjects.items()},
        "steps": [step._asdict() for step in figure.steps()],
        "sheet": list(derivation(figure.equations, asked)) if asked else [],
        "colours": {"paths": PATH_COLOURS, "value": VALUE, "gradient": GRADIENT},
        "words": LANGUAGES[figure.write.language],
    }


def _panel(
    figure: Figure, equations: Equations, vertex: Vertex, bundles: dict[Vertex, Bundle]
) -> dict[str, Any]:
    """`key` is the equation in large print. A tensor has its rules in place of paths."""
    write, equated, uses = equations.write, equations.write.equated, equations.graph.users[vertex]
    panel: dict[str, Any] = {
        "name": vertex.symbol,
        "heading": f"{vertex.symbol}, {equations.shape(vertex.data)}",
        "key": equated(equations.gradient(vertex)),
        "paths": [],
        "lines": [equations.forward(vertex)],
        "selected": vertex in list(figure.bundles)[:1],
    }
    panel["lines"] += [equated(equations.local(edge)) for edge in uses[:MOST_FACTORS]]
    if vertex.data.shape:
        panel["lines"].append(write.say("The shares of a tensor add up, but their norms do not."))
        return panel
    bundle = bundles[vertex]
    panel["heading"] = equations.heading(bundle)
    panel["key"] = equated(equations.total(bundle))
    for path, route, sides in equations.paths(bundle):
        edges = [figure.edge_ids[edge] for edge in path.edges if edge in figure.edge_ids]
        nodes = [figure.ids[user] for user, _ in path.edges if user in figure.ids]
        product = [sides[0], "= " + equated(sides[1:])] if sides[2:] else [equated(sides)]
        panel["paths"].append({"route": route, "product": product, "edges": edges, "nodes": nodes})
    if bundle.rest is not None:
        panel["lines"].insert(0, equated(equations.remainder(bundle)))
    return panel


def _filled(figure: Figure, svg: str, data: dict[str, Any], program: str) -> str:
    def file(name: str) -> str:
        return resources.files(__package__).joinpath("web", name).read_text(encoding="utf-8")

    scripts = ["text.js", "view.js", "explore.js", *(["live.js"] if "live" in data else [])]
    return Template(file("page.html")).substitute(
        title=html.escape(figure.write.say("The gradient of {}", figure.graph.output.symbol)),
        language=figure.write.language,
        style=file("page.css"),
        svg=svg,
        data=json.dumps(data, ensure_ascii=False).replace("<", "\\u003c"),  # no name ends it
        program=program,
        script="\n".join(map(file, scripts)),
    )


@dataclass(repr=False)
class Page:
    """The page, for a notebook to show in a frame of its own."""

    source: str
    height: int

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height:d}px; border: 1px solid #d5dae1"
        source = html.escape(self.source)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'

    def __repr__(self) -> str:
        return "<the interactive page, which a trusted notebook shows>"
