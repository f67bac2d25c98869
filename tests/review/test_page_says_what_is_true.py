"""A button does what it says, a key answers the next thing, and a page's words are true."""

import re
from dataclasses import replace
from threading import Lock

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from relevance_gpu.data.records import Item
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pages.search import Found, write_search
from relevance_gpu.review.server import create_app
from relevance_gpu.sharing.keep import Keep

from .browsing import (
    click,
    corners,
    counts,
    export,
    name_as,
    press,
    selected,
    settle,
    shown,
    slide,
    table,
)

PAIRS = [(0, "a"), (100, "a"), (101, "b"), (250, "b")]
"""Rows of the day, and a picture for each."""


def button_of(page):
    return page.locator(".group").first.get_by_role("button", name=re.compile("^Yes to"))


def test_a_groups_button_answers_as_many_as_it_says_before_and_after_an_undo(site, page, review):
    site.triage(independent=True, threshold=0.0)  # large groups, most of which is hidden
    review()
    label = button_of(page).inner_text()
    count = int(re.search(r"\d+", label)[0])
    assert count > page.locator(".group").first.locator(".tile").count()
    button_of(page).click()
    settle(page)
    assert len(site.saved_answers()) == count
    press(page, "u")
    assert button_of(page).inner_text() == label
    page.wait_for_timeout(800)
    button_of(page).click()
    settle(page)
    assert len(site.saved_answers()) == count


def test_a_group_is_its_own_thumbnails_and_its_hidden_members_and_no_others(site, begin):
    """After a drawn box or an answer, a group's number may have come to mean other objects."""
    site.triage(independent=True, threshold=0.0)
    client = create_app(begin(), "t", Lock()).test_client()
    view = client.get("/t/view?tab=OOD_R").json
    group = view["groups"][0]
    rows = [image["row"] for image in group["images"]]
    which = {"tab": "OOD_R", "revision": view["revision"], "key": group["key"], "relevant": True}
    client.post("/t/group", json=which | {"rows": rows[:3], "shown": rows})
    assert len(site.saved_answers()) == 3 + group["count"] - len(rows)
    assert not site.saved_answers().keys() & rows[3:]


def test_a_key_after_the_last_answer_changes_nothing_until_a_tile_is_chosen(site, page, review):
    site.triage(site.batch.take([0, 1]), threshold=0.0, independent=True)
    review()
    press(page, "ArrowRight")
    last = selected(page)
    press(page, "y", "y", "n")
    assert site.answers() == {"tank/0.png": "yes", "tank/1.png": "yes"}
    expect(page.locator("#groups")).to_be_visible()
    press(page, "ArrowRight", "n")
    assert site.answers()[last] == "no"


def test_an_export_follows_the_filters_unless_that_is_unticked(site, footage, page, review):
    review("#tab=OOD_R&camera=north")
    export(page, "counts")
    assert {row["camera"] for row in table(site.run / "counts-1.csv")} == {"north"}
    page.click("#export")
    page.get_by_label("Only what the filters show: north").uncheck()
    page.get_by_label(re.compile("^counts")).check()
    click(page, "Export")
    assert {row["camera"] for row in table(site.run / "counts-2.csv")} == {"north", "south"}


def test_undo_says_when_the_last_change_is_another_tabs(site, page, review, browser):
    review()
    press(page, "y")
    (other := browser.new_page()).goto(page.url)
    settle(other)
    press(other, "n")
    other.close()
    press(page, "u")
    expect(page.locator("#status")).to_contain_text("Nothing was undone")
    expect(page.locator("#undo")).to_contain_text("from another tab")
    assert len(site.saved_answers()) == 2
    press(page, "u")
    assert list(site.saved_answers().values()) == [1]


