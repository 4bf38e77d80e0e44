"""Saving and loading, as safetensors files that PyTorch reads and writes too."""

import contextlib
import os
import re
import shutil
import uuid
import warnings
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.nn.members import members
from tinygrad_lite.nn.module import Module
from tinygrad_lite.nn.state import warn_of_lacking
from tinygrad_lite.optim import Optimizer

Holder = TypeVar("Holder", bound=Module | Optimizer)

VERSION_KEY, VERSION = "tinygrad_lite_format", "1"
CHECKSUM_KEY = "tinygrad_lite_crc32"
FROZEN_KEY = "tinygrad_lite_frozen"  # without it, a file may lack what the first release missed
_LISTED_TWICE = (
    "load: the optimiser was given a parameter twice, so the states at {} may have gone to the "
    "wrong ones: parameters() now finds those in dataclasses, as it did not when this file was "
    "saved. List each parameter once, in the order that it had then, and load again."
)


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

    metadata = {VERSION_KEY: VERSION, CHECKSUM_KEY: _checksum(state), FROZEN_KEY: "saved"}
    content = serialize(state, metadata)
    prefix = f".{zlib.crc32(os.fsencode(target.name)):08x}"  # the name itself may be too long
    while True:
        draft = target.with_name(f"{prefix}-{uuid.uuid4().hex}.partial")
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
            break
        except FileNotFoundError:
            continue  # another save to this path has finished first, and cleared the draft
        finally:
            draft.unlink(missing_ok=True)
    for leftover in target.parent.glob(f"{prefix}-*.partial"):  # of saves that were killed
        with contextlib.suppress(OSError):
            leftover.unlink()


def load(model: Holder, path: str | os.PathLike[str], *, strict: bool = True) -> Holder:
    """Fill a model or an optimiser from a file, all of it or none, and return it.

    With `strict=False` a model takes the names that it shares with the file and keeps the rest.
    """
    _check_holder("load", model)
    is_partial = not strict and isinstance(model, Module)
    needs = {name for name, _ in members(model, every_name=True)} if is_partial else None
    state, metadata = _read(Path(path).expanduser(), needs)
    is_early = FROZEN_KEY not in metadata
    try:
        if not isinstance(model, Module):
            model.load_state_dict(model._renumbered(state, may_end_early=is_early))
            if is_early and model._unsure_at and vars(model.state[0]):
                warnings.warn(_LISTED_TWICE.format(sorted(model._unsure_at)[:8]), stacklevel=2)
        elif is_partial and state.keys().isdisjoint(model._saved(state)):
            raise ValueError(f"it shares no name with this {type(model).__name__}")
        elif is_partial:
            model.load_state_dict(state, strict=False)
        else:
            lacking = _held_in_records(model, state) if is_early else {}
            model.load_state_dict(lacking | state)
            warn_of_lacking(list(lacking), stacklevel=3)
    except ValueError as error:
        raise ValueError(f"load: {path}: {error}") from None
    return model


def _held_in_records(model: Module, state: dict[str, Any]) -> dict[str, Any]:
    """What `state` lacks because the first release did not look into dataclasses and namespaces."""
    saved = model._saved()
    found = {item for _, item in members(model, opens=lambda _: False) if isinstance(item, Value)}
    found.update(saved[name] for name in state if name in saved)
    return {name: value.numpy() for name, value in saved.items() if value not in found}


def _read(path: Path, needs: set[str] | None) -> tuple[dict[str, Any], dict[str, str]]:
    """The tensors and the metadata. One of a dtype that NumPy lacks is skipped unless needed."""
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
            state = {}
            for name in file.keys():  # noqa: SIM118
                dtype = file.get_slice(name).get_dtype()
                if re.fullmatch(r"BOOL|[FIU](8|16|32|64)", dtype):
                    state[name] = file.get_tensor(name)
                elif needs is None or name in needs:
                    raise ValueError(
                        f"load: {path} holds {name} as {dtype}, a dtype that NumPy lacks, so "
                        "nothing was loaded. Save it as float32."
                    )
    except SafetensorError as error:
        raise ValueError(
            f"load: {path} is damaged or not a safetensors file ({error}), so nothing was loaded. "
            "From PyTorch, write it with safetensors.torch.save_file, not torch.save."
        ) from None
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != _checksum(state):
        raise ValueError(
            f"load: {path} is damaged: its numbers have changed since it was saved, so nothing was "
            f"loaded. If you edited it on purpose, remove {CHECKSUM_KEY} from its metadata."
        )
    return state, metadata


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
