"""Saving and loading, as safetensors files that PyTorch reads and writes too."""

import os
import shutil
import uuid
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tinygrad_lite.nn.module import Module
from tinygrad_lite.optim import Optimizer

Holder = TypeVar("Holder", bound=Module | Optimizer)

VERSION_KEY, VERSION = "tinygrad_lite_format", "1"
CHECKSUM_KEY = "tinygrad_lite_crc32"


def save(model: Module | Optimizer, path: str | os.PathLike[str]) -> None:
    """Write the `state_dict()` of a model or an optimiser to `path`.

    Whenever the process stops, `path` holds the whole of the old file or the whole of the new.
    """
    from safetensors.numpy import save as serialize

    _check_holder("save", model)
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    state = {name: np.asarray(array, order="C") for name, array in model.state_dict().items()}
    if not state:
        raise ValueError(f"save: this {type(model).__name__} holds no parameters or buffers")
    target = Path(path).expanduser().resolve()  # through a link, rather than over it
    if target.is_dir():
        raise IsADirectoryError(f"save: {path} is a folder; name a file such as model.safetensors")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {target.parent}; create it first")

    content = serialize(state, {VERSION_KEY: VERSION, CHECKSUM_KEY: _checksum(state)})
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(model: Holder, path: str | os.PathLike[str], *, strict: bool = True) -> Holder:
    """Fill a model or an optimiser from a file, all of it or none, and return it.

    With `strict=False` a model takes the names that it shares with the file and keeps the rest.
    """
    _check_holder("load", model)
    state = _read(Path(path).expanduser())
    try:
        if strict or not isinstance(model, Module):
            model.load_state_dict(state)
        elif state.keys().isdisjoint(model._saved()):
            raise ValueError(f"it shares no name with this {type(model).__name__}")
        else:
            model.load_state_dict(state, strict=False)
    except ValueError as error:
        raise ValueError(f"load: {path}: {error}") from None
    return model


def _read(path: Path) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    path.open("rb").close()  # Python's errors say best why a file cannot be opened
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}  # PyTorch's files have neither of our keys
            version = metadata.get(VERSION_KEY, VERSION)
            if version != VERSION:
                raise ValueError(
                    f"load: {path} has format version {version}, and this release reads version "
                    f"{VERSION}. Upgrade tinygrad-lite."
                )
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(
            f"load: {path} is damaged or not a safetensors file ({error}), so nothing was loaded. "
            "From PyTorch, write it with safetensors.torch.save_file, not torch.save."
        ) from None
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"load: {path} holds a dtype that NumPy lacks ({error}). Save it as float32."
        ) from None
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != _checksum(state):
        raise ValueError(
            f"load: {path} is damaged: its numbers have changed since it was saved, so nothing was "
            f"loaded. If you edited it on purpose, remove {CHECKSUM_KEY} from its metadata."
        )
    return state


def _checksum(state: dict[str, Any]) -> str:
    """safetensors notices a damaged header or a short file, but not a change to the numbers."""
    crc = 0
    for name in sorted(state):
        crc = zlib.crc32(state[name], crc)
    return f"{crc:08x}"


def _check_holder(caller: str, model: Any) -> None:
    if not isinstance(model, (Module, Optimizer)):
        raise TypeError(
            f"{caller} takes a Module or an optimiser, then a path, as in "
            f"tg.{caller}(model, 'model.safetensors'), not a {type(model).__name__}"
        )
