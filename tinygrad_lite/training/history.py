"""What `fit` reports."""

from dataclasses import dataclass, field
from typing import Any

from tinygrad_lite.training.plots import axes


@dataclass(repr=False)
class History:
    """The loss of each epoch, averaged over its samples. Epochs count from 1."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)  # empty without validation
    steps: int = 0
    best_epoch: int | None = None  # the one with the lowest validation loss
    stopped_early: bool = False

    def plot(self, ax: Any = None, *, label: str = "training", log: bool = False) -> Any:
        """Draw the loss curves, and return the Matplotlib axes."""
        ax = axes(ax)
        for name, losses in ((label, self.loss), ("validation", self.val_loss)):
            if losses:
                marker = "o" if len(losses) < 15 else None
                ax.plot(range(1, len(losses) + 1), losses, label=name, marker=marker)
        if self.best_epoch is not None:
            ax.axvline(self.best_epoch, color="gray", linestyle=":", label="best epoch")
        ax.set(xlabel="epoch", ylabel="loss", yscale="log" if log else "linear")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        return ax

    def latest(self) -> str:
        curves = {"loss": self.loss, "val_loss": self.val_loss}
        return ", ".join(f"{name}={losses[-1]:.4g}" for name, losses in curves.items() if losses)

    def __repr__(self) -> str:
        parts = [f"epochs={len(self.loss)}", f"steps={self.steps}", self.latest()]
        if self.best_epoch is not None:
            parts.append(
                f"best {self.val_loss[self.best_epoch - 1]:.4g} at epoch {self.best_epoch}"
            )
        return f"History({', '.join(filter(None, parts))})"
