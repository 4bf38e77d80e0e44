"""What a function's code reads by name."""

import dis
import functools
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

# A name and the links written after it, as in `config.layers[0]`: (".", "layers"), ("[]", 0).
# A chain inside `len(...)` ends with ("len", None).
Chain = tuple[str, list[tuple[str, Any]]]

ANY_ATTRIBUTE = "*"  # for code that can get at attributes without naming them
REFLECTION = {
    "getattr", "hasattr", "vars", "__dict__", "__getattribute__", "attrgetter", "methodcaller",
    "format", "format_map", "__getstate__", "__reduce__", "__reduce_ex__",
}  # fmt: skip
_ROOTS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_GLOBAL", "STORE_DEREF"}
_FILLER = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "KW_NAMES"}
_TO_TEXT = ("FORMAT_", "CONVERT_VALUE", "RAISE_VARARGS", "POP_TOP")  # the last ends a `print(...)`
_TO_DECISION = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "POP_JUMP", "JUMP", "STORE", "RETURN")


@dataclass
class Reads:
    chains: list[Chain] = field(default_factory=list)  # from globals and closure variables
    imports: list[Chain] = field(default_factory=list)  # from modules, with their leading dots
    attributes: set[str] = field(default_factory=set)  # one that is only called is "step()"
    texts: set[str] = field(default_factory=set)  # the constant ones
    typed: set[str] = field(default_factory=set)  # the variables in a test of `type(x)`


@functools.lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """An instruction that is not understood ends its chain, which only widens what is guarded."""
    reads, blocks = Reads(), [code]
    for block in blocks:  # inner functions too, which share its closure
        blocks += [constant for constant in block.co_consts if isinstance(constant, CodeType)]
        reads.attributes |= {ANY_ATTRIBUTE} if REFLECTION.intersection(block.co_names) else set()
        reads.texts.update(constant for constant in block.co_consts if type(constant) is str)
        steps = _steps(block)
        for at, step in enumerate(steps):
            if step.opname in _ROOTS:
                reads.chains.append((step.argval, _links_after(steps, at)))
                if step.argval == "type" and not _is_for_a_message(steps[at:]):
                    reads.typed.add(str(steps[at + 1].argval))
            elif step.opname == "IMPORT_NAME":
                module, names = "." * steps[at - 2].argval + step.argval, steps[at - 1].argval
                reads.imports += [(module, [(".", name)]) for name in names or ()]
                reads.imports += [] if names else [(module, []), (module.partition(".")[0], [])]
            elif step.opname == "MATCH_CLASS":  # `case Point(a, y=b)` names y, but not x
                reads.attributes.update(steps[at - 1].argval, [ANY_ATTRIBUTE] if step.arg else [])
            elif step.opname == "COMPARE_OP" and step.argval in ("==", "!="):
                reads.attributes.add("==")
            elif step.opcode in dis.hasname:
                # From Python 3.12 on, a method is loaded by LOAD_ATTR with its lowest bit set.
                has_bit = sys.version_info >= (3, 12) and (step.arg or 0) & 1
                is_call = step.opname == ("LOAD_ATTR" if has_bit else "LOAD_METHOD")
                reads.attributes.add(step.argval + "()" * is_call)
    return reads


def is_seeding(frame: FrameType) -> bool:
    """Is it in a call `RandomState(seed)`? That draws a fresh seed first, and then discards it."""
    *_, callee, seed = [step for step in _steps(frame.f_code) if step.offset < frame.f_lasti]
    if callee.argval != "RandomState":
        return False
    if seed.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return seed.argval is not None
    return {**frame.f_globals, **frame.f_locals}.get(seed.argval) is not None


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _FILLER]


def _is_for_a_message(steps: list[dis.Instruction]) -> bool:
    """Is the result of the first step formatted, printed or raised before anything tests it?"""
    for step in steps:
        if step.opname.startswith(_TO_TEXT) or (step.opname, step.argrepr) == ("BINARY_OP", "%"):
            return True
        if step.opname.startswith(_TO_DECISION):
            break
    return False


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
            callee = steps[root - 1].opname, steps[root - 1].argval
            is_length = callee == ("LOAD_GLOBAL", "len") and step.opname == "CALL"
            return links + [("len", None)] * is_length
    return links