def test_an_object_that_is_named_again_leaves_its_old_class(site, begin):
    session = begin()
    session.name_class("tnak", np.array([0]))
    session.name_class("van", np.array([1, 30, 31]))
    session.answer([100], False)
    session.name_class("tank", np.array([0, 1]))
    detector = RelevanceDetector.load(site.model)
    counts = torch.bincount(detector.known_labels).tolist()
    assert dict(zip(detector.classes, counts, strict=True)) == {
        "bird": 60,
        "car": 60,
        "van": 2,
        "tank": 2,
    }
    shown = {(e["label"], e["id"]) for e in session.viewer.examples if e["row"] >= 120}
    assert shown == {(kind, f"{kind}/{n}.png") for kind in ("van", "tank") for n in (0, 1)}
    assert site.saved_answers() == {100: 0}


def test_a_name_is_corrected_by_naming_again(page, review):
    review()
    name_as(page, "tnak")
    press(page, "7")
    named = shown(page)
    name_as(page, "tank")
    press(page, "r")
    expect(page.locator(".group h2")).to_have_text([re.compile("^Named tank")])
    assert sorted(shown(page)) == sorted(named)
    press(page, "8")
    expect(page.locator("#panels")).to_contain_text("tank")
    expect(page.locator("#panels")).not_to_contain_text("tnak")


def test_an_event_of_a_video_that_is_named_is_known_from_then_on(site, page, review):
    frames = [Item(f"clip.mp4#t={i}", seconds=float(i)) for i in range(300)]
    video = replace(site.batch, items=frames), torch.arange(300) // 10
    site.triage(*video)
    session = review()
    event = int(selected(page).partition("=")[2]) // 10
    press(page, "Space")
    name_as(page, "tank")
    press(page, "Escape", "r")
    own = {item.id for item in frames[10 * event : 10 * event + 10]}
    assert not own & set(shown(page))
    session.close()
    site.triage(*video)
    assert {row["bucket"] for row in site.results() if row["id"] in own} == {"ID_R"}


def test_a_no_in_the_whole_frame_reaches_the_pictures_row(site, footage, page, review):
    review()
    picture = selected(page)
    press(page, "Space")
    expect(page.locator(".boxes .box")).to_have_count(2)
    press(page, "o")
    press(page, "n")
    assert [row["answered_no"] for row in site.results() if row["id"] == picture] == ["1"]


@pytest.mark.parametrize("which", ["review", "report"])
def test_every_count_of_alerts_is_the_same_and_says_what_it_counts(
    site, footage, page, request, which
):
    request.getfixturevalue(which)()
    count = sum(row["alert"] == "true" for row in table(site.run / "objects.csv"))
    expect(page.locator("#tab-OOD_R")).to_contain_text(f"{count} events")
    expect(page.locator("#intro")).to_contain_text(f"{count} events")
    expect(page.locator("#threshold-alerts")).to_have_text(f"{count} alerts")
    expect(page.locator("#subtitle")).to_contain_text("150 images · an event is")


def test_the_count_of_alerts_says_that_it_ignores_a_filter(site, footage, page, review):
    review("#tab=OOD_R&camera=north")
    count = sum(row["alert"] == "true" for row in table(site.run / "objects.csv"))
    assert counts(page)["OOD_R"] < count
    expect(page.locator("#threshold-alerts")).to_have_text(f"{count} alerts in all")


def test_a_class_says_how_many_of_its_examples_it_shows(page, review):
    review("#tab=classes")
    first = page.locator(".class").first
    expect(first).to_contain_text(f"60 examples, showing {first.locator('.example').count()} ")


def test_no_tab_is_cut_off_on_a_laptop(footage, page, review):
    review()
    assert page.locator("#filters select").count() == 3
    assert page.evaluate("lists.scrollWidth - lists.clientWidth") == 0


def test_a_no_on_one_of_a_pictures_objects_shows_in_its_row(site, begin):
    boxes = [replace(site.batch.items[row], id=id_, box=(row, 0, row + 1, 9)) for row, id_ in PAIRS]
    batch = replace(site.batch.take([row for row, _ in PAIRS]), items=boxes)
    site.triage(batch, torch.arange(4), top=1)
    session = begin()
    session.answer([0], True)
    session.answer([1, 2], False)
    session.set_threshold(1.0)
    said = {row["id"]: (row["answer"], row["answered_no"]) for row in site.results()}
    assert said == {"a": ("yes", "1"), "b": ("no", "1")}


