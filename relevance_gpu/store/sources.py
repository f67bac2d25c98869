"""What a stored picture's id and path say of its file, its source and its camera."""

import re
from pathlib import Path, PurePosixPath

from relevance_gpu.data.records import Item


def file_of(id_: str) -> str:
    """The file in an id, which may be that of a video's frame."""
    return re.sub(r"#t=[\d.]+$", "", id_).removeprefix("./")


def source_of(item: Item) -> Path | None:
    """The folder that the picture's id starts from, if it came from one."""
    path, name = Path(item.path or ""), PurePosixPath(file_of(item.id))
    if path.name != name.name or len(name.parts) >= len(path.parts):
        return None
    return path.parents[len(name.parts) - 1]


def camera_of(item: Item, level: int | None = None) -> str:
    """The camera that the source names, or else the picture's folder, down to a `level`."""
    if item.group and level is None:
        return item.group
    folder = PurePosixPath(*PurePosixPath(item.id).parent.parts[:level])
    if folder.parts:
        return str(folder)
    return (source_of(item) or Path()).name or "camera"
