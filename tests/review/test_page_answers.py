"""In a browser, an answer goes where it was meant, and the screen agrees with the disk."""

import errno
import re
from dataclasses import replace

import pytest
import torch
from playwright.sync_api import expect

from relevance_gpu.data.records import Item
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.store.notes import NOTES_FILE
from relevance_gpu.store.tables import Tables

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


@pytest.mark.parametrize(("tab", "typed"), [("OOD_R", "Bird"), ("OOD_I", "CAR ")])
def test_naming_into_a_class_keeps_its_spelling_and_relevance(site, page, review, tab, typed):
    review(f"#tab={tab}")
    name_as(page, typed)
    detector = RelevanceDetector.load(site.model)
    assert (detector.classes, detector.relevant) == (["bird", "car"], ["car"])
    assert {row["answer_class"] for row in site.results()} == {"", typed.strip().lower()}


def test_naming_offers_the_classes(site, page, review):
    review("#tab=OOD_I")
    press(page, "c")
    expect(page.locator(".offers button")).to_have_text(["car", "bird"])
    click(page, "bird")
    expect(page.get_by_label("This class matters")).not_to_be_checked()
    page.get_by_label("Only the selected one").check()
    first = selected(page)
    click(page, "Save")
    assert [row["id"] for row in site.results() if row["answer_class"] == "bird"] == [first]


@pytest.mark.parametrize("key", ["ArrowLeft", "7"])
def test_no_and_then_yes_are_about_the_same_tile(site, page, review, key):
    path = site.batch.items[0].path
    tiles = [Item(f"{i // 4}", path=path, box=(i % 4 * 9, 0, i % 4 * 9 + 9, 9)) for i in range(300)]
    site.triage(replace(site.batch, items=tiles), threshold=0.0)
    review()
    picture, box = selected(page), re.search(r"Box\s+(.*)", page.inner_text("#details"))[1]
    press(page, "n", key)
    press(page, "y")
    (yes,) = (row for row in table(site.run / "objects.csv") if row["answer"] == "yes")
    sides = ", ".join(yes[side] for side in ("left", "top", "right", "bottom"))
    assert (yes["id"], sides, yes["alert"]) == (picture, box, "true")


@pytest.mark.parametrize("cut", [{"top": 300}, {"threshold": 0.0}])
def test_a_no_is_neither_an_alert_nor_exported(site, page, review, cut):
    site.triage(**cut)
    review()
    first, alerts = selected(page), counts(page)["OOD_R"]
    press(page, "n")
    export(page)
    exported = [row["id"] for row in table(site.run / "alerts-1/alerts.csv")]
    assert first not in exported + site.alerts()
    assert len(exported) == counts(page)["OOD_R"] < alerts


def test_confirmed_and_named_finds_are_exported_with_their_boxes(site, footage, page, review):
    review("#tab=ID_R")
    confirmed = selected(page)
    press(page, "y", "1", "Space")
    named = selected(page)
    name_as(page, "car")
    press(page, "Escape")
    export(page)
    rows = [row for path in (site.run / "alerts-1").glob("*.csv") for row in table(path)]
    found = {row["id"]: row for row in rows if row["confirmed"] == "true"}
    assert set(found) == {confirmed, named}
    for row in found.values():
        assert tuple(float(row[side]) for side in ("left", "top", "right", "bottom")) in footage
        assert (site.run / "alerts-1" / row["file"]).is_file()


@pytest.mark.parametrize("pause", [False, True])
def test_pressing_shift_n_twice_answers_one_group(site, page, review, pause):
    site.triage(threshold=0.0)
    review()
    count = int(re.search(r"No to (\d+)", page.locator(".group").first.inner_text())[1])
    page.evaluate(
        """async (pause) => {
            const press = () => document.body.dispatchEvent(
                new KeyboardEvent("keydown", { key: "N", shiftKey: true, bubbles: true }));
            press();
            while (pause && document.body.ariaBusy === "true") await new Promise(requestAnimationFrame);
            press();
        }""",  # noqa: E501
        pause,
    )
    settle(page)
    assert len(site.answers()) == count


@pytest.mark.parametrize("enlarged", [False, True])
def test_a_double_click_is_one_answer(site, page, review, enlarged):
    site.triage(threshold=0.0)
    review()
    if enlarged:
        press(page, "Space")
    page.locator(".actions .no" if enlarged else ".line .no").first.dblclick(delay=80)
    settle(page)
    assert RelevanceDetector.load(site.model).additions == 1


def test_nothing_on_the_screen_moves_after_an_answer(site, page, review):
    def places():
        tiles = [
            (tile.get_attribute("title"), corners(tile)) for tile in page.locator(".tile").all()
        ]
        parts = [corners(page.locator(part)) for part in ("#tabs", "#undo", "#export", "#map")]
        return [tile for tile in tiles if tile[1][1] < page.viewport_size["height"]], parts

    site.triage(site.batch.take(list(range(0, 300, 3))), threshold=0.0)
    review()
    before = places()
    for key in "ny":
        press(page, key)
        assert places() == before
    assert len(site.answers()) == 2


