"""`fit`: zero the gradients, forward, backward, step, and the bookkeeping around them."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.core import Array
from tinygrad_lite.nn.arguments import whole
from tinygrad_lite.nn.module import Module
from tinygrad_lite.nn.utils import clip_grad_norm_
from tinygrad_lite.optim import Optimizer
from tinygrad_lite.recording import no_grad
from tinygrad_lite.training.data import as_columns, batch_starts, generator_for, refuse_non_finite
from tinygrad_lite.training.history import History
from tinygrad_lite.training.snapshots import Snapshots, in_mode, is_finite

Batch = tuple[Array, Array]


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
    X, y = _pair("data", data)
    held_out = None if validation is None else _pair("validation", validation)
    if held_out is not None and [a.shape[1:] for a in held_out] != [X.shape[1:], y.shape[1:]]:
        raise ValueError(
            f"fit: the data has shapes {X.shape} and {y.shape}, but the validation "
            f"{held_out[0].shape} and {held_out[1].shape}. Only the number of rows may differ."
        )
    for ours, theirs in zip(data, validation or (), strict=False):
        columns = [list(table.columns) for table in (ours, theirs) if hasattr(table, "columns")]
        if columns[1:] and columns[0] != columns[1]:
            raise ValueError(
                f"fit: the data has the columns {columns[0]}, but the validation {columns[1]}, and "
                "they are paired by position. Select the same ones, as in Xv[X.columns]."
            )
    size = len(X) if batch_size is None else batch_size
    starts = batch_starts("fit", len(X), size, drop_last)
    rng = generator_for(seed) if shuffle and size < len(X) else None

    run = _Run(model, loss_fn, optimizer, clip_norm, jit)
    history = run.history
    bar = _progress_bar(epochs * len(starts), progress)
    # An overflow shows in the loss, which is checked, so NumPy's warnings would add only noise.
    with run.guarded(), in_mode(model, True), np.errstate(all="ignore"), bar or _NO_BAR:
        for epoch in range(1, epochs + 1):
            run.train(_batches(X, y, starts, rng), bar)
            if held_out is not None:
                run.validate(_batches(*held_out, range(0, len(held_out[0]), size), None))
            if bar is not None:
                bar.set_postfix_str(f"epoch {epoch}, {history.latest()}", refresh=False)
            if patience is not None and epoch - (history.best_epoch or 0) >= patience:
                history.stopped_early = epoch < epochs
                break
        run.finish(keep_best=patience is not None)
    return history


class _Run:
    """One call of `fit`. It remembers enough to leave a usable model, however it ends."""

    def __init__(
        self,
        model: Any,
        loss_fn: Any,
        optimizer: Optimizer,
        clip_norm: float | None,
        jit: bool | str,
    ) -> None:
        def step(x: Array, y: Array) -> Any:
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            if clip_norm is not None:
                clip_grad_norm_(optimizer.params, clip_norm)
            optimizer.step()
            return loss

        if jit:
            from tinygrad_lite.compiler import jit as compile_step

            step = compile_step(step, backend="numpy" if jit is True else jit)
        self.model, self.loss_fn, self.step = model, loss_fn, step
        self.history = History()
        self.snapshots = Snapshots(model, optimizer)
        # `latest` is the state after the last whole step. That step may have overshot, which only
        # the next loss will tell, so `good` is the state before it, whose loss was finite.
        self.latest = self.good = self.best = self.snapshots.take()
        self.sums = getattr(loss_fn, "reduction", None) == "sum"

    def train(self, batches: Iterable[Batch], bar: Any) -> None:
        history, take, step = self.history, self.snapshots.take, self.step
        total, rows = 0.0, 0
        for x, y in batches:
            loss = step(x, y).item()
            if not math.isfinite(loss):
                raise self._diverged(f"the loss is {loss} at step {history.steps + 1}")
            self.good, self.latest = self.latest, take()
            history.steps += 1
            total += loss if self.sums else loss * len(x)
            rows += len(x)
            if bar is not None:
                bar.update()
        history.loss.append(total / rows)

    def validate(self, batches: Iterable[Batch]) -> None:
        history, total, rows = self.history, 0.0, 0
        with in_mode(self.model, False), no_grad():
            for x, y in batches:
                total += self.loss_fn(self.model(x), y).item() * (1 if self.sums else len(x))
                rows += len(x)
        loss = total / rows
        if not math.isfinite(loss):
            what = f"the validation loss is {loss} after step {history.steps}"
            raise self._diverged(what, len(history.loss))
        history.val_loss.append(loss)
        if history.best_epoch is None or loss < history.val_loss[history.best_epoch - 1]:
            history.best_epoch, self.best = len(history.loss), self.snapshots.take()

    def finish(self, keep_best: bool) -> None:
        if keep_best:
            self.snapshots.restore(self.best)
        if not is_finite(self.snapshots.take()):
            what = f"the weights are not finite after step {self.history.steps}"
            raise self._diverged(what, len(self.history.loss))

    def _diverged(self, what: str, epoch: int | None = None) -> FloatingPointError:
        return FloatingPointError(
            f"fit: {what}, in epoch {epoch or len(self.history.loss) + 1}. The model keeps the "
            "last weights that gave a finite loss. Lower the learning rate or standardise the "
            "inputs; tg.trace_nan finds the operation at fault."
        )

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # Ctrl-C can land halfway through an update
            sound = not isinstance(error, FloatingPointError) and is_finite(self.latest)
            self.snapshots.restore(self.latest if sound else self.good)
            vars(error)["history"] = self.history
            raise


def _batches(X: Array, y: Array, starts: range, rng: np.random.Generator | None) -> Iterator[Batch]:
    order = None if rng is None else rng.permutation(len(X))
    for start in starts:
        span = slice(start, start + starts.step)
        if order is None:
            yield X[span], y[span]
        else:
            rows = order[span]
            yield X.take(rows, 0), y.take(rows, 0)


def _pair(name: str, pair: Any) -> Batch:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"fit: {name} must be a pair (X, y), not this {type(pair).__name__}")
    X, y = as_columns(f"fit's {name}", pair)
    refuse_non_finite(f"fit: X of the {name} holds", X, pair[0])
    refuse_non_finite(f"fit: y of the {name} holds", y, pair[1])
    return X, y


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


_NO_BAR = contextlib.nullcontext()


def _progress_bar(steps: int, progress: bool | None) -> Any:
    if progress is None:
        ipython = sys.modules.get("IPython")
        in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
        progress = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not progress or not steps:
        return None
    from tqdm import tqdm

    return tqdm(total=steps, unit="step")
