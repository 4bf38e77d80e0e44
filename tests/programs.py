"""Random NumPy programs, each with its derivatives from an oracle that knows nothing of the engine.

    program = random_program(seed)        # or draw from the Hypothesis strategy `programs`
    program.function(*program.inputs)     # a scalar; it runs on arrays, on Values and under jit
    print(program)                        # its source and inputs
    check_derivatives(program)

The oracle runs each step in plain float64 NumPy at five points on a line through the inputs, and
takes finite differences. A step that is not smooth there is drawn again, so no program sits on a
corner and none has to be skipped.
"""

import functools
import math
import random
import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import scipy.special as special
from hypothesis import strategies as st

import tinygrad_lite as tg
from tests.recipes import FAMILIES

STEP = 1e-3
OFFSETS = STEP * np.arange(-2, 3)
STENCILS = np.array([[0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]])
VALUE_SLOPE_CURVATURE = STENCILS / 12 / [[1], [STEP], [STEP**2]]
# The third and fourth differences, scaled so that anything smooth stays below 1.
ROUGHNESS = np.array([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]]) / [[1e3 * STEP**3], [3e3 * STEP**4]]


def _gelu(x, approximate="none"):
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * special.ndtr(x)


ACTIVATIONS = SimpleNamespace(
    sigmoid=special.expit,
    relu=lambda x: x * (x > 0),
    leaky_relu=lambda x: np.maximum(x, 0.01 * x),
    silu=lambda x: x * special.expit(x),
    gelu=_gelu,
    softplus=lambda x: np.logaddexp(x, 0),
    softmax=special.softmax,
    log_softmax=special.log_softmax,
    logsumexp=lambda x, axis, keep: np.log(np.exp(x).sum(axis, keepdims=keep)),
)
ENGINE = {"np": np, "special": special, "tg": tg, "single": np.float32}
PLAIN = {**ENGINE, "tg": ACTIVATIONS}
ORACLE = {**PLAIN, "single": np.float64}


@dataclass
class Program:
    inputs: list  # float32 and float64 arrays and scalars, named x0, x1, ...
    lines: list  # the source of the steps, named t0, t1, ...
    total: str  # the source of the scalar result
    expected_steps: list  # what plain NumPy gives for each step
    direction: list  # one array for each input
    value: float
    slope: float  # along `direction`
    curvature: float
    uses_float32: bool

    def source(self, result=None):
        names = ", ".join(f"x{at}" for at in range(len(self.inputs)))
        body = [f"t{at} = {line}" for at, line in enumerate(self.lines)]
        return "\n    ".join([f"def program({names}):", *body, f"return {result or self.total}"])

    def _compiled(self, result=None):
        namespace = dict(ENGINE)
        exec(self.source(result), namespace)
        return namespace["program"]

    @functools.cached_property
    def function(self):
        return self._compiled()

    @functools.cached_property
    def steps(self):
        """The same function, but returning the list of every step's result."""
        return self._compiled(f"[{', '.join(f't{at}' for at in range(len(self.lines)))}]")

    @property
    def has_zero_length(self):
        """The `std` of one number is smooth, but the manual lets its second derivative be NaN."""
        pairs = zip(self.lines, self.expected_steps, strict=True)
        return any(re.search(r"(abs|hypot|norm|std)\(", line) and not x.all() for line, x in pairs)

    def __repr__(self):
        return "\n".join([self.source(), *(f"x{at} = {x!r}" for at, x in enumerate(self.inputs))])


