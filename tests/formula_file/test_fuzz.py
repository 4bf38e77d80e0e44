"""No file crashes the reader, or takes unbounded memory or time."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")
def test_any_file_gives_finite_numbers_or_a_formula_error_within_the_caps():
    command = [sys.executable, "-m", "tests.formula_file.fuzz", "2000"]
    root = Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert 200 < int(run.stdout) < 1800  # it tried both good files and bad ones
