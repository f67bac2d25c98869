"""The model inside a Lightning checkpoint of `RelevanceModule`."""

import pickle
import zipfile
from pathlib import Path

import torch

from relevance_gpu.errors import InputError
from relevance_gpu.store.model import State


def is_checkpoint(path: str | Path) -> bool:
    return zipfile.is_zipfile(path)


def read_checkpoint(path: str | Path) -> State:
    """No code in the file is ever run."""
    try:
        state = torch.load(path, "cpu", weights_only=True)["state_dict"]["_extra_state"]
        return {"tensors": state["tensors"], "fields": state["fields"]}
    except (RuntimeError, pickle.UnpicklingError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is neither a model nor a checkpoint of RelevanceModule."
        ) from error
