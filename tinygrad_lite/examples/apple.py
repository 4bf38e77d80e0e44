"""Apple yield from rainfall: one step of backpropagation in full, and then training.

a₁ = σ(w₁·x + b₁)    a₂ = σ(w₂·x + b₂)    ŷ = w₃·a₁ + w₄·a₂ + b₃    L = (ŷ − y)²
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite import Value, optim
from tinygrad_lite.render.notation import Notation

RAINFALL = np.array([67.0, 88.0, 134.0, 43.0, 96.0])
YIELD = np.array([56.0, 81.0, 119.0, 22.0, 103.0])
START = {"w₁": 0.76, "b₁": -0.23, "w₂": 0.83, "b₂": 0.92, "w₃": -0.15, "w₄": 0.14, "b₃": -0.34}

DIGITS = 4
STEP_RATE = 1.0  # far too large, but it makes the arithmetic easy to follow
TRAINING_RATE, TRAINING_STEPS = 0.25, 6000
OPENING = """\
A network with two hidden units learns the yield of apples from the rainfall. We work out the
gradient on one sample by the chain rule, check it by finite differences, take one step of gradient
descent, and then repeat that step to train on all five samples."""

number = Notation(DIGITS).number


def standardised(column: Any) -> Any:
    return (column - column.mean()) / column.std(ddof=1)


def initial_parameters() -> list[Value]:
    return [Value(start, name) for name, start in START.items()]


def first_sample() -> tuple[Value, Value]:
    """Rounded to two decimals, as one would write them on a blackboard."""
    x, y = (round(standardised(column)[0], 2) for column in (RAINFALL, YIELD))
    return Value(x, "x"), Value(y, "y", requires_grad=False)


def predict(parameters: list[Value], x: Any) -> Any:
    w1, b1, w2, b2, w3, w4, b3 = parameters
    a1 = (w1 * x + b1).sigmoid().named("a₁")
    a2 = (w2 * x + b2).sigmoid().named("a₂")
    return (w3 * a1 + w4 * a2 + b3).named("ŷ")


def squared_error(parameters: list[Value], x: Any, y: Any) -> Any:
    return ((predict(parameters, x) - y) ** 2).named("L")


def main(output: Path) -> None:
    """Print the worked example, and write its diagram to `output`."""
    parameters, (x, y) = initial_parameters(), first_sample()
    loss = squared_error(parameters, x, y)
    print(OPENING)
    show_data()
    section("2. The chain rule on the first sample")
    print(tg.explain(loss, wrt=[*parameters, x], digits=DIGITS))
    loss.backward()
    show_check(parameters, x, y)
    show_update(parameters, x, y)
    show_training(initial_parameters())
    at_start = partial(squared_error, initial_parameters(), x, y)  # a function makes a page live
    tg.draw(at_start, wrt=x, digits=DIGITS).save(output)
    print(f"\nThe diagram is in {output}")


def show_data() -> None:
    section("1. Apple yield from rainfall")
    columns = RAINFALL, YIELD, standardised(RAINFALL), standardised(YIELD)
    table(["rainfall", "yield", "x", "y"], zip(*columns, strict=True))
    print()
    for symbol, title, column in (("x", "rainfall", RAINFALL), ("y", "yield", YIELD)):
        print(f"  {symbol} = ({title} − {number(column.mean())}) / {number(column.std(ddof=1))}")


def show_check(parameters: list[Value], x: Value, y: Value, step: float = 1e-6) -> None:
    section("3. The same gradients by finite differences, (L(p + h) − L(p − h)) / 2h")

    def loss_of(*leaves: Value) -> Any:
        return squared_error(list(leaves[:-1]), leaves[-1], y)

    leaves, rows = [*parameters, x], []
    for moved in leaves:
        above, below = (
            loss_of(*(leaf + h if leaf is moved else leaf for leaf in leaves)).item()
            for h in (step, -step)
        )
        rows.append((moved.name, moved.grad, (above - below) / (2 * step)))
    table(["", "chain rule", "measured"], rows, digits=6)
    print(f"\n  {tg.gradcheck(loss_of, *leaves)}")


def show_update(parameters: list[Value], x: Value, y: Value) -> None:
    section(f"4. One step of gradient descent, p ← p − {number(STEP_RATE)} × ∂L/∂p")
    before, loss_before = [p.item() for p in parameters], squared_error(parameters, x, y).item()
    optim.SGD(parameters, lr=STEP_RATE).step()
    rows = [(p.name, old, p.grad, p.item()) for p, old in zip(parameters, before, strict=True)]
    table(["", "before", "gradient", "after"], rows)
    loss_after = squared_error(parameters, x, y).item()
    print(f"\n  The loss on this sample goes from {number(loss_before)} to {number(loss_after)}.")
    if loss_after > loss_before:
        print("  A rate this large overshoots, so training takes many small steps.")


def show_training(parameters: list[Value]) -> None:
    section(
        f"5. Training on all five rows: {TRAINING_STEPS} such steps at the rate {TRAINING_RATE}"
    )
    x, y = standardised(RAINFALL), standardised(YIELD)
    optimizer = optim.SGD(parameters, lr=TRAINING_RATE)
    before = squared_error(parameters, x, y).mean().item()
    for _ in range(TRAINING_STEPS):
        optimizer.zero_grad()
        squared_error(parameters, x, y).mean().backward()
        optimizer.step()
    after = squared_error(parameters, x, y).mean().item()
    predicted = predict(parameters, x).numpy() * YIELD.std(ddof=1) + YIELD.mean()
    table(["rainfall", "yield", "predicted"], zip(RAINFALL, YIELD, predicted, strict=True))
    print("\n  " + ", ".join(f"{p.name} = {number(p.item())}" for p in parameters))
    print(f"  The mean squared error goes from {number(before)} to {number(after)}.")


def section(title: str) -> None:
    print(f"\n\n{title}\n{'=' * len(title)}\n")


def table(headings: list[str], rows: Any, digits: int = DIGITS) -> None:
    write = Notation(digits).number
    for row in [headings, *rows]:
        print("".join(f"{cell if isinstance(cell, str) else write(cell):>13}" for cell in row))
