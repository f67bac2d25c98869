"""report.html in a browser, and the map, which the review shares."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from .browsing import PHONE, corners, counts, on_stage, table


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_on_a_phone_the_keys_close_and_the_slider_stays_in_reach(page, report):
    report()
    page.get_by_role("button", name="Keys").tap()
    page.get_by_role("button", name="Close").tap()
    expect(page.locator("#dialog")).to_be_hidden()

    slider = page.locator("#threshold")
    expect(slider).to_be_in_viewport(ratio=1)
    left, top, right, bottom = before = corners(slider)
    alerts = []
    for x in (left + 2, right - 2):
        page.touchscreen.tap(x, (top + bottom) / 2)
        alerts.append(counts(page)["OOD_R"])
        assert corners(slider) == before
    assert alerts[0] > alerts[1]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_a_budget_is_counted_and_drawn_as_the_results_have_it(site, page, report):
    site.triage(top=7)
    report()
    least = min(np.float32(row["relevance"]) for row in site.results() if row["alert"] == "true")
    assert np.float32(page.inner_text("#threshold-value")) == least
    assert counts(page)["OOD_R"] == page.locator(".tile").count() == len(site.alerts()) == 7
    expect(page.locator("#threshold-alerts")).to_have_text("7 alerts")


def test_bursts_that_are_all_shown_get_no_notice(site, footage, page, report):
    report()
    alerts = sum(row["alert"] == "true" for row in table(site.run / "objects.csv"))
    expect(page.locator(".tile")).to_have_count(alerts)
    assert "showing" not in page.inner_text("main").lower()


def test_no_threshold_makes_an_empty_picture_relevant(site, page, report):
    items = [replace(item, empty=True) for item in site.batch.items]
    site.triage(replace(site.batch, items=site.batch.items[:240] + items[240:]))
    report()
    page.click("#tab-ID_I")
    page.locator("#threshold").fill("0")
    assert counts(page)["ID_I"] == 60
    expect(page.locator(".group h2")).to_contain_text("Empty")


def test_an_alert_opens_on_its_frame(footage, page, report):
    report()
    page.keyboard.press("Space")
    expect(page.locator(".whole")).to_have_js_property("naturalWidth", 640)
    places = [pytest.approx(on_stage(page, box, (2400, 1600)), abs=1) for box in footage]
    assert corners(page.locator(".box.current")) in places


@pytest.mark.parametrize("which", ["review", "report"])
def test_the_map_has_a_legend_and_shows_the_picture_under_the_pointer(site, page, request, which):
    site.triage(site.batch.take([0]))
    request.getfixturevalue(which)()
    expect(page.locator("#legend")).to_contain_text("New and relevant")
    left, top, right, bottom = corners(page.locator("#map"))
    points = ((x, y) for x in np.linspace(left, right, 15) for y in np.linspace(top, bottom, 15))
    for point in points:
        page.mouse.move(*point)
        if page.locator("#peek").is_visible():
            break
    expect(page.locator("#peek")).to_contain_text("tank/0.png")
    expect(page.locator("#peek img")).to_have_js_property("naturalWidth", 48)


def test_a_group_names_the_classes_that_it_is_closest_to(site, page, report):
    report()
    group = page.locator(".group").first
    cluster = group.locator("h2").evaluate("h => h.firstChild.data").removeprefix("Cluster ")
    rows = [row for row in table(site.run / "clusters.csv") if row["cluster"] == cluster]
    listed = ", ".join(f"{row['class']} ({float(row['distance']):.2f})" for row in rows)
    expect(group.locator(".why")).to_contain_text(f"Closest to {listed}")
    assert listed.startswith("car")


def test_the_report_is_one_file_and_runs_no_script_but_its_own(site, page, tmp_path):
    text = (site.run / "report.html").read_text("utf-8")
    inline, linked = "window.ran=1", "data:text/javascript,window.ran=2"
    added = f'<script>{inline}</script><script type="module" src="{linked}"></script></body>'
    (alone := tmp_path / "sent.html").write_text(text.replace("</body>", added), "utf-8")
    page.goto(alone.as_uri())
    expect(page.locator(".tile").first).to_be_visible()
    assert page.evaluate("window.ran") is None