class _Builder:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.plain = dict(PLAIN)  # every variable, in its own dtype
        self.points = [dict(ORACLE) for _ in OFFSETS]  # and in float64 at each of the five points
        self.shapes, self.directions, self.lines = {}, {}, []
        self.dtypes = self.random.choice([[np.float64]] * 3 + [[np.float32], [np.float32, float]])

    def new_input(self, shape):
        name = f"x{len(self.directions)}"
        sizes = self.rng.uniform(0.2, 1.8, shape)
        x = np.asarray(np.where(self.rng.random(shape) < 0.5, sizes, -sizes))
        self.plain[name] = x = x.astype(self.random.choice(self.dtypes))[()]
        self.shapes[name], self.directions[name] = shape, self.rng.uniform(-1, 1, shape)
        for point, offset in zip(self.points, OFFSETS, strict=True):
            point[name] = x + offset * self.directions[name]
        return name

    def constant(self, shape):
        numbers = self.rng.uniform(-2, 2, shape).round(3)
        if self.random.random() < 0.3:
            numbers = np.ceil(numbers + 2).astype(int)
        return f"np.array({numbers.tolist()})"

    def variable(self, fits):
        """An earlier variable whose shape `fits`, most likely a recent one. None if none does."""
        names = [name for name, shape in self.shapes.items() if fits(shape)]
        return self.random.choice(names + names[-1:] * 2) if names else None

    def operand(self, shape):
        if self.random.random() < 0.7 and (name := self.variable(shape.__eq__)):
            return name
        if self.lines and self.random.random() < 0.5:  # gather from a variable of another shape
            name = self.variable(lambda shape: True)
            positions = self.rng.integers(math.prod(self.shapes[name]), size=shape)
            return f"{name}.ravel()[np.array({positions.tolist()})]"
        return self.new_input(shape)

    def first_shape(self, code, lengths):
        """The shape of a recipe's first operand, that of an earlier variable if one can serve."""
        if code in "*+":
            name = self.variable(lambda shape: len(shape) >= (code == "+"))
            ndim = self.random.randint(code == "+", 3)
            return self.shapes.get(name, tuple(self.random.choices((1, 2, 3), k=ndim)))
        if name := self.variable(lambda shape: len(shape) == len(code) and max(shape) <= 4):
            pairs = zip(code, self.shapes[name], strict=True)
            lengths.update((letter, n) for letter, n in pairs if letter.isalpha())
        return tuple(lengths[letter] for letter in code.strip("_"))

    def expression(self, recipe):
        choice, places = self.random.choice, re.findall(r"([$#])([*+=]|[_\dnkm]+)", recipe)
        lengths = {letter: choice((1, 2, 2, 3, 3)) for letter in "nkm"} | {
            "1": 1,
            "2": 2,
            "3": 3,
            "4": 4,
        }
        first, operands = self.first_shape(places[0][1], lengths), []
        for sign, code in places:
            if code in "+=" or not operands:
                shape = first
            elif code == "*":
                shape = tuple(choice((n, n, 1)) for n in first[choice(range(len(first) + 1)) :])
            else:
                shape = tuple(lengths[letter] for letter in code.strip("_"))
            if sign == "#":
                operands.append(self.constant(shape))
            elif code == "=" or not operands or "#" in recipe or recipe.endswith("]"):
                operands.append(self.operand(shape))  # never a constant: the result must be tracked
            elif self.random.random() < 0.2:
                operands.append(self.constant(shape))
            elif code == "*" and self.random.random() < 0.15:
                operands.append(choice(("2", "0.7", "(-1.3)")))
            else:
                operands.append(self.operand(shape))
        if all(code == "*" for _, code in places):
            self.random.shuffle(operands)  # so that constants come on the left too

        def axis():
            return self.random.randrange(-len(first), len(first))

        def axes():
            several = self.random.sample(range(len(first)), self.random.randint(1, len(first)))
            return choice((None, axis(), tuple(several)))

        words = {"AXIS": axis, "AXES": axes, "KEEP": lambda: choice((False, True))}
        text = re.sub(r"AXIS|AXES|KEEP", lambda word: str(words[word[0]]()), recipe)
        text = re.sub(r"\b[NKM]\b", lambda letter: str(lengths[letter[0].lower()]), text)
        return re.sub(r"[$#]([*+=]|[_\dnkm]+)", lambda place: operands.pop(0), text)

    def try_step(self, recipe):
        """Add a step if it is small, finite and smooth. Otherwise leave nothing behind."""
        shapes, directions = dict(self.shapes), dict(self.directions)
        line = self.expression(recipe)
        code = compile(line, "<step>", "eval")
        result, samples = eval(code, self.plain), [eval(code, point) for point in self.points]
        flat = np.reshape(samples, (len(OFFSETS), np.size(result)))
        if not _is_tame(result, flat) or self.hangs_on_rounding(code, samples[2]):
            self.shapes, self.directions = shapes, directions
            return
        name = f"t{len(self.lines)}"
        self.lines.append(line)
        self.plain[name], self.shapes[name] = result, result.shape
        for point, sample in zip(self.points, samples, strict=True):
            point[name] = sample

    def hangs_on_rounding(self, code, result):
        """Rounded numbers stay put along the line, so it cannot show that they sit on a jump."""
        point = self.points[2]
        for factor in (1 - 1e-12, 1 + 1e-12):
            nudged = point | {name: point[name] * factor for name in self.shapes}
            if not np.allclose(eval(code, nudged), result, rtol=0, atol=1e-6):
                return True
        return False

    def program(self):
        steps = [f"t{at}" for at in range(len(self.lines))]
        used = set(re.findall(r"\bt\d+", " ".join(self.lines)))
        total = " + ".join(
            f"np.sin({name}).ravel() @ np.cos(np.arange({self.plain[name].size}))"
            for name in steps
            if name not in used
        )
        code = compile(total, "<total>", "eval")
        derivatives = VALUE_SLOPE_CURVATURE @ [eval(code, point) for point in self.points]
        inputs, results = (
            [self.plain[name] for name in names] for names in (self.directions, steps)
        )
        narrow = any(x.dtype == np.float32 for x in inputs) or "single" in "".join(self.lines)
        direction = list(self.directions.values())
        return Program(inputs, self.lines, total, results, direction, *derivatives, narrow)


