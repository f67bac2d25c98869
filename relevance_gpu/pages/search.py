"""What `search` writes: results.csv, and a page of the best hits that needs no script."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template

from relevance_gpu.data.records import Item
from relevance_gpu.data.thumbnails import data_urls
from relevance_gpu.ops.files import atomic_write, write_csv
from relevance_gpu.store.run import BOX
from relevance_gpu.store.tables import RESULTS_FILE

PAGE_FILE = "search.html"
_SHOWN = 300  # bounds the page's size, whatever --top is
_SIZE = 200
_FACTS = ("group", "time", "latitude", "longitude", "seconds", "path")


class Found(NamedTuple):
    run: str
    object: int
    similarity: float
    item: Item


def write_search(folder: Path, query: Item | str, found: Sequence[Found], searched: int) -> None:
    """Write what was `found` among `searched` objects for a picture or for words."""
    shown = found[:_SHOWN]
    template = (files("relevance_gpu.pages") / "assets" / "search.html").read_text("utf-8")
    page = Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        words=query if isinstance(query, str) else Path(query.path or query.id).name,
        picture=None if isinstance(query, str) else data_urls([query], _SIZE)[0],
        hits=list(zip(shown, data_urls([hit.item for hit in shown], _SIZE), strict=True)),
        count=len(found),
        searched=searched,
    )
    with atomic_write(folder / PAGE_FILE) as path:
        path.write_text(page, "utf-8", errors="backslashreplace")
        header = ("run", "id", "object", "similarity", *BOX, *_FACTS)
        write_csv(folder / RESULTS_FILE, header, map(_cells, found))


def _cells(hit: Found) -> list[object]:
    box, facts = hit.item.box or [None] * 4, [getattr(hit.item, name) for name in _FACTS]
    return [hit.run, hit.item.id, hit.object, round(hit.similarity, 6), *box, *facts]
