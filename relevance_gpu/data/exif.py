"""When and where a photograph was taken, from its EXIF tags."""

from datetime import datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

_MALFORMED = (KeyError, TypeError, ValueError, ZeroDivisionError)


def time_and_place(image: Image.Image) -> dict[str, Any]:
    """Those of `time`, `latitude` and `longitude` that the picture states, and states validly."""
    exif = image.getexif()
    return _time({**exif, **exif.get_ifd(IFD.Exif)}) | _place(exif.get_ifd(IFD.GPSInfo))


def _time(tags: dict[int, Any]) -> dict[str, str]:
    try:
        text = (tags.get(Base.DateTimeOriginal) or tags[Base.DateTime])[:19]
        offset = str(tags.get(Base.OffsetTimeOriginal, "")).strip(" :\0")  # blank if unknown
        time = datetime.strptime(text + offset, "%Y:%m:%d %H:%M:%S" + ("%z" if offset else ""))
    except _MALFORMED:
        return {}
    return {"time": time.isoformat()}


def _place(gps: dict[int, Any]) -> dict[str, float]:
    try:
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef])
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef])
    except _MALFORMED:
        return {}
    no_fix = latitude == longitude == 0  # what a drone writes before it has found satellites
    valid = abs(latitude) <= 90 and abs(longitude) <= 180 and not no_fix
    return {"latitude": latitude, "longitude": longitude} if valid else {}


def _degrees(angle: Any, hemisphere: str) -> float:
    degrees, minutes, seconds = map(float, angle)
    sign = -1 if hemisphere[:1] in ("S", "W") else 1
    return round(sign * (degrees + minutes / 60 + seconds / 3600), 7)
