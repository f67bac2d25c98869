"""What the cache holds for one item."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Details = list[dict[str, Any]]
"""For each row that an item gives, the fields of `Item` that were learnt by reading the file."""


def pack(details: Details, embeddings: np.ndarray) -> bytes:
    """A cache entry: one line of JSON, then the rows, little-endian."""
    numbers = embeddings.astype(embeddings.dtype.newbyteorder("<"))
    return json.dumps(details).encode() + b"\n" + numbers.tobytes()


def unpack(entry: bytes, dtype: DTypeLike = np.float32) -> tuple[Details, np.ndarray]:
    line, _, numbers = entry.partition(b"\n")
    details = json.loads(line)
    return details, np.frombuffer(numbers, np.dtype(dtype).newbyteorder("<")).reshape(
        len(details), -1
    )
