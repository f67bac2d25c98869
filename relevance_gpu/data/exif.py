"""When and where a photograph was taken, from its EXIF tags, maker notes or XMP."""

import re
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from relevance_gpu.data.maker_notes import time_in_notes
from relevance_gpu.data.xmp import properties

_MALFORMED = (KeyError, TypeError, ValueError, ArithmeticError)
_NO_FIX = ("v", "invalid")  # EXIF's "measurement void", and DJI's word for it


def time_and_place(image: Image.Image) -> dict[str, Any]:
    """Those of `time`, `latitude` and `longitude` that the picture states, and states validly."""
    return facts_in_tags(image.getexif(), image.info.get("xmp"))


def facts_in_tags(exif: Image.Exif, packet: bytes | str | None) -> dict[str, Any]:
    """`time_and_place`, for tags and an XMP packet that were read without opening an image."""
    xmp = properties(packet)
    tags = {**exif, **exif.get_ifd(IFD.Exif)}
    return _time(tags, xmp) | _place(exif.get_ifd(IFD.GPSInfo), xmp)


def facts_in_sidecar(path: str) -> dict[str, Any]:
    """`time_and_place`, from the .xmp file that a photo manager keeps beside a picture."""
    with suppress(OSError):
        return facts_in_tags(Image.Exif(), Path(path).read_bytes())
    return {}


def iso_time(text: str) -> str | None:
    """A time written year first, as EXIF or ISO 8601 does, in ISO 8601; None if it is no time."""
    with suppress(ValueError):
        iso = re.sub(r"^(\d{4})[:/](\d\d)[:/](\d\d)", r"\1-\2-\3", text.strip())
        if ":" in iso:  # a date alone would pass for midnight
            return datetime.fromisoformat(iso).isoformat()
    return None


def position(latitude: float, longitude: float) -> dict[str, float]:
    """The two as fields of `Item`, or nothing if they are no place on Earth."""
    no_fix = latitude == longitude == 0  # what a drone writes before it finds satellites
    if abs(latitude) <= 90 and abs(longitude) <= 180 and not no_fix:
        return {"latitude": round(latitude, 7), "longitude": round(longitude, 7)}
    return {}


def _time(tags: dict[int, Any], xmp: dict[str, str]) -> dict[str, str]:
    def spellings(date_tag: int, zone_tag: int) -> list[str]:
        date = _text(tags.get(date_tag))[:19]
        zone = _text(tags.get(zone_tag) or tags.get(Base.OffsetTimeOriginal)).strip(" :")
        return [date + zone, date] if date else []

    written = [  # the most telling first
        *spellings(Base.DateTimeOriginal, Base.OffsetTimeOriginal),
        *spellings(Base.DateTimeDigitized, Base.OffsetTimeDigitized),
        time_in_notes(tags.get(Base.MakerNote)),
        xmp.get("datetimeoriginal", ""),
        *spellings(Base.DateTime, Base.OffsetTime),  # an editor sets it when it saves the file
        xmp.get("datecreated", ""),
        xmp.get("createdate", ""),
    ]
    return next(({"time": time} for time in map(iso_time, written) if time), {})


def _place(gps: dict[int, Any], xmp: dict[str, str]) -> dict[str, float]:
    # A receiver that has lost its satellites repeats the last position that it knew.
    if any(_text(s).lower() in _NO_FIX for s in (gps.get(GPS.GPSStatus), xmp.get("gpsstatus"))):
        return {}
    for read, source in ((_exif_position, gps), (_xmp_position, xmp)):
        with suppress(*_MALFORMED):
            if found := position(*read(source)):
                return found
    return {}


def _exif_position(gps: Any) -> tuple[float, float]:
    return (
        _degrees(gps[GPS.GPSLatitude], _text(gps[GPS.GPSLatitudeRef])),
        _degrees(gps[GPS.GPSLongitude], _text(gps[GPS.GPSLongitudeRef])),
    )


def _xmp_position(xmp: Any) -> tuple[float, float]:
    latitude = xmp.get("gpslatitude") or xmp["latitude"]
    # Some of DJI's cameras misspell the name.
    longitude = xmp.get("gpslongitude") or xmp.get("gpslongtitude") or xmp["longitude"]
    return (
        _written_degrees(latitude, xmp.get("gpslatituderef", "")),
        _written_degrees(longitude, xmp.get("gpslongituderef", "")),
    )


def _written_degrees(text: str, hemisphere: str) -> float:
    """The standard writes `33,51.6S`. Drones write `-33.86`, or ratios as EXIF does."""
    if re.fullmatch(r"[-+]?\d+,\d{3,}", text):  # a decimal comma
        text = text.replace(",", ".")
    parts = re.findall(r"\d+(?:/\d+|\.\d*)?(?:[eE][-+]?\d\d?\b)?", text)
    if not 1 <= len(parts) <= 3:
        raise ValueError(text)
    if letter := re.search(r"^[NSEW]|[NSEW]$", text.upper()):
        hemisphere = letter[0]
    return _degrees(map(Fraction, parts), "S" if text.startswith("-") else hemisphere)


def _degrees(angle: Any, hemisphere: str) -> float:
    """Signed degrees, from degrees, minutes and perhaps seconds."""
    sign = -1 if hemisphere[:1].upper() in ("S", "W") else 1
    return sign * sum(float(part) / 60**place for place, part in enumerate(angle))


def _text(value: Any) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
    return text.strip(" \0")
