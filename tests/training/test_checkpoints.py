import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_lite as tg
from tinygrad_lite import nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.safetensors"


def network(nn):
    return nn.Sequential(
        *[nn.Conv2d(1, 2, 3), nn.PReLU(2), nn.MaxPool2d(2), nn.Flatten()],
        *[nn.Linear(8, 5, bias=False), nn.BatchNorm1d(5), nn.LayerNorm(5), nn.Linear(5, 3)],
    )


IMAGES, LABELS = np.random.default_rng(0).normal(size=(6, 1, 6, 6)), np.arange(6) % 3


def trained():
    model = network(nn)
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    tg.fit(model, nn.CrossEntropyLoss(), optimizer, (IMAGES, LABELS), epochs=3)
    return model, optimizer


def test_a_run_resumes_from_its_two_files(path):
    model, optimizer = trained()
    tg.save(model, path)
    tg.save(optimizer, str(path) + "2")
    other = tg.load(network(nn), path)
    other_optimizer = tg.load(optim.Adam(other.parameters()), str(path) + "2")
    for pair in ((model, optimizer), (other, other_optimizer)):
        tg.fit(pair[0], nn.CrossEntropyLoss(), pair[1], (IMAGES, LABELS), epochs=2)
    np.testing.assert_equal(other.state_dict(), model.state_dict())


def test_transposed_and_scalar_parameters_survive(path):
    model = nn.Module()
    model.w, model.s = nn.Parameter(np.arange(6.0).reshape(2, 3).T), nn.Parameter(2.5)
    tg.save(model, path)
    saved = safetensors.numpy.load_file(path)
    assert saved["w"].tolist() == [[0, 3], [1, 4], [2, 5]] and saved["s"].tolist() == 2.5
    assert type(tg.load(model, path).s.data) is np.float64


def test_the_version_1_file_still_loads():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2, eps=0)).eval()
    tg.load(model, Path(__file__).with_name("version_1.safetensors"))
    # Linear gives (3.5, 6.5). Less the means (1.5, 0.5), over the spreads (2, 3): (1, 2).
    assert model([[1, 1]]).tolist() == [[2 * 1 + 0.25, -1 * 2 + 0.75]]
    assert model[1].num_batches_tracked.item() == 7 and model[0].weight.dtype == np.float64


def test_the_file_states_its_version_and_a_newer_one_is_refused(path):
    model = nn.Linear(1, 1)
    tg.save(model, path)
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["tinygrad_lite_format"] == "1"
    safetensors.numpy.save_file(model.state_dict(), path, {"tinygrad_lite_format": "2"})
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        tg.load(model, path)


def test_files_pass_to_pytorch_and_back(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs = trained()[0].eval(), network(torch.nn).double().eval()
    tg.save(ours, path)
    theirs.load_state_dict(load_file(path))
    np.testing.assert_allclose(theirs(torch.tensor(IMAGES)).detach(), ours(IMAGES).data, rtol=1e-9)

    theirs = network(torch.nn).double()
    theirs(torch.tensor(IMAGES))  # moves the running statistics
    save_file(theirs.eval().state_dict(), path)
    tg.load(ours, path)
    np.testing.assert_allclose(theirs(torch.tensor(IMAGES)).detach(), ours(IMAGES).data, rtol=1e-9)


def bfloat16_file(content):
    header = json.dumps({"bias": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    return struct.pack("<Q", len(header)) + header + b"\0\0"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:-3], "damaged"),
        (lambda content: content[:-8] + bytes(8), "damaged: its numbers have changed"),
        (lambda content: content[:20], "damaged"),
        (lambda content: b"PK\3\4" + content, "not torch.save"),
        (bfloat16_file, "float32"),
    ],
)
def test_a_damaged_file_is_named_and_changes_nothing(path, damage, message):
    tg.save(nn.Linear(2, 2), path)
    path.write_bytes(damage(path.read_bytes()))
    model = nn.Linear(2, 2)
    before = model.state_dict()
    with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
        tg.load(model, path)
    np.testing.assert_equal(model.state_dict(), before)


