"""Fit NIST's 27 reference problems from both starts, with exact and approximate Jacobians.

    python -m benchmarks.nist FOLDER

FOLDER holds the .dat files of the NIST Statistical Reference Datasets for nonlinear regression
(https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml). The models below are theirs.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import tinygrad_lite as tg

DIGITS = 6


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def chwirut(b, x):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def enso(b, x):
    def cycle(period, cosine, sine):
        return cosine * np.cos(2 * np.pi * x / period) + sine * np.sin(2 * np.pi * x / period)

    return b[0] + cycle(12, b[1], b[2]) + cycle(*b[3:6]) + cycle(*b[6:9])


def gauss(b, x):
    def peak(height, centre, width):
        return height * np.exp(-((x - centre) ** 2) / width**2)

    return b[0] * np.exp(-b[1] * x) + peak(b[2], b[3], b[4]) + peak(b[5], b[6], b[7])


def cubic_ratio(b, x):
    above = b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3
    return above / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def lanczos(b, x):
    return b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * np.exp(-b[2] * heat),  # models log(y)
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": cubic_ratio,
}


def read_problem(path):
    """The residual function, the two starting points and the certified parameters."""
    lines = path.read_text(encoding="utf-8").splitlines()
    table = [line.split()[2:5] for line in lines[:60] if re.match(r"\s*b\d+ +=", line)]
    *starts, certified = np.array(table, dtype=float).T
    y, *predictors = np.loadtxt(lines[60:], unpack=True)
    target = np.log(y) if path.stem == "Nelson" else y
    return lambda b: MODELS[path.stem](b, *predictors) - target, starts, certified


def correct_digits(residuals, start, jac, certified):
    """Of the worst parameter. NIST certifies 11."""
    with np.errstate(all="ignore"):  # trial steps overflow, and are then rejected
        fit = least_squares(
            residuals, start, jac, ftol=1e-15, xtol=1e-15, gtol=1e-15, max_nfev=3000
        )
    return -np.log10(np.clip(np.max(np.abs(fit.x / certified - 1)), 1e-11, 1)) + 0.0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    paths = [parser.parse_args().folder / f"{name}.dat" for name in MODELS]
    if missing := [path.name for path in paths if not path.is_file()]:
        parser.error(f"the folder lacks {', '.join(missing)}")

    print(f"{'correct digits':<16}{'exact':>9}{'3-point':>9}{'2-point':>9}")
    rows = []
    for path in paths:
        residuals, starts, certified = read_problem(path)
        jacobians = tg.jacobian(residuals), "3-point", "2-point"
        for number, start in enumerate(starts, 1):
            rows.append([correct_digits(residuals, start, jac, certified) for jac in jacobians])
            print(f"{f'{path.stem} {number}':<16}" + "".join(f"{d:9.1f}" for d in rows[-1]))
    counts = np.sum(np.array(rows) >= DIGITS, axis=0)
    print(f"{f'{DIGITS} or more':<16}" + "".join(f"{count:6}/{len(rows)}" for count in counts))


if __name__ == "__main__":
    main()
