"""Running a function without keeping its effects on weights, gradients and optimisers."""

from typing import Any

from tinygrad_lite.core.graph import next_serial
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.core.loans import settle


class Journal(Interpreter):
    """Notes what lasting state held before it was first written to, so that it can be put back."""

    def __init__(self) -> None:
        self.start = next_serial()  # younger Nodes belong to the run, and do not last
        self.entries: dict[tuple[int, str], tuple[Any, str, Any]] = {}

    def note(self, owner: Any, attribute: str) -> None:
        if getattr(owner, "serial", 0) < self.start:
            if attribute == "out":
                settle(owner)  # or a write to its `.data` would be undone too
            entry = owner, attribute, getattr(owner, attribute, None)
            self.entries.setdefault((id(owner), attribute), entry)

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        self.note(owner, attribute)
        super().write(owner, attribute, new)

    def undo(self) -> None:
        for entry in self.entries.values():
            setattr(*entry)
