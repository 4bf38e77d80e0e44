"""What a function's code reads by name."""

import dis
import functools
import sys
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

# A name and the links written after it, as in `config.layers[0]`: (".", "layers"), ("[]", 0).
# A chain inside `len(...)` ends with ("len", None).
Chain = tuple[str, list[tuple[str, Any]]]

ANY_ATTRIBUTE = "*"  # for code that can get at attributes without naming them
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "format", "__reduce_ex__"}
_ROOTS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_GLOBAL", "STORE_DEREF"}
_FILLER = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL"}


@dataclass
class Reads:
    chains: list[Chain] = field(default_factory=list)  # from globals and closure variables
    imports: list[Chain] = field(default_factory=list)  # from modules, with their leading dots
    attributes: set[str] = field(default_factory=set)  # one that is only called is "step()"
    typed: set[str] = field(default_factory=set)  # the variables in a test of `type(x)`


@functools.lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """An instruction that is not understood ends its chain, which only widens what is guarded."""
    reads, blocks = Reads(), [code]
    for block in blocks:  # inner functions too, which share its closure
        blocks += [constant for constant in block.co_consts if isinstance(constant, CodeType)]
        reads.attributes |= {ANY_ATTRIBUTE} if _REFLECTION.intersection(block.co_names) else set()
        steps = [step for step in dis.get_instructions(block) if step.opname not in _FILLER]
        for at, step in enumerate(steps):
            if step.opname in _ROOTS:
                reads.chains.append((step.argval, _links_after(steps, at)))
                if step.argval == "type" and steps[at + 3 :] and "ATTR" not in steps[at + 3].opname:
                    reads.typed.add(str(steps[at + 1].argval))
            elif step.opname == "IMPORT_NAME":
                module, names = "." * steps[at - 2].argval + step.argval, steps[at - 1].argval
                reads.imports += [(module, [(".", name)]) for name in names or ()]
                reads.imports += [] if names else [(module, []), (module.partition(".")[0], [])]
            elif step.opcode in dis.hasname:
                # From Python 3.12 on, a method is loaded by LOAD_ATTR with its lowest bit set.
                has_bit = sys.version_info >= (3, 12) and (step.arg or 0) & 1
                is_call = step.opname == ("LOAD_ATTR" if has_bit else "LOAD_METHOD")
                reads.attributes.add(step.argval + "()" * is_call)
    return reads


def _links_after(steps: list[dis.Instruction], root: int) -> list[tuple[str, Any]]:
    links, at = [], root + 1
    while at + 1 < len(steps):
        step, following = steps[at], steps[at + 1]
        is_subscript = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            links.append((".", step.argval))
            at += 1
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and is_subscript:
            links.append(("[]", step.argval))
            at += 2
        else:
            before = steps[root - 1]
            is_length = (before.opname, before.argval, step.opname) == (
                "LOAD_GLOBAL",
                "len",
                "CALL",
            )
            return links + [("len", None)] * is_length
    return links
