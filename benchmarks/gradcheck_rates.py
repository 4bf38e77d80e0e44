"""How often gradcheck passes a right rule and catches a broken one, beside PyTorch's.

    python -m benchmarks.gradcheck_rates right 0 1000    # the built-in rules, seeds 0 to 999
    python -m benchmarks.gradcheck_rates broken 0 10     # each rule broken in several ways
    python -m benchmarks.gradcheck_rates speed           # seconds to check a whole model

`--inputs` changes the sample inputs. Both checkers get the same forward function and the same
backward pass, with their default settings, and PyTorch's once more with tight tolerances.
Counts from separate ranges of seeds add up.
"""

import argparse
import statistics
import time
import warnings
from collections import Counter

import numpy as np
import torch

import tinygrad_lite as tg
from tests.check.mutants import cases, mutants
from tinygrad_lite import nn

INPUTS = {
    "ordinary": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "tiny": lambda x: x * 1e-6,
    "huge": lambda x: x * 1e6,
    "whole": np.round,  # zeros and ties, so kinks
}


def torch_passes(case, **tolerances):
    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(context, *tensors):
            context.arrays = [tensor.detach().numpy().copy() for tensor in tensors]
            return torch.from_numpy(np.array(case(*context.arrays)))

        @staticmethod
        def backward(context, grad):
            gradients = case.gradients(grad.numpy(), context.arrays)
            return tuple(torch.from_numpy(np.array(gradient)) for gradient in gradients)

    tensors = [torch.tensor(np.array(x), requires_grad=True) for x in case.arrays]
    try:
        return torch.autograd.gradcheck(Wrapped.apply, tensors, raise_exception=False, **tolerances)
    except ValueError:  # its step left the domain
        return False


def finite_cases(seed, change):
    """Changed inputs may leave a function's domain, where there is nothing to check."""
    for case in cases(seed):
        inputs = [change(x) if at in case.positions else x for at, x in enumerate(case.inputs)]
        case = case._replace(inputs=inputs)
        try:
            out = case(*case.arrays)
            if all(np.isfinite(x).all() for x in (out, *case.gradients(np.ones_like(out)))):
                yield case
        except ValueError:
            continue


def rates(kind, seeds, change):
    total, errors = Counter(), {"tinygrad_lite": Counter(), "torch": Counter()}
    errors["torch, tight"] = Counter()
    for seed in seeds:
        for case in finite_cases(seed, change):
            for label, trial in [(case.op.name, case)] if kind == "right" else mutants(case):
                total[label] += 1
                errors["tinygrad_lite"][label] += bool(trial.check()) != (kind == "right")
                errors["torch"][label] += torch_passes(trial) != (kind == "right")
                is_passed = torch_passes(trial, rtol=1e-5, atol=1e-7)
                errors["torch, tight"][label] += is_passed != (kind == "right")
    verb, error = ("passed", "false alarms") if kind == "right" else ("caught", "missed")
    for checker, counts in errors.items():
        good = total.total() - counts.total()
        print(f"{checker:14} {verb} {good} of {total.total()} ({good / total.total():.2%})")
        print(f"{'':14} {error}: {dict((+counts).most_common(8))}")


def speed():
    rng = np.random.default_rng(0)
    x, labels = rng.random((64, 784), np.float32), rng.integers(10, size=64)
    broken = tg.primitive(tg.relu, lambda grad, out, x: 1.001 * grad * (x > 0), name="broken")
    for hidden in (128, 1280):
        for activation in (tg.relu, broken):
            model = nn.Sequential(nn.Linear(784, hidden), nn.Linear(hidden, 10)).astype(np.float32)

            def loss(model=model, activation=activation):
                return nn.CrossEntropyLoss()(model[1](activation(model[0](x))), labels)

            times = []
            for _ in range(3):
                start = time.perf_counter()
                report = tg.gradcheck(loss, wrt=model, raise_exception=False)
                times.append(time.perf_counter() - start)
            size, found = sum(p.size for p in model.parameters()), str(report).splitlines()[0]
            print(f"{size:>9,} parameters {statistics.median(times):6.2f} s  {found}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["right", "broken", "speed"])
    parser.add_argument("start", type=int, nargs="?", default=0)
    parser.add_argument("stop", type=int, nargs="?", default=10)
    parser.add_argument("--inputs", choices=INPUTS, default="ordinary")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # NumPy's about domains, and PyTorch's about float32
    if options.kind == "speed":
        speed()
    else:
        rates(options.kind, range(options.start, options.stop), INPUTS[options.inputs])


if __name__ == "__main__":
    main()
