"""Species by site and activity by hour, in a browser."""

from dataclasses import replace

import pytest
import torch
from playwright.sync_api import expect

from relevance_gpu.data.records import Item
from relevance_gpu.exports.formats import export_run

from .browsing import press, table

CAR, TANK, TREE = 50, 0, 100
"""The first rows of these kinds."""
SIGHTINGS = [
    ("north", CAR, "01T22:00"),
    ("north", CAR + 1, "01T22:10"),  # the same visit
    ("north", CAR + 2, "03T22:30"),
    ("north", TREE, "05T12:00"),
    ("south", CAR + 3, "01T03:00"),
    ("south", TANK, "11T05:00"),
    ("west", TREE + 1, "02T12:00"),
    ("west", TREE + 2, "04T12:00"),
]


@pytest.fixture
def survey(site):
    items = [
        Item(f"{camera}/{number}.jpg", time=f"2025-05-{time}:00")
        for number, (camera, _, time) in enumerate(SIGHTINGS)
    ]
    batch = site.batch.take([row for _, row, _ in SIGHTINGS])
    batch.embeddings[[0, 1, 2, 4]] = site.known.embeddings[:60].view(4, 15, -1).mean(1)
    return lambda: site.triage(replace(batch, items=items), torch.arange(8), independent=True)


def cells(page):
    rows = page.locator("#sites tr").all()
    return [row.locator("th, td").all_inner_texts() for row in rows]


@pytest.mark.parametrize("which", ["review", "report"])
def test_visits_are_counted_by_site_as_the_export_does_and_by_hour(
    site, survey, page, request, which, tmp_path
):
    survey()
    request.getfixturevalue(which)()
    press(page, "9")
    assert cells(page) == [
        ["Camera", "Nights", "car", "new, not yet named"],
        ["north", "4", "2", "0"],
        ["south", "10", "1", "1"],
        ["west", "2", "0", "0"],
        ["All", "", "3", "1"],
    ]
    export_run(site.run, "sites", tmp_path / "sites.csv")
    exported = [row["events"] for row in table(tmp_path / "sites.csv")]
    assert exported == [count for row in cells(page)[1:-1] for count in row[2:]]
    bars = page.locator(".day").first.locator(".bins div")
    heights = bars.evaluate_all("bars => bars.map(bar => parseFloat(bar.style.height))")
    assert {hour: height for hour, height in enumerate(heights) if height} == {3: 50, 22: 100}


def test_a_filter_narrows_the_table(survey, page, review):
    survey()
    review("#tab=places&camera=north")
    assert cells(page) == [["Camera", "Nights", "car"], ["north", "4", "2"]]


def test_a_faulty_survey_spoils_only_the_table(site, survey, page, report):
    (site.run / "survey.yaml").write_text("timezone: Nowhere/Land")
    survey()
    report()
    press(page, "9")
    expect(page.locator("#sites")).to_contain_text("Nowhere/Land")
    expect(page.locator(".timeline")).to_have_count(3)
    assert str(site.run) not in (site.run / "report.html").read_text("utf-8")
