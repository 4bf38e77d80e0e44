"""What a type checker and an editor show to a user."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim

SCRIPT = """
import numpy as np
import tinygrad_lite as tg
from tinygrad_lite import Value, nn

class Net(nn.Module):
    def forward(self, x: Value) -> tuple[Value, int]:
        return x, 1

x, model = Value([1.0, 2.0]), nn.MLP([2, 3, 1])
reveal_type(x.grad)  # ndarray.* \\| None
reveal_type(x.data)  # ndarray
reveal_type(2 * x @ np.ones(2) + 1)  # Value
reveal_type(x.sum(axis=0, keepdims=True).sigmoid()[0])  # Value
reveal_type(tg.relu(x))  # Value
reveal_type(tg.softmax([1, 2, 3], axis=0))  # ndarray
reveal_type(model(x))  # Value
reveal_type(Net()(x))  # tuple.*Value, (builtins.)?int
reveal_type(nn.MSELoss()(x, x).item())  # float
reveal_type(tg.gradients(x.sum(), x))  # Value
x.data -= 1
x.data[0] = 3
x.grad = 0
tg.gradchek  # error
nn.Linaer  # error
x.sum(axsi=0)  # error
x.softmax(dim=0)  # error
x + "a"  # error
x.unsqueeze(0)  # error
model.to  # error
Net()(x, x)  # error
"""


def test_mypy_knows_the_types_and_catches_slips(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    command += ["--cache-dir", tmp_path / "cache", tmp_path / "script.py"]
    root = Path(tg.__file__).parents[1]
    output = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    for number, line in enumerate(SCRIPT.splitlines(), 1):
        said = " ".join(re.findall(rf"script.py:{number}: (.*)", output))
        expected = line.partition("  # ")[2]
        assert re.search(expected, said) and ("error" in said) == (expected == "error"), (
            line,
            said,
        )


def test_an_editor_is_offered_only_members_that_work():
    model = nn.Linear(1, 1)
    for item in (Value([[1.0]]), model, optim.SGD(model.parameters())):
        assert all(hasattr(item, name) for name in dir(item) if not name.startswith("_"))


def test_each_member_of_a_value_has_a_signature_and_a_docstring():
    for name in dir(Value(1.0)):
        if not name.startswith("_") and name != "node":
            member = getattr(Value, name)
            signature = inspect.signature(getattr(member, "fget", member))
            assert member.__doc__ and "return" in getattr(member, "fget", member).__annotations__
            assert "args" not in signature.parameters, name
