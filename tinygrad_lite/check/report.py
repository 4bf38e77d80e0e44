"""What `gradcheck` found."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

Verdict = Literal["ok", "mismatch", "non-finite", "random", "unchecked"]


class Element(NamedTuple):
    """One number of one input."""

    name: str
    at: tuple[int, ...]

    @staticmethod
    def of(name: str, position: Any, shape: tuple[int, ...]) -> "Element":
        return Element(name, tuple(map(int, np.unravel_index(position, shape))))

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.at))}]" if self.at else self.name


@dataclass
class Mismatch:
    """The worst element of an input whose gradient is wrong."""

    name: str
    index: tuple[int, ...] | None  # None if only a sum over many elements showed it
    claimed: float
    measured: float
    description: str
    slip: str | None = None


@dataclass(repr=False)
class Report:
    """True only if the verdict is "ok"."""

    verdict: Verdict
    summary: str
    mismatches: list[Mismatch] = field(default_factory=list)
    kinks: list[Element] = field(default_factory=list)
    unresolved: list[Element] = field(default_factory=list)
    primitive: str | None = None  # the primitive whose rule is wrong
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def __repr__(self) -> str:
        lines = []
        for mismatch in self.mismatches[:10]:
            lines.append(mismatch.description)
            if mismatch.slip:
                lines.append(f"  Likely slip: {mismatch.slip}.")
        if self.kinks:
            lines.append(
                f"Not differentiable here: {listed(self.kinks)}. At a kink, any gradient between "
                "the two one-sided slopes passes."
            )
        if self.unresolved:
            lines.append(
                f"Below resolution: {listed(self.unresolved)}. The slope is zero, or too small "
                "beside the output to be measured to 0.1%."
            )
        return "\n  ".join([f"gradcheck {self.verdict}: {self.summary}", *lines, *self.notes])


class GradcheckError(AssertionError):
    """A check that did not pass. `.report` holds the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def difference(claimed: float, right: float, source: str = "measured") -> str:
    error = f"{abs(claimed - right):.2g}"
    if 0 < abs(claimed - right) < abs(right):
        error += f", or {100 * abs(claimed / right - 1):.3g}%"
    return f"claimed {claimed + 0.0:.7g}, {source} {right + 0.0:.7g} (off by {error})"


def listed(items: list[str] | list[Element], most: int = 6) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