def test_a_thumbnail_stands_for_its_event_when_another_frame_comes_to_lead(
    site, footage, page, review, monkeypatch
):
    def upside_down(*args, **options):
        result = triage(*args, **options)
        open_ = (result.relevance > 0) & (result.relevance < 1)
        return replace(result, relevance=result.relevance.where(~open_, 1 - result.relevance))

    def leading():
        return {row["id"] for row in table(site.run / "objects.csv") if row["alert"] == "true"}

    def each_event_is_shown_once():
        sources = page.locator(".tile img").evaluate_all("all => all.map(image => image.src)")
        rows = [int(re.search(r"thumbnail/(\d+)", source)[1]) for source in sources]
        return len(set(session.stored.event[rows])) == len(rows)

    session = review()
    leaders, triage = leading(), RelevanceDetector.triage
    monkeypatch.setattr(RelevanceDetector, "triage", upside_down)
    press(page, "y", "y", "y")
    assert leading() != leaders
    assert each_event_is_shown_once() and not shown(page, ".moved")

    press(page, "Space")
    expect(page.locator(".strip .frame")).to_have_count(5)
    press(page, ".", "y", "Escape")
    assert len(shown(page, "[data-answer='1']")) == 4 and each_event_is_shown_once()


@pytest.mark.parametrize("broken", [(RelevanceDetector, "save"), (Tables, "write")])
def test_a_failed_write_is_shown_and_is_neither_on_screen_nor_on_disk(
    site, page, review, monkeypatch, broken
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    review()
    before, tabs = site.results(), counts(page)
    with monkeypatch.context() as full_disk:
        full_disk.setattr(*broken, fail)
        press(page, "Space", "n")
        error = page.locator("#status.error")
        expect(error).to_contain_text("No space left")
        click(page, "Dismiss")  # which fails if the enlarged view covers it
        press(page, "Escape")
        page.locator("#threshold").fill("0")
        expect(error).to_be_visible()
        settle(page)
    assert page.locator(".tile:not([data-answer='-1'])").count() == 0
    assert page.input_value("#threshold") != "0" and counts(page) == tabs
    assert site.results() == before and not site.saved_answers()
    assert not (site.run / NOTES_FILE).exists()


def test_the_report_is_marked_until_it_is_written_again(page, review, report):
    session = review()
    press(page, "y")
    report()  # as a killed review leaves it
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    session.close()
    page.reload()
    expect(page.locator(".tile[data-answer='1']")).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_tabs_and_groups_count_a_videos_events(site, page, review):
    frames = [Item(f"clip.mp4#t={i}", seconds=float(i)) for i in range(300)]
    site.triage(replace(site.batch, items=frames), torch.arange(300) // 10, threshold=0.0)
    review()
    in_groups = [text.split() for text in page.locator(".group h2 small").all_text_contents()]
    assert {unit.rstrip("s") for _, unit in in_groups} == {"event"}
    assert sum(int(count) for count, _ in in_groups) == counts(page)["OOD_R"] == len(shown(page))
    expect(page.locator("#tab-OOD_R")).to_contain_text(f"{len(site.alerts())} events")


@pytest.mark.parametrize("which", ["review", "report"])
def test_back_and_reload_keep_the_tab_and_the_threshold(page, request, which):
    def state():
        tab = page.locator(".tab[aria-current=true]").get_attribute("id")
        return (
            tab,
            page.input_value("#threshold"),
            page.inner_text("#threshold-value"),
            counts(page),
        )

    request.getfixturevalue(which)()
    page.click("#tab-ID_I")
    threshold = slide(page, 0.93)
    before = state()
    assert before[0] == "tab-ID_I" and float(before[2]) == threshold
    expect(page.locator("#reset")).to_be_enabled()
    for leave, come_back in [
        (lambda: page.click("#tab-ID_R"), page.go_back),
        (lambda: page.goto("about:blank"), page.go_back),
        (lambda: None, page.reload),
    ]:
        leave()
        come_back()
        expect(page.locator("#tab-ID_I")).to_have_attribute("aria-current", "true")
        settle(page)
        assert state() == before


def test_beginning_an_audit_again_is_confirmed_first(site, page, review):
    review("#tab=audit")
    click(page, "Begin an audit")
    press(page, "y")
    click(page, "Begin again")
    click(page, "Cancel")
    expect(page.locator("#intro")).to_contain_text("checked 1 of")
    click(page, "Begin again")
    click(page, "Begin again")
    expect(page.locator("#intro")).to_contain_text("checked 0 of")


def test_undo_says_what_it_undoes(page, review):
    review()
    first = selected(page)
    press(page, "n", "Space")
    second = selected(page)
    name_as(page, "lorry")
    press(page, "Escape")
    for words in (f"naming {second} as lorry", f"the no on {first}"):
        expect(page.locator("#undo")).to_contain_text(f"Undo {words}")
        press(page, "u")
        expect(page.locator("#status")).to_have_text(f"Undone: {words}.")


@pytest.mark.parametrize("which", ["review", "report"])
def test_one_image_is_not_a_plural(site, page, request, which):
    site.triage(site.batch.take([100]), threshold=0.0)
    request.getfixturevalue(which)()
    text = page.inner_text("body")
    assert all(words in text for words in ("1 image in 1 group,", "1 alert\n", "1 image ·"))
    assert not re.findall(r"\b1 (?:image|event|alert|group|example)s", text)
