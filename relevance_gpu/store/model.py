"""The model file: a detector's state, and how each earlier format becomes today's."""

from pathlib import Path
from typing import Any

import torch

from relevance_gpu.store.archive import read_archive, write_archive

FORMAT = ("relevance-gpu model", 3)

State = dict[str, Any]
"""`tensors`, a dict of them by name, and `fields`, which is JSON."""


def write_model(path: str | Path, state: State) -> None:
    write_archive(path, *FORMAT, state["tensors"], state["fields"])


def read_model(path: str | Path) -> State:
    tensors, fields = read_archive(path, *FORMAT)
    return {"tensors": tensors, "fields": fields}


def upgraded(state: State) -> State:
    """`state` in today's format. A `state_dict` has no version, so the tensors' names tell it.

    Format 1 called the answers `feedback` and `replies`, and did not keep where a row came from.
    It had no words for what does not matter, and no corrected examples. It named the default
    scorer as a `distance`. Formats 1 and 2 had no vocabulary, and no calibrated distances.
    """
    tensors, fields = dict(state["tensors"]), state["fields"]
    if "feedback" in tensors:
        tensors["answered"], tensors["answered_yes"] = map(tensors.pop, ("feedback", "replies"))
        known = len(tensors["known"])
        added = known - fields["history"][0]["known"] if fields["history"] else 0
        for name, count in (("answered", len(tensors["answered"])), ("added", added)):
            tensors[f"{name}_origins"] = torch.zeros(count, 5, dtype=torch.int64)
    if (settings := fields["settings"]).get("distance") == "scene":
        fields = fields | {"settings": settings | {"scorer": "scene", "distance": "wasserstein"}}
    fields = fields | {"settings": {"calibrated": False} | fields["settings"]}
    tensors.setdefault("negative_prompts", tensors["prompts"][:0])
    tensors.setdefault("replaced", tensors["known"][:0])
    tensors.setdefault("texts", tensors["known"][:0, :0])
    return {"tensors": tensors, "fields": {"vocabulary": None, "phrases": [[], []]} | fields}
