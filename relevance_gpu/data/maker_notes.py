"""The time in a Reconyx camera's maker notes. Many of its models write it nowhere else.

The layouts are those that ExifTool documents.
"""

import struct
from contextlib import suppress
from datetime import datetime

# How the notes start, where the time is, its binary layout, and whether the month precedes the day.
_LAYOUTS = (
    (b"\x01\xf1", 22, "<6H", True),  # RapidFire and HyperFire
    (b"\x01\xf1", 22, ">6H", True),  # the same, after a program has swapped the bytes
    (b"RECONYXUF\0", 59, "<5BH", False),  # UltraFire
    (b"RECONYXH2\0", 62, "<6H", True),  # HyperFire 2, as a real camera's pictures have it
    (b"RECONYXH2\0", 62, "<6H", False),  # and as ExifTool has it
    (b"RECONYXMF\0", 78, "<6H", True),  # MicroFire
    (b"RECONYXHF4K\0", 47, "<5BH", False),  # HyperFire 4K
)
_YEARS = range(1990, 2200)


def time_in_notes(notes: object) -> str:
    """The time in ISO 8601, or "" if the notes are another maker's or hold none."""
    for start, offset, layout, month_first in _LAYOUTS:
        if isinstance(notes, bytes) and notes.startswith(start):
            with suppress(struct.error, ValueError):
                second, minute, hour, day, month, year = struct.unpack_from(layout, notes, offset)
                if month_first:
                    day, month = month, day
                if year in _YEARS:
                    return datetime(year, month, day, hour, minute, second).isoformat()
    return ""
