"""What a person does with a page, and reads from it."""

import csv
import re

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


def settle(page):
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def shown(scope, which=""):
    return scope.locator(f".tile{which}").evaluate_all("tiles => tiles.map(tile => tile.title)")


def selected(page):
    return page.locator(".tile.selected").get_attribute("title")


def counts(page):
    buckets = ("OOD_R", "ID_R", "OOD_I", "ID_I")
    return {bucket: int(page.inner_text(f"#tab-{bucket} strong")) for bucket in buckets}


def click(page, name):
    """Press the last button of that name, which is the one in the topmost dialog."""
    page.get_by_role("button", name=re.compile(f"^{name}")).last.click()
    settle(page)


def slide(page, share):
    """Put the slider that far along, and return the threshold that the page then gives."""
    slider = page.locator("#threshold")
    slider.fill(str(round(share * int(slider.get_attribute("max")))))
    settle(page)
    return float(page.inner_text("#threshold-value"))


def export(page, *choices):
    page.click("#export")
    for choice in choices:
        page.get_by_label(re.compile(f"^{choice}")).check()
    click(page, "Export")


def name_as(page, name):
    page.keyboard.type(f"c{name}")
    press(page, "Enter")


def on_stage(page, box, size):
    """Where a box of the enlarged picture, which has that size, is on the screen."""
    picture = page.locator(".whole").bounding_box()
    corner, scale = (picture["x"], picture["y"]) * 2, picture["width"] / size[0]
    return [start + scale * side for start, side in zip(corner, box, strict=True)]


def corners(locator):
    box = locator.bounding_box()
    return [box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]]


def drag(page, left, top, right, bottom):
    page.mouse.move(left, top)
    page.mouse.down()
    page.mouse.move(right, bottom, steps=3)
    page.mouse.up()
    settle(page)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
