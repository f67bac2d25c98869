"""Naming by the screenful, and correcting events, counts and zones, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from relevance_gpu import RelevanceDetector, export_run

from .browsing import click, drag, on_stage, press, shown, table


def names(site):
    return {row["id"]: row["answer_class"] for row in site.results() if row["answer_class"]}


@pytest.fixture
def few(site):
    """Twenty cars, six birds and six trees. The model knows the first two."""
    site.triage(site.batch.take([*range(50, 76), *range(90, 96)]))


@pytest.mark.usefixtures("few")
def test_one_key_confirms_a_screenful_but_for_what_was_picked_out(site, page, review):
    review()
    press(page, "0")
    cars, birds, trees = (page.locator(".group").nth(n) for n in range(3))
    assert [len(shown(group)) for group in (cars, birds, trees)] == [20, 6, 4]
    expect(page.locator("#confirm")).to_contain_text("Confirm 26 names")
    odd, other = shown(cars)[:2]
    page.get_by_title(odd, exact=True).click()
    page.get_by_title(other, exact=True).hover()
    page.get_by_title(other, exact=True).get_by_role("button", name="✎").click()
    click(page, "bird")
    trees.get_by_role("button", name="Name").click()
    page.keyboard.type("<b>oak")
    press(page, "Enter")
    trees.get_by_role("button", name="matters").click()
    expect(trees.locator("h2")).to_contain_text("<b>oak")
    expect(page.locator("#confirm")).to_contain_text("Confirm 29 names")
    expected = dict.fromkeys(shown(cars)[2:], "car") | dict.fromkeys([other, *shown(birds)], "bird")
    expected |= dict.fromkeys(shown(trees), "<b>oak")
    assert not names(site)

    press(page, "Enter", "Enter")
    assert names(site) == expected
    assert RelevanceDetector.load(site.model).relevant == ["car"]
    expect(page.locator(".group h2")).to_have_text(["<b>oak2"])
    expect(page.locator("#intro")).to_contain_text(re.compile(r"29 named, and 3 \w+ to go"))
    page.wait_for_timeout(800)
    click(page, "Confirm")
    assert shown(page) == [odd]
    expect(page.locator(".group h2")).not_to_contain_text("car")
    press(page, "u", "u")
    assert not names(site) and len(shown(page)) == 30


def events(site):
    """By its first picture's number, the events of the objects in the left box."""
    rows = [row for row in table(site.run / "objects.csv") if float(row["left"]) < 1000]
    return {int(re.findall(r"\d+", row["id"])[0]): row["event"] for row in rows}


def open_left_object(page):
    press(page, " ")
    expect(page.locator(".boxes .box")).to_have_count(2)
    if "1400" in page.inner_text(".facts"):
        press(page, "o")
    expect(page.locator(".facts")).to_contain_text("200, 200")
    expect(page.locator(".frame")).to_have_count(5)


def test_an_event_is_split_joined_and_counted_in_the_whole_frame(site, footage, page, review):
    review()
    open_left_object(page)
    page.locator(".frame").nth(0).click()
    expect(page.get_by_role("button", name="Split here")).to_be_disabled()
    page.locator(".frame").nth(3).click()
    click(page, "Split here")
    at = int(re.findall(r"\d+", page.inner_text("#enlarged h2"))[0])
    assert events(site)[at - 1] != events(site)[at] == events(site)[at + 1]
    expect(page.locator(".frame")).to_have_count(2)
    for frames in ("×3", "×2"):
        expect(page.locator(".tile .frames", has_text=frames)).to_have_count(1)

    press(page, "g")
    page.locator(f".neighbour[title$='/{at - 1}.jpg']:has(img[src*='box=200'])").click()
    expect(page.locator(".frame")).to_have_count(5)
    assert events(site)[at - 1] == events(site)[at]

    press(page, "t")
    page.keyboard.type("12")
    press(page, "Enter")
    expect(page.get_by_role("button", name="Count: 12")).to_be_visible()
    export_run(site.run, "sites", out := site.model.with_name("sites.csv"))
    assert max(int(row["most_at_once"]) for row in table(out)) == 12


def test_a_zone_is_dragged_shown_and_undone(site, footage, page, review):
    review("#camera=north")
    open_left_object(page)
    press(page, "i")
    drag(page, *on_stage(page, (100, 100, 700, 700), (2400, 1600)))
    expect(page.locator("#status")).to_contain_text("takes out 75 objects")
    expect(page.locator(".box.zone")).to_have_count(1)
    left = {row["id"][:5] for row in table(site.run / "objects.csv") if row["left"] == "200"}
    assert left == {"south"}
    press(page, "u")
    expect(page.locator(".box.zone")).to_have_count(0)
    assert len(table(site.run / "objects.csv")) == 300
