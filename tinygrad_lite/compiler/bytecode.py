"""What a function's code can reach by name, read from its bytecode."""

import dis
import functools
import sys
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

# One step along a chain such as `config.layers[0]`: (".", "layers") or ("[]", 0).
# A chain inside `len(...)` ends with ("len", None).
Link = tuple[str, Any]


@dataclass
class Reach:
    # Each chain is a global or a closure variable, then the links that are written after it.
    chains: list[tuple[str, list[Link]]] = field(default_factory=list)
    # Named anywhere, on any object. One that is only called, as in `x.step()`, is "step()".
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


# With one of these, code can get at attributes that it never names.
_REFLECTION = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace"}
ANY_ATTRIBUTE = "*"
_FORMATTING = {"str", "repr", "format", "FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC"}

_ROOTS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_GLOBAL", "STORE_DEREF"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_FILLER = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL"}


@functools.lru_cache(maxsize=1024)
def reach_of(code: CodeType) -> Reach:
    """An instruction that is not understood ends its chain, which only widens what is guarded."""
    reach = Reach()
    pending = [code]
    for block in pending:  # lambdas, comprehensions and inner functions too
        pending += [constant for constant in block.co_consts if isinstance(constant, CodeType)]
        if _REFLECTION.intersection(block.co_names):
            reach.attributes.add(ANY_ATTRIBUTE)
        steps = [step for step in dis.get_instructions(block) if step.opname not in _FILLER]
        if _FORMATTING.intersection([*block.co_names, *(step.opname for step in steps)]):
            reach.attributes |= {"__str__", "__repr__"}
        for at, step in enumerate(steps):
            if step.opname in _ROOTS:
                reach.chains.append((step.argval, _links_after(steps, at)))
            elif step.opname == "IMPORT_NAME":
                reach.imports.add(step.argval)
            elif step.opcode in dis.hasname:
                reach.attributes.add(step.argval + "()" * _loads_method(step))
    return reach


def _loads_method(step: dis.Instruction) -> bool:
    """From Python 3.12 on, that is LOAD_ATTR with its lowest bit set."""
    if sys.version_info < (3, 12):
        return step.opname == "LOAD_METHOD"
    return step.opname == "LOAD_ATTR" and bool((step.arg or 0) & 1)


def _links_after(steps: list[dis.Instruction], root: int) -> list[Link]:
    links: list[Link] = []
    at = root + 1
    while at + 1 < len(steps):
        step, following = steps[at], steps[at + 1]
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            links.append((".", step.argval))
            at += 1
        elif step.opname in _CONSTANTS and (
            following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        ):
            links.append(("[]", step.argval))
            at += 2
        else:
            before = steps[root - 1]
            if (before.opname, before.argval, step.opname) == ("LOAD_GLOBAL", "len", "CALL"):
                links.append(("len", None))
            break
    return links