def _is_tame(result, samples):
    sizes = abs(samples)
    return (
        0 < result.size <= 60
        and result.ndim <= 4
        and sizes.max() < 40
        and not ((sizes > 0) & (sizes < 1e-7)).any()  # what is left of a cancellation is noise
        and abs(samples[3] - samples[2]).max() < 15 * STEP  # the total takes its sine
        and abs(ROUGHNESS @ samples).max() < 1
        and abs(samples[2] - result.ravel()).max() < 2e-5
    )


@np.errstate(all="ignore")
def random_program(seed, steps=None, recipe=None):
    """A program of `steps` steps (1 to 8 by default), all from `recipe` if one is given."""
    builder = _Builder(seed)
    choice = builder.random.choice
    steps = steps or builder.random.randint(1, 8)
    for _ in range(200 * steps):
        builder.try_step(recipe or choice(choice(choice(FAMILIES[:1] + FAMILIES))))
        if len(builder.lines) == steps:
            return builder.program()
    raise AssertionError(f"found no smooth use of {recipe}")


programs = st.builds(random_program, st.integers(0, 2**32), st.integers(1, 8))


def check_derivatives(program):
    """The engine's value, gradient and second derivative against the oracle's."""
    tolerance = 2e-3 if program.uses_float32 else 1e-6

    def along_direction(grads):
        """The derivative along the direction, and the size of the terms that make it up."""
        terms = [grad * d for grad, d in zip(grads, program.direction, strict=True)]
        return sum(term.sum() for term in terms), sum(abs(term).sum() for term in terms)

    def check(what, expected, found, size):
        found, size = found.item(), size.item()
        assert abs(found - expected) <= tolerance * (1 + size), (
            f"{what} is {found}, but the oracle says {expected}, for\n{program}"
        )

    leaves = [tg.Value(x) for x in program.inputs]
    out = program.function(*leaves)
    check("the value", program.value, out, abs(out))
    out.backward()
    grads = [np.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    for grad, leaf in zip(grads, leaves, strict=True):
        assert (grad.shape, grad.dtype) == (leaf.shape, leaf.dtype), program
    check("the slope", program.slope, *along_direction(grads))
    slope, size = along_direction(tg.gradients(out, leaves))
    check("the tracked slope", program.slope, slope, size)
    curvature, size = along_direction(tg.gradients(slope, leaves))
    if not (np.isnan(curvature) and program.has_zero_length):
        check("the curvature", program.curvature, curvature, size)
