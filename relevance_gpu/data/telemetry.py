"""The time and position that a drone writes into each subtitle of its video."""

import math
import re
from contextlib import suppress
from datetime import datetime

from relevance_gpu.data.exif import position

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_TIME = re.compile(
    r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T]+(\d\d?):(\d\d):(\d\d)(?:[.,:](\d{3})(?:,?(\d{3}))?)?"
)
_LATITUDE = re.compile(rf"\blatitude\s*:\s*({_NUMBER})", re.IGNORECASE)
# Older drones misspell it. A number that nothing follows was cut short.
_LONGITUDE = re.compile(rf"\blong(t?)itude\s*:\s*({_NUMBER})[]\s,]", re.IGNORECASE)
_ANGLE = rf"\s*(?:([NSEW])\s*:\s*)?({_NUMBER})\s*([NSEW])?\s*"
_TUPLE = re.compile(rf"\b(?:GPS|RTK)\s*\({_ANGLE},{_ANGLE}(?:,\s*([^)]*))?\)")


def time_in(text: str) -> datetime | None:
    """The drone's own clock, which has no time zone."""
    if found := _TIME.search(text):
        year, month, day, hour, minute, second, milli, micro = map(int, found.groups("0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, 1000 * milli + micro)
    return None


def position_in(text: str) -> dict[str, float]:
    """`latitude` and `longitude`, or nothing where the drone had no fix."""
    if (north := _LATITUDE.search(text)) and (east := _LONGITUDE.search(text)):
        latitude, longitude = float(north[1]), float(east[2])
        # One firmware of the Mavic Air 2 wrote radians. As degrees, they all lie in open sea.
        if east[1] and abs(latitude) <= math.pi / 2 and abs(longitude) <= math.pi:
            return position(math.degrees(latitude), math.degrees(longitude))
        return position(latitude, longitude)
    if not (found := _TUPLE.search(text)):
        return {}
    sides = found[1] or found[3], found[4] or found[6]  # Autel gives the hemispheres
    first, second = (
        -abs(float(angle)) if side in ("S", "W") else float(angle)
        for side, angle in zip(sides, (found[2], found[5]), strict=True)
    )
    # Most models write longitude, latitude and satellites. Those that end with a height, such as
    # the Matrice 300, put the latitude first.
    height_last = re.fullmatch(r"-?\d+\.\d+M?", found[7] or "")
    if sides[0] in ("N", "S") or (height_last and not sides[0]):
        first, second = second, first
    return position(second, first) or position(first, second)
