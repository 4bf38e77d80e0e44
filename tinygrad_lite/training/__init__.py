"""The training loop and what surrounds it: batches, checkpoints and plots."""

from tinygrad_lite.training.checkpoints import load, save
from tinygrad_lite.training.data import batches, split
from tinygrad_lite.training.history import History
from tinygrad_lite.training.loop import fit
from tinygrad_lite.training.plots import plot_decision_boundary

__all__ = ["History", "batches", "fit", "load", "plot_decision_boundary", "save", "split"]
