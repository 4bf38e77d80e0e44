"""Every built-in rule, as it is and broken in several ways."""

import copy
import functools
from typing import NamedTuple

import numpy as np

import tinygrad_lite as tg
from tests.ops.cases import CASES, joined
from tinygrad_lite.core.shares import Deferred
from tinygrad_lite.ops.registry import PRIMITIVES


def one_element(factor):
    def scaled(share):
        share = np.array(share)
        share.flat[abs(share).argmax()] *= factor
        return share

    return scaled


# Each gets the true rule, as a function of the incoming gradient, and that gradient.
BREAKS = {
    "wrong sign": lambda rule, grad: -rule(grad),
    "doubled": lambda rule, grad: 2 * rule(grad),
    "left out": lambda rule, grad: 0 * rule(grad),
    "0.1% off": lambda rule, grad: 1.001 * rule(grad),
    "one element 0.1% off": lambda rule, grad: one_element(1.001)(rule(grad)),
    "elements reversed": lambda rule, grad: np.flip(rule(grad)),
    "incoming grad ignored": lambda rule, grad: rule(np.ones_like(grad)[()]),
    "incoming sign lost": lambda rule, grad: rule(abs(grad)),
}


class Case(NamedTuple):
    op: object
    inputs: list
    static: dict
    positions: list  # of the inputs that have a gradient

    @property
    def arrays(self):
        return [self.inputs[at] for at in self.positions]

    def __call__(self, *arrays):
        given = dict(zip(self.positions, arrays, strict=True))
        inputs = (given.get(at, x) for at, x in enumerate(self.inputs))
        return joined(self.op(*inputs, **self.static))

    def gradients(self, grad, arrays=None):
        values = [tg.Value(x) for x in arrays or self.arrays]
        self(*values).backward(grad)
        return [value.grad for value in values]

    def check(self):
        return tg.gradcheck(self, *self.arrays, raise_exception=False)


def cases(seed):
    """One sample call of each primitive that has a rule."""
    for name, op in PRIMITIVES.items():
        if op.differentiable_at and not op.impure:
            inputs, static = CASES[name](np.random.default_rng([seed, *name.encode()]))
            ruled = (at for at in range(len(inputs)) if op.variadic or at in op.differentiable_at)
            positions = [at for at in ruled if np.asarray(inputs[at]).dtype.kind == "f"]
            if positions:
                yield Case(op, inputs, static, positions)


def broken(op, position, how):
    index = 0 if op.variadic else position

    def rule(grad, *operands, **static):
        def share(grad):
            result = op.rules[index](grad, *operands, **static)
            result = result[position] if op.variadic else result
            return result.dense() if isinstance(result, Deferred) else result

        if not op.variadic:
            return how(share, grad)
        shares = list(op.rules[0](grad, *operands, **static))
        shares[position] = how(share, grad)
        return shares

    mutant = copy.copy(op)
    mutant.rules = (*op.rules[:index], rule, *op.rules[index + 1 :])
    return mutant


def mutants(case):
    """The breaks that change a gradient. Doubling the zero slope of `floor` changes none."""
    grad = np.random.default_rng(0).normal(-0.5, 1, np.shape(case(*case.arrays)))
    right = case.gradients(grad)
    same = functools.partial(np.allclose, rtol=1e-9, atol=1e-12)
    for position in case.positions:
        for name, how in BREAKS.items():
            mutant = case._replace(op=broken(case.op, position, how))
            if not all(map(same, mutant.gradients(grad), right)):
                yield name, mutant
