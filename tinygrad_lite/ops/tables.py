"""pandas pairs rows by their labels, and we by position. Where the two differ, refuse."""

from typing import Any


def refuse_reordered(where: str, labels: Any, others: Any) -> None:
    if not labels.equals(others) and labels.isin(others).all() and others.isin(labels).all():
        raise ValueError(
            f"{where}: two tables have the same row labels in different orders, and rows are "
            "paired by position. Align them with y.loc[X.index], or pass y.to_numpy()."
        )
