"""GeoJSON (RFC 7946): a point for each find, in WGS 84."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from relevance_gpu.data.geo import Point, lonlat
from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import Find, Findings, Record
from relevance_gpu.exports.form import ask
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import remark, summary, write_json
from relevance_gpu.store.run import BOX

GEOJSON_SIGNATURE = (
    r'^{"type": "FeatureCollection", "features": \[(\]|.*?"relevance": .*?"bucket": )'
)

Position = tuple[Point | None, str | None]
"""Longitude and latitude, and whether they are those of the object, picture or camera."""


def write_geojson(findings: Findings, out: Path, options: Options) -> str:
    """A find with no position keeps its feature, with the null geometry that the RFC provides."""
    features = [
        _feature(record, find, position)
        for record in findings.found
        for find, position in zip(record.finds, _positions(findings, record), strict=True)
    ]
    unplaced = sum(feature["geometry"] is None for feature in features)
    if features and unplaced == len(features):
        needs = ["each camera's latitude and longitude"]
        raise ask("No find has a position, so the map", needs, findings)
    write_json(out, {"type": "FeatureCollection", "features": features})
    return summary(findings.found, out) + remark(unplaced, "find", "With no position: {}.")


def _positions(findings: Findings, record: Record) -> list[Position]:
    item = record.item
    shared: Position = None, None
    if surveyed := findings.survey.camera(record.camera).position:
        shared = surveyed, "camera"
    elif item.longitude is not None and item.latitude is not None:
        shared = (item.longitude, item.latitude), "picture"
    boxes = [find.box for find in record.finds if find.box]
    centres = [((left + right) / 2, (top + bottom) / 2) for left, top, right, bottom in boxes]
    own: dict[Any, Position] = {}
    with suppress(InputError):  # the file is gone, and `position` will not say "object"
        if points := centres and lonlat(str(findings.pictures.original(item).path), centres):
            own = {box: (point, "object") for box, point in zip(boxes, points, strict=True)}
    return [own.get(find.box, shared) for find in record.finds]


def _feature(record: Record, find: Find, position: Position) -> dict[str, Any]:
    point, source = position
    return {
        "type": "Feature",
        # Seven decimals of a degree are about a centimetre.
        "geometry": point and {"type": "Point", "coordinates": [round(x, 7) for x in point]},
        "properties": {
            "id": record.item.id,
            "object": find.object,
            "class": find.label,
            **find.verdict,
            "camera": record.camera,
            "time": record.item.time,
            "position": source,
            **dict(zip(BOX, find.box or [None] * 4, strict=True)),
        },
    }
