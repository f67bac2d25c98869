"""Tensors and JSON in one safetensors file, with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from safetensors.torch import load_file
from torch import Tensor

from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write


def write_archive(
    path: str | Path, kind: str, version: int, tensors: dict[str, Tensor], fields: dict[str, Any]
) -> None:
    """Replace `path` atomically. The same content gives the same bytes."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    header = {"format": kind, "version": version, "fields": fields}
    header["sha256"] = _checksum(tensors, json.loads(json.dumps(fields)))
    with atomic_write(path) as scratch:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}  # may share memory
        scratch.write_bytes(save(arrays, {"relevance_gpu": json.dumps(header)}))


def read_archive(
    path: str | Path, kind: str, version: int
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, on the CPU, and the fields of a `kind` file of at most that `version`."""
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file at {path}. Check the path.")
    header = read_header(path, "relevance_gpu", f"a {kind} file")
    if header.get("format") == kind and header["version"] > version:
        raise InputError(
            f"{path} has format {header['version']}. Upgrade relevance-gpu to open it."
        )
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}  # off the map
    fields = header.get("fields", {})
    if header.get("format") != kind or header.get("sha256") != _checksum(tensors, fields):
        raise _damaged(path, f"a {kind} file")
    return tensors, fields


def read_header(path: str | Path, key: str, what: str) -> dict[str, Any]:
    """The JSON that a safetensors file keeps under `key`. It always has a `version`."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[key])
        return header | {"version": int(header["version"])}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, what) from error


def _damaged(path: str | Path, what: str) -> InputError:
    return InputError(f"{path} is damaged, or is not {what}. Restore it or make it again.")


def _checksum(tensors: dict[str, Tensor], fields: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().data)
    return digest.hexdigest()
