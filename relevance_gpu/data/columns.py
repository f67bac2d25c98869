"""The names that programs give to the same column. Each tuple is in order of preference."""

import re
from collections.abc import Mapping
from typing import Any

PATHS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imagefile")
FOLDERS = ("relativepath", "directory")  # Timelapse's and camtrapR's
LABELS = (
    *("label", "class", "category", "labels", "classname", "categoryname", "labelname"),
    *("species", "speciesname", "commonname", "scientificname", "taxon"),
)
CAMERAS = ("camera", "cameraid", "location", "deploymentid", "station")
SEQUENCES = ("seqid", "sequenceid", "sequence")

BLANKS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
"""What R, Excel, pandas and SQL write in an empty cell."""


def column(name: str) -> str:
    """A column's name, without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def first_of(row: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    """The cell under the first of `names` that the row has; None if it has none of them."""
    return next((row[name] for name in names if name in row), None)
