"""The contact sheet that shows what was taken from each example, so that a wrong crop is seen."""

from PIL import Image, ImageDraw

from relevance_gpu.data.images import open_picture
from relevance_gpu.data.records import Item
from relevance_gpu.errors import InputError
from relevance_gpu.finders.boxes import placed

MOST_PICTURES = 200

_CELL, _CAPTION, _GAP, _COLUMNS = (300, 225), 18, 6, 5
_INK, _BOX = "#222222", "#ffd400"


def contact_sheet(examples: list[Item]) -> Image.Image:
    """Each example's picture, with its boxes and its name. Of very many, an even sample."""
    pictures: dict[str, list[Item]] = {}
    for item in examples:
        pictures.setdefault(item.id, []).append(item)
    shown = list(pictures.values())[:: -(-len(pictures) // MOST_PICTURES)]
    width, height = _CELL[0] + _GAP, _CELL[1] + _CAPTION + _GAP
    size = width * min(len(shown), _COLUMNS) + _GAP, height * -(-len(shown) // _COLUMNS) + _GAP
    sheet = Image.new("RGB", size, "white")
    for number, items in enumerate(shown):
        row, column = divmod(number, _COLUMNS)
        sheet.paste(_cell(items), (_GAP + column * width, _GAP + row * height))
    return sheet


def _cell(items: list[Item]) -> Image.Image:
    cell = Image.new("RGB", (_CELL[0], _CELL[1] + _CAPTION), "white")
    draw = ImageDraw.Draw(cell)
    draw.text((0, _CELL[1] + 2), _caption(items[0].id), _INK, font_size=12)
    try:
        with open_picture(items[0]) as picture:
            small, (width, height) = picture.read(None, max(_CELL)).copy(), picture.size
    except (InputError, OSError):
        return cell
    small.thumbnail(_CELL)
    cell.paste(small)
    for item in items:
        left, top, right, bottom = item.box or (0, 0, width, height)
        shares = (left / width, top / height, right / width, bottom / height)
        draw.rectangle(placed(shares, (0, 0, *small.size))[0], outline=_BOX, width=2)
    return cell


def _caption(id_: str) -> str:
    text = " ".join(id_.encode(errors="replace").decode().split())
    return text if len(text) <= 44 else f"{text[:24]}...{text[-17:]}"
