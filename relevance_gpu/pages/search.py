"""What `search` writes: results.csv, and a page of the best hits that needs no script."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import torch
from jinja2 import Template

from relevance_gpu.data.records import Item, why
from relevance_gpu.data.thumbnails import crop_of, data_url, data_urls
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import replacing, write_csv
from relevance_gpu.ops.outputs import table_of
from relevance_gpu.pages.private import blur_people
from relevance_gpu.pages.view import facts
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import BOX
from relevance_gpu.store.tables import RESULTS_FILE

PAGE_FILE = "search.html"
_SHOWN = 300  # bounds the page's size, whatever --top is
_SIZE = 200
_FACTS = ("group", "time", "latitude", "longitude", "seconds", "path")
_HEADER = ("run", "id", "object", "similarity", *BOX, *_FACTS)
SIGNATURES = {
    PAGE_FILE: "(?s)default-src 'none'.*<title>Like ",
    RESULTS_FILE: table_of(",".join(_HEADER)),
}


class Found(NamedTuple):
    run: str
    object: int
    similarity: float
    item: Item


def write_search(
    folder: Path,
    query: Item | str,
    found: Sequence[Found],
    searched: int,
    keep: Keep,
    device: torch.device,
) -> None:
    """Write what was `found` among `searched` objects for a picture or for words."""
    shown = found[:_SHOWN]
    images = [facts(hit.item) | _thumbnail(hit) for hit in shown]
    asked = [] if isinstance(query, str) else [facts(query) | {"src": data_urls([query], _SIZE)[0]}]
    hidden = None if keep.people else blur_people([*asked, *images], device)
    template = (files("relevance_gpu.pages") / "assets" / "search.html").read_text("utf-8")
    page = Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        words=query if isinstance(query, str) else Path(query.path or query.id).name,
        picture=asked and asked[0]["src"],
        hidden=hidden,
        hits=list(zip(shown, images, strict=True)),
        count=len(found),
        searched=searched,
    )
    with replacing(folder) as new:
        new(PAGE_FILE).write_text(page, "utf-8", errors="backslashreplace")
        write_csv(new(RESULTS_FILE), _HEADER, map(_cells, found))


def _thumbnail(hit: Found) -> dict[str, str]:
    """Its `src`, or else why it is `missing`."""
    try:
        return {"src": data_url(crop_of(hit.item, _SIZE, Pictures(Path(hit.run)).open))}
    except (InputError, OSError) as error:
        return {"missing": why(error)}


def _cells(hit: Found) -> list[object]:
    box, facts = hit.item.box or [None] * 4, [getattr(hit.item, name) for name in _FACTS]
    return [hit.run, hit.item.id, hit.object, round(hit.similarity, 6), *box, *facts]