def test_a_file_of_another_model_is_named_with_its_faults(path):
    tg.save(nn.MLP([2, 3, 1]), path)
    with pytest.raises(ValueError, match=rf"{path.name}.*missing 4.weight, 4.bias.*\(1, 3\)"):
        tg.load(nn.MLP([2, 3, 3, 1]), path)
    with pytest.raises(ValueError, match="shares no name"):
        tg.load(nn.Linear(2, 3), path, strict=False)
    body = tg.load(nn.MLP([2, 3]), path, strict=False)
    assert body[0].bias.tolist() == safetensors.numpy.load_file(path)["0.bias"].tolist()


def test_wrong_paths_and_arguments(path):
    model = nn.Linear(1, 1)
    with pytest.raises(FileNotFoundError, match=path.name):
        tg.load(model, path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        tg.save(model, path / "model")
    with pytest.raises(IsADirectoryError):
        tg.save(model, path.parent)
    with pytest.raises(TypeError, match="takes a Module"):
        tg.save(model.state_dict(), path)
    assert not list(path.parent.iterdir())


def test_a_full_disk_leaves_the_old_file_and_no_litter(path, monkeypatch):
    tg.save(nn.Linear(2, 2), path)
    old = path.read_bytes()

    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        tg.save(nn.Linear(2, 2), path)
    assert path.read_bytes() == old and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_again_keeps_links_and_permissions(path):
    tg.save(nn.Linear(2, 2), path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    tg.save(nn.Linear(3, 3), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert safetensors.numpy.load_file(path)["weight"].shape == (3, 3)


# The system kills a process at the write that passes its limit on the size of a file.
KILLED_WHILE_SAVING = """
import resource, signal, sys
import safetensors.numpy, tinygrad_lite as tg
save, model = tg.save, tg.nn.Linear(100, 100)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
save(model, sys.argv[1])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_process_killed_during_a_save_leaves_the_old_file(path):
    model = nn.Linear(100, 100)
    tg.save(model, path)
    command = [sys.executable, "-B", "-c", KILLED_WHILE_SAVING, path]
    assert subprocess.run(command, cwd=Path(tg.__file__).parents[1]).returncode < 0
    assert [file.stat().st_size for file in path.parent.glob(".*.partial")] == [40_000]
    np.testing.assert_equal(tg.load(nn.Linear(100, 100), path).state_dict(), model.state_dict())


class Scaled(nn.Module):
    def __init__(self, w):
        self.w, self.b = tg.Value(w), nn.Parameter(w)


@pytest.mark.parametrize("is_frozen_first", [False, True])
def test_a_plain_value_that_was_frozen_comes_back_and_can_be_thawed(path, is_frozen_first):
    model, other = Scaled(3.0), Scaled(0.0)
    model.w.requires_grad = False
    other.w.requires_grad = not is_frozen_first
    tg.save(model, path)
    for parameter in tg.load(other, path).parameters():
        parameter.requires_grad = True
    assert (other.w.item(), other.w.requires_grad) == (3, True)


def test_a_file_of_the_first_release_loads_without_the_frozen_values_that_it_lacks(path):
    safetensors.numpy.save_file({"b": np.array(3.0)}, path, {"tinygrad_lite_format": "1"})
    model = Scaled(1.0)
    model.w.requires_grad = False
    with pytest.warns(UserWarning, match="lacks w, left"):
        tg.load(model, path)
    assert (model.w.item(), model.b.item()) == (1, 3)


def test_bfloat16_is_skipped_if_unused_and_named_if_needed(path):
    import ml_dtypes

    short = np.array(2, ml_dtypes.bfloat16)
    safetensors.numpy.save_file({"w": np.array(3.0), "other": short}, path)
    assert tg.load(Scaled(0.0), path, strict=False).w.item() == 3
    safetensors.numpy.save_file({"w": np.array(3.0), "b": short}, path)
    with pytest.raises(ValueError, match=r"holds b as BF16.*Save it as float32"):
        tg.load(Scaled(0.0), path, strict=False)


def test_the_next_save_clears_what_a_killed_one_left(path):
    script = "import os, sys, tinygrad_lite as tg; os.fsync = lambda file: os._exit(9)\n"
    script += "tg.save(tg.nn.Linear(1, 1), sys.argv[1])"
    for target in (path, path.with_name("other")):
        subprocess.run([sys.executable, "-c", script, target], check=False)
    assert len(list(path.parent.glob("*.partial"))) == 2
    tg.save(Scaled(1.0), path)
    assert len(list(path.parent.glob("*.partial"))) == 1  # the other may still be on its way
