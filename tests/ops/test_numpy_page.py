"""The list in docs/numpy.md comes from the registry: `python -m tests.ops.test_numpy_page`."""

import re
import textwrap
from pathlib import Path

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.core.operand import Operand
from tinygrad_lite.ops.unsupported import qualified_name

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end generated -->)", re.DOTALL)


def name_of(function):
    if isinstance(function, str):
        return function
    is_method = getattr(Operand, function.__name__, None) is function
    return function.__name__ if is_method else qualified_name(function)


def supported():
    names = set(map(name_of, IMPLEMENTATIONS))
    names.remove("np.copyto")  # registered only to explain its refusal

    def under(prefix):
        return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}

    top = {name for name in under("np.") if "." not in name}
    ufuncs = {name for name in top if isinstance(getattr(np, name), np.ufunc)}
    methods = {name for name, member in vars(Operand).items() if callable(member)}
    groups = {
        "NumPy's ufuncs": ufuncs,
        "Their methods, besides `outer`": {
            n for n in under("np.") if n.endswith(("reduce", "accumulate"))
        },
        "NumPy's other functions": top - ufuncs,
        "`np.linalg`": under("np.linalg."),
        "`scipy.special`": under("scipy.special."),
        "`tg`": names & set(tg.__all__),
        "Methods of a Value": {name for name in methods if not name.startswith("_")},
    }
    paragraphs = (
        textwrap.fill(f"**{title}:** " + ", ".join(f"`{name}`" for name in sorted(group)), 100)
        for title, group in groups.items()
    )
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def test_the_page_lists_what_is_registered():
    listed = GENERATED.search(PAGE.read_text("utf-8"))[0]
    assert listed == supported(), "regenerate it with: python -m tests.ops.test_numpy_page"


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(supported(), PAGE.read_text("utf-8")), "utf-8")
