"""The interactive page. Every number is written here; its script only shows and hides them."""

import html
import json
from importlib import resources
from string import Template

from tinygrad_lite.render.figure import Figure
from tinygrad_lite.render.markup import GRADIENT, PATH_COLOURS, VALUE
from tinygrad_lite.render.words import LANGUAGES


def page(figure: Figure, svg: str, max_paths: int) -> str:
    data = {
        "nodes": figure.panels(max_paths),
        "steps": [step._asdict() for step in figure.steps()],
        "colours": PATH_COLOURS,
        "words": LANGUAGES[figure.write.language],
    }
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=html.escape(figure.write.say("The gradient of {}", figure.graph.output.symbol)),
        language=figure.write.language,
        svg=svg,
        data=json.dumps(data, ensure_ascii=False).replace(
            "<", "\\u003c"
        ),  # no name ends the script
        value_colour=VALUE,
        gradient_colour=GRADIENT,
    )
