"""Both pages, in headless Chromium."""

import re
import shutil
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from relevance_gpu.data.records import Item
from relevance_gpu.detector import RelevanceDetector

from .browsing import counts, export, press, selected, settle, shown, slide

NO_CARS = [*range(50), *range(70, 300)]  # a stray known car would be a first group of one
MARKUP = "</script><!--<img src=x onerror=alert(1)>$script\"'"


def test_the_report_shows_every_alert_and_asks_for_nothing(site, page, tmp_path):
    alone = shutil.copy(site.run / "report.html", tmp_path / "sent.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(alone.as_uri())
    assert sorted(shown(page)) == sorted(site.alerts())
    assert selected(page) == site.alerts()[0]
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 48)
    expect(page.locator(".why").first).to_contain_text("Resembles car")
    expect(page.locator(".why").first.locator("img")).to_have_count(4)
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("map.getContext('2d').getImageData(0, 0, 200, 200).data.some(Boolean)")


def test_the_reports_slider_counts_as_the_detector_does(site, page):
    page.goto((site.run / "report.html").as_uri())
    at_first, detector = counts(page), RelevanceDetector.load(site.model)
    for share in (0, 0.05, 0.4, 0.75, 0.97, 1):
        threshold = slide(page, share)
        buckets = detector.triage(site.batch.embeddings, threshold=threshold).bucket
        assert counts(page) == {bucket: buckets.count(bucket) for bucket in at_first}
        alerts = {i.id for i, b in zip(site.batch.items, buckets, strict=True) if b == "OOD_R"}
        assert set(shown(page)) <= alerts
        if len(shown(page)) < len(alerts):
            expect(page.locator("#intro")).to_contain_text(f"of {len(alerts)} images")
    page.click("#reset")
    assert counts(page) == at_first


def test_names_stay_text_and_a_source_without_pictures_shows_them(site, page, review):
    site.known = replace(
        site.known, items=[Item(MARKUP, MARKUP + item.label) for item in site.known.items]
    )
    site.fit(relevant=[MARKUP + "car"])
    site.triage(replace(site.batch, items=[Item(MARKUP + item.id) for item in site.batch.items]))
    for visit in (partial(page.goto, (site.run / "report.html").as_uri()), review):
        visit()
        page.keyboard.press("Space")
        for part in (".tile", ".why", "#subtitle", "#details", "dialog"):
            expect(page.locator(part).first).to_contain_text(MARKUP)
        assert page.locator("img[src]").count() == 0


def test_keys_answer_images_and_groups_and_undo(site, page, review):
    site.triage(site.batch.take(NO_CARS), threshold=0.0)  # so that no answer moves another
    review()
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 48)
    first, second, third = shown(page)[:3]
    press(page, "y")
    assert site.answers() == {first: "yes"} and selected(page) == second
    press(page, "n")
    assert site.answers() == {first: "yes", second: "no"} and selected(page) == third
    assert shown(page.locator(".group:has(.selected)"))[:3] == [first, second, third]
    assert counts(page)["OOD_R"] == len(site.alerts()) and second not in site.alerts()

    group = shown(page.locator(".group:has(.selected)"), ":not(.moved)")
    press(page, "Shift+N")
    assert set(group) <= set(site.answers()) and site.answers()[first] == "yes"
    press(page, "u", "u", "u")
    assert not site.answers() and selected(page) == shown(page)[0] == first
    expect(page.locator("#undo")).to_be_disabled()
    press(page, "u")
    expect(page.locator("#status.error")).to_contain_text("nothing to undo")


def test_quick_answers_go_to_the_images_that_were_selected(site, page, review):
    review()
    images = shown(page)[:4]
    page.evaluate("for (const key of 'ynyn') document.body.dispatchEvent("
                  "new KeyboardEvent('keydown', { key, bubbles: true }))")  # fmt: skip
    settle(page)
    assert site.answers() == dict(zip(images, ["yes", "no", "yes", "no"], strict=True))


def test_clicks_answer_name_move_the_threshold_and_export(site, page, review):
    site.triage(site.batch.take(NO_CARS))
    review()
    tile = page.locator(".tile").nth(2)
    name = tile.get_attribute("title")
    tile.hover()
    tile.get_by_title("Irrelevant (N)").click()
    settle(page)
    assert site.answers() == {name: "no"}

    page.locator(".group").first.get_by_role("button", name=re.compile("^Name")).click()
    page.keyboard.type("<i>yn unit</i>")
    press(page, "Enter", "2")
    assert "<i>yn unit</i>" in RelevanceDetector.load(site.model).relevant
    expect(page.locator("#groups")).to_contain_text("<i>yn unit</i>")

    page.locator("#threshold").fill("0")
    export(page)
    assert counts(page)["OOD_I"] == 1  # the no
    assert len(list((site.run / "alerts-1").glob("*.png"))) > counts(page)["OOD_R"] > 200


def test_asking_and_auditing(site, page, review):
    review()
    press(page, "5")
    questions = shown(page)
    press(page, "y")
    assert shown(page) == questions
    press(page, "Shift+N")
    assert set(site.answers()) == set(questions) and not set(shown(page)) & set(questions)

    press(page, "6")
    page.click("#begin-audit")
    settle(page)
    page.wait_for_timeout(750)  # any sooner, and it is taken for a second press of the last key
    press(page, "y", "Shift+N")
    expect(page.locator("#intro")).to_contain_text("checked 24 of")
    expect(page.locator("#intro")).to_contain_text("found 1 relevant")


def test_another_site_cannot_post_even_with_the_address(site, page, review, run_server, tmp_path):
    review()
    press(page, "y")
    address, before = page.url, site.saved_answers()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    page.goto(run_server(ThreadingHTTPServer(("127.0.0.1", 0), handler)))
    with page.expect_navigation() as reply:
        page.evaluate(
            "action => document.body.appendChild(Object.assign("
            "document.createElement('form'), { action, method: 'post' })).submit()",
            address + "undo",
        )
    assert reply.value.status == 403
    assert site.saved_answers() == before
