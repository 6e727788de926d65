"""Weight files: named arrays and JSON settings in one safetensors file, which cannot hold code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sandi_sc._files import PathLike, replacing


def save_weights(
    path: PathLike, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any], *, kind: str, version: int
) -> None:
    """Write a file of this `kind` and format `version`; a failure leaves any earlier file as it was."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(settings)
    metadata = {"kind": kind, "version": str(version), "settings": text, "sha256": _digest(arrays, text)}
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, metadata))


def load_weights(path: PathLike, *, kind: str, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read the arrays and settings of a file of this `kind`, in format `version` or an older one."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind or not metadata.get("version", "").isdecimal():
                raise ValueError(f"{path} is not a sandi_sc {kind} file.")
            if int(metadata["version"]) > version:
                raise ValueError(
                    f"{path} has {kind} format {metadata['version']}, newer than this sandi_sc reads ({version}). "
                    "Upgrade sandi_sc."
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a sandi_sc {kind} file ({error}).") from error
    if metadata.get("sha256") != _digest(arrays, metadata.get("settings", "")):
        raise ValueError(f"{path} is damaged: its content does not match its checksum.")
    return arrays, json.loads(metadata["settings"])


def _digest(arrays: Mapping[str, np.ndarray], settings: str) -> str:
    digest = hashlib.sha256(settings.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}{arrays[name].dtype}".encode() + arrays[name].tobytes())
    return digest.hexdigest()
