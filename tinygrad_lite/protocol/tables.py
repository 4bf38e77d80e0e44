"""pandas pairs rows by their labels, and we by position. Where the two differ, refuse."""

from contextvars import ContextVar
from typing import Any

# Set while a function is differentiated: the row labels of the latest table of each length.
labels_met: ContextVar[dict[int, Any] | None] = ContextVar("tinygrad_lite_labels", default=None)


def refuse_reordered(where: str, labels: Any, others: Any) -> None:
    if not labels.equals(others) and labels.isin(others).all() and others.isin(labels).all():
        raise ValueError(
            f"{where}: two tables have the same row labels in different orders, and rows are "
            "paired by position. Align them with y.loc[X.index], or pass y.to_numpy()."
        )


def meet_table(where: str, table: Any) -> None:
    """Otherwise `f` would compute one function on numbers, and another on Values."""
    if (met := labels_met.get()) is not None:
        refuse_reordered(where, table.index, met.get(len(table), table.index))
        met[len(table)] = table.index
