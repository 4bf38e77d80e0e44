"""`fit`: zero the gradients, forward, backward, step, and the bookkeeping around them."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, unwrapped
from tinygrad_lite.nn import CrossEntropyLoss, Module
from tinygrad_lite.nn.arguments import whole
from tinygrad_lite.nn.utils import clip_grad_norm_
from tinygrad_lite.optim import Optimizer
from tinygrad_lite.recording import no_grad
from tinygrad_lite.training.data import batch_starts, cut, generator_for, training_data
from tinygrad_lite.training.history import History
from tinygrad_lite.training.snapshots import Snapshots, in_mode, is_finite

Measure = Callable[[Array, Array], tuple[Any, Any]]  # a batch's loss, and how many samples count


def fit(
    model: Callable[[Any], Any],
    loss_fn: Callable[[Any, Any], Any],
    optimizer: Optimizer,
    data: tuple[Any, Any],
    *,
    epochs: int = 1,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    shuffle: bool = True,
    drop_last: bool = False,
    seed: int | None = None,
    clip_norm: float | None = None,
    progress: bool | None = None,
    jit: bool | str = False,
) -> History:
    """Train `model` on `data = (X, y)`: arrays, lists or DataFrames with a row for each sample.

    batch_size  rows for each step; by default all of them
    validation  a pair like `data`, whose loss is measured after each epoch
    patience    stop after this many epochs with no better validation loss; end on the best weights
    seed        for the shuffle, which otherwise comes from `tg.seed`
    clip_norm   clip the joint norm of the gradients to this
    progress    show a bar; by default only on a terminal or in a notebook
    jit         compile the step: True, "numpy" or "numba"

    A loss that is not finite raises FloatingPointError. After that or any other exception, Ctrl-C
    included, the model holds its last good weights, and the exception has the `.history` so far.
    """
    _check_parts(model, loss_fn, optimizer)
    epochs = whole("fit", "epochs", epochs, 0)
    if patience is not None:
        whole("fit", "patience", patience)
        if validation is None:
            raise ValueError("fit: patience watches the validation loss; pass validation=(Xv, yv)")
    training, held_out = training_data(data, validation)
    rows = len(training[0])
    starts = batch_starts("fit", rows, rows if batch_size is None else batch_size, drop_last)
    rng = generator_for(seed) if shuffle and starts.step < rows else None
    measure = _measure(model, loss_fn, training[1:] + held_out[1:])

    def step(x: Array, y: Array) -> tuple[Any, Any]:
        optimizer.zero_grad()
        loss, count = measure(x, y)
        loss.backward()
        if clip_norm is not None:
            clip_grad_norm_(optimizer.params, clip_norm)
        optimizer.step()
        return loss, count

    if jit:
        from tinygrad_lite.compiler import jit as compiled

        step = compiled(step, backend="numpy" if jit is True else jit)
    run = _Run(Snapshots(model, optimizer), getattr(loss_fn, "reduction", None) == "sum")
    history, bar = run.history, _progress_bar(epochs * len(starts), progress)
    # An overflow shows in the loss, which is checked, so NumPy's warnings would add only noise.
    with run, in_mode(model, True), np.errstate(all="ignore"), bar or contextlib.nullcontext():
        for epoch in range(1, epochs + 1):
            run.train(step, cut(training, starts, rng and rng.permutation(rows)), bar)
            if held_out:
                with in_mode(model, False), no_grad():
                    run.validate(measure, cut(held_out, range(0, len(held_out[0]), starts.step)))
            if bar is not None:
                bar.set_postfix_str(f"epoch {epoch}, {history.latest()}", refresh=False)
            if patience is not None and epoch - (history.best_epoch or 0) >= patience:
                history.stopped_early = epoch < epochs
                break
        run.finish(keep_best=patience is not None)
    return history


def _measure(model: Any, loss_fn: Any, targets: list[Array]) -> Measure:
    """A batch counts by its rows, unless its mean is over labels that are weighted or ignored."""
    is_uneven = (
        getattr(type(loss_fn), "forward", None) is CrossEntropyLoss.forward  # NLLLoss's too
        and loss_fn.reduction == "mean"
        and (loss_fn.weight is not None or any(loss_fn.ignore_index in y for y in targets))
    )

    def measure(x: Array, y: Array) -> tuple[Any, Any]:
        loss = loss_fn(prediction := model(x), y)
        has_labels = is_uneven and prediction.shape != y.shape
        return loss, unwrapped(loss_fn._divisor(y)) if has_labels else len(x)

    return measure


class _Run(contextlib.AbstractContextManager[Any]):
    """One call of `fit`. It remembers enough to leave a usable model, however it ends."""

    def __init__(self, snapshots: Snapshots, sums: bool) -> None:
        self.history, self.snapshots, self.sums = History(), snapshots, sums
        # `latest` is the state after the last whole step. That step may have overshot, which only
        # the next loss will tell, so `good` is the state before it, whose loss was finite.
        self.latest = self.good = self.best = snapshots.take()

    def train(self, step: Measure, batches: Iterable[Any], bar: Any) -> None:
        history, total, samples = self.history, 0.0, 0.0
        for x, y in batches:
            loss, count = step(x, y)
            if not math.isfinite(loss := loss.item()):
                what = f"the loss is {loss} at step {history.steps + 1}"
                raise _diverged(what, len(history.loss) + 1)
            self.good, self.latest = self.latest, self.snapshots.take()
            history.steps += 1
            total += loss if self.sums else loss * float(count)
            samples += float(count)
            if bar is not None:
                bar.update()
        history.loss.append(total / samples)

    def validate(self, measure: Measure, batches: Iterable[Any]) -> None:
        history, total, samples = self.history, 0.0, 0.0
        for x, y in batches:
            loss, count = measure(x, y)
            total += loss.item() * (1 if self.sums else float(count))
            samples += float(count)
        loss, epoch = total / samples, len(history.loss)
        if not math.isfinite(loss):
            raise _diverged(f"the validation loss is {loss} after step {history.steps}", epoch)
        history.val_loss.append(loss)
        if history.best_epoch is None or loss < history.val_loss[history.best_epoch - 1]:
            history.best_epoch, self.best = epoch, self.snapshots.take()

    def finish(self, keep_best: bool) -> None:
        if keep_best:
            self.snapshots.restore(self.best)
        if not is_finite(self.snapshots.take()):
            what = f"the weights are not finite after step {self.history.steps}"
            raise _diverged(what, len(self.history.loss))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:  # Ctrl-C can land halfway through an update
            sound = not isinstance(error, FloatingPointError) and is_finite(self.latest)
            self.snapshots.restore(self.latest if sound else self.good)
            vars(error)["history"] = self.history


def _diverged(what: str, epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f"fit: {what}, in epoch {epoch}. The model keeps the last weights that gave a finite loss. "
        "Lower the learning rate or standardise the inputs; tg.trace_nan finds the operation at "
        "fault."
    )


def _check_parts(model: Any, loss_fn: Any, optimizer: Any) -> None:
    built = all(callable(part) and not isinstance(part, type) for part in (model, loss_fn))
    if not built or not isinstance(optimizer, Optimizer):
        raise TypeError(
            "fit takes a model, a loss and an optimiser, each already built, as in "
            "fit(model, nn.MSELoss(), optim.SGD(model.parameters(), lr=0.1), (X, y))"
        )
    held = set(model.parameters()) if isinstance(model, Module) else None
    if held and held.isdisjoint(optimizer.params):
        raise ValueError(
            "fit: the optimiser holds none of this model's parameters, so nothing would learn. "
            "After building or copying a model, make a new optimiser from its .parameters()."
        )


def _progress_bar(steps: int, progress: bool | None) -> Any:
    if progress is None:
        ipython = sys.modules.get("IPython")
        in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
        progress = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not progress or not steps:
        return None
    from tqdm import tqdm

    return tqdm(total=steps, unit="step")
