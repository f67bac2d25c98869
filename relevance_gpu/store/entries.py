"""What the cache holds for one item."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Details = dict[str, Any]
"""The fields of `Item` that were learnt by reading its file."""


def pack(details: Details, row: np.ndarray) -> bytes:
    """A cache entry: one line of JSON, then the row, little-endian."""
    return json.dumps(details).encode() + b"\n" + row.astype(row.dtype.newbyteorder("<")).tobytes()


def unpack(entry: bytes, dtype: DTypeLike = np.float32) -> tuple[Details, np.ndarray]:
    line, _, numbers = entry.partition(b"\n")
    return json.loads(line), np.frombuffer(numbers, np.dtype(dtype).newbyteorder("<"))