@pytest.mark.parametrize("which", ["review", "report"])
def test_names_are_on_the_thumbnails_the_groups_and_the_details(site, page, request, which):
    items = [replace(item, name=item.label, name_confidence=0.75) for item in site.batch.items]
    site.triage(replace(site.batch, items=items))
    request.getfixturevalue(which)()
    name = selected(page).split("/")[0]
    expect(page.locator(".tile.selected")).to_contain_text(name)
    expect(page.locator(".group h2").first).to_contain_text(re.compile(f"may be .*{name}"))
    expect(page.locator("#details")).to_contain_text(f"{name} (75% sure)")


def test_a_dot_on_the_reports_map_shows_its_own_picture_or_none(site, page, report):
    items = [replace(item, path=None) if n % 2 else item for n, item in enumerate(site.batch.items)]
    site.triage(replace(site.batch, items=items))
    report()
    layout = page.evaluate("JSON.parse(document.getElementById('data').textContent).map")
    left, top, right, _ = corners(page.locator("#map"))
    places = np.array(layout["positions"]) * (right - left) / 1000
    apart = np.sort(np.linalg.norm(places[:, None] - places, axis=2))[:, 1]
    alone = [n for n in np.argsort(-apart) if layout["rows"][n] % 2][:5]
    for point in alone:
        page.mouse.move(left + places[point, 0], top + places[point, 1])
        expect(page.locator("#peek b")).to_have_text(layout["ids"][point])


def test_the_report_says_what_it_lacks_and_calls_no_rejected_group_a_likeness(page, report):
    report()
    press(page, "3")
    expect(page.locator(".why").first).to_contain_text("Nearest known class")
    press(page, "Space")
    expect(page.locator(".notice")).to_contain_text("only this thumbnail")
    press(page, "?")
    expect(page.locator("#dialog")).not_to_contain_text("Step through")


@pytest.mark.parametrize("which", ["review", "report"])
def test_a_step_of_the_slider_is_one_alert_where_the_scores_crowd(site, page, request, which):
    request.getfixturevalue(which)()
    slide(page, 1)
    page.locator("#threshold").focus()
    seen = []
    while len(seen) < 40 and counts(page)["OOD_R"] < 6:
        press(page, "ArrowLeft")
        seen.append(counts(page)["OOD_R"])
    assert set(seen) - {0} == {1, 2, 3, 4, 5, 6}
    expect(page.locator("#threshold-alerts")).to_have_text("6 alerts")


@pytest.mark.parametrize("which", ["review", "report"])
def test_only_the_keys_that_do_something_in_this_run_are_listed(page, request, which):
    request.getfixturevalue(which)()
    press(page, "?")
    keys = set(page.locator("#dialog dt").all_inner_texts())
    assert {"J K", "B"} <= keys and not keys & {"Z", "O", "H", ", . P", "/", "[ ]"}


def test_footage_adds_the_keys_for_boxes_and_frames(footage, page, review):
    review()
    press(page, "?")
    assert {"Z", "O", "H", ", . P"} <= set(page.locator("#dialog dt").all_inner_texts())


def test_search_says_why_a_picture_is_missing(site, page, tmp_path):
    gone = replace(site.batch.items[0], path=str(tmp_path / "gone.png"))
    hits = [Found(str(site.run), 0, 0.9, item) for item in (gone, site.batch.items[1])]
    write_search(tmp_path / "hits", "a tank", hits, 2, Keep.of([]), torch.device("cpu"))
    page.goto((tmp_path / "hits" / "search.html").as_uri())
    expect(page.locator("li").first.locator("p")).to_contain_text("tank/0.png is gone")
    expect(page.locator("li img")).to_have_js_property("naturalWidth", 48)
