"""Pictures of what a model has learned. Matplotlib is imported when one is drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array
from tinygrad_lite.nn.losses import made_by
from tinygrad_lite.ops.products import linear
from tinygrad_lite.recording import no_grad
from tinygrad_lite.training.data import as_array, as_columns, refuse_non_finite
from tinygrad_lite.training.snapshots import in_mode


def axes(ax: Any) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=(5, 3.75), layout="constrained")[1]


def plot_decision_boundary(
    model: Callable[[Any], Any],
    X: Any,
    y: Any,
    ax: Any = None,
    *,
    threshold: float | None = None,
    resolution: int = 200,
) -> Any:
    """Shade the plane by the class that `model` picks, under the points `X` coloured by label `y`.

    With several outputs the largest wins. A single output picks the larger label where it is
    above `threshold`: by default 0.5 for a probability, and 0 for a raw score. Returns the axes.
    """
    points, labels = as_columns("plot_decision_boundary", (X, y))
    if points.shape[1:] != (2,):
        raise ValueError(
            f"plot_decision_boundary needs two features, X of shape (samples, 2), but got "
            f"{points.shape}. Pick two columns, and pass a function that fills in the rest."
        )
    refuse_non_finite("plot_decision_boundary: X holds", points, X)
    labels = labels.reshape(len(labels), -1)
    labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)

    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = np.where(high > low, 0.12 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, resolution).T
    with in_mode(model, False), no_grad():
        # A line at a time, so that a wide model needs little memory.
        outputs = [model(np.column_stack([across, np.full(resolution, at)])) for at in up]
    scores = np.stack([as_array("the model's output", out) for out in outputs]).astype(float)
    scores = scores.reshape(resolution, resolution, -1)
    classes = np.arange(scores.shape[2])
    if len(classes) == 1:
        if threshold is None:
            squashed = scores.min() >= 0 and scores.max() <= 1 and not made_by(outputs[0], linear)
            threshold = 0.5 if squashed else 0.0
        scores = np.concatenate([np.full_like(scores, threshold), scores], axis=2)
        classes = np.array([min(labels.min(), labels.max() - 1), labels.max()])
        classes = classes if labels.max() > 0 else classes + 1
    if not np.isin(labels, classes).all():
        raise ValueError(
            f"plot_decision_boundary: the model picks among {len(classes)} classes, but y holds "
            f"{np.unique(labels)[:10].tolist()}. Number the classes from 0, one for each output."
        )

    ax, area = axes(ax), float(np.clip(300 / len(points) ** 0.5, 6, 90))
    for position, label in enumerate(classes):
        _shade(ax, across, up, scores, position)
        mine = points[labels == label].T
        style = {"color": f"C{position}", "marker": "os^Dv"[position % 5], "edgecolors": "white"}
        ax.scatter(*mine, s=area, linewidths=0.4, zorder=3, label=f"{label:g}", **style)
    names = X.columns if hasattr(X, "columns") else ("x₁", "x₂")
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    ax.set_xlabel(str(names[0]), parse_math=False)
    ax.set_ylabel(str(names[1]), parse_math=False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, frameon=False)
    return ax


def _shade(ax: Any, across: Array, up: Array, scores: Array, position: int) -> None:
    """Fill the region where one class leads. Contours of its lead are smooth between pixels."""
    lead = scores[..., position] - np.delete(scores, position, axis=2).max(axis=2)
    ties_won = (lead == 0) & (scores.argmax(axis=2) == position)
    reach = np.abs(lead).max(initial=1e-300, where=np.isfinite(lead))
    lead = np.where(lead == 0, np.where(ties_won, reach, -reach), lead)
    if (lead > 0).any():
        ax.contourf(across, up, lead, levels=[0, 2 * reach], colors=f"C{position}", alpha=0.18)
        if (lead < 0).any():
            ax.contour(across, up, lead, levels=[0], colors="0.3", linewidths=0.8)
