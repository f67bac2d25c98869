"""Finding things in a browser: classes, filters, timelines, search, exports and new arrivals."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch
from playwright.sync_api import expect

from relevance_gpu import RelevanceDetector
from relevance_gpu.data.records import Objects
from relevance_gpu.exports.formats import FORMATS, export_run
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.store.run import RUN_FILE, StoredRun

from .browsing import click, corners, counts, export, press, selected, settle, shown, table


def alerts(site):
    return [row for row in table(site.run / "objects.csv") if row["alert"] == "true"]


def test_classes_are_listed_with_their_counts_and_relevance(site, page, review):
    review("#tab=classes")
    known = [row["nearest_class"] for row in site.results() if row["bucket"].startswith("ID")]
    expect(page.locator(".class h2")).to_have_text(
        [
            f"{name}{tag}60 examples, showing 16 · {known.count(name)} images in this run"
            for name, tag in (("car", "matters"), ("bird", "does not matter"))
        ]
    )
    click(page, "Show in this run")
    assert shown(page) and all(name.startswith("bird/") for name in shown(page))


def test_a_class_is_made_to_matter_and_that_is_undone(site, page, review):
    review("#tab=classes")
    before = site.results()
    click(page, "It matters")
    assert RelevanceDetector.load(site.model).relevant == ["bird", "car"]
    assert "ID_R" in {row["bucket"] for row in site.results() if row["id"].startswith("bird/")}
    expect(page.locator(".tag.matters")).to_have_count(2)
    click(page, "Undo saying that bird matters")
    assert site.results() == before


def test_filters_narrow_the_counts_and_a_groups_answer(site, footage, page, review):
    review()
    wanted = alerts(site)
    for name, value, matches in [
        ("camera", "south", lambda row: row["id"].startswith("south/")),
        ("day", "2025-05-02", lambda row: row["time"].startswith("2025-05-02")),
        ("label", "car", lambda row: row["nearest_class"] == "car"),
    ]:
        page.select_option(f"#filter-{name}", value)
        settle(page)
        wanted = [row for row in wanted if matches(row)]
        assert sorted(shown(page)) == sorted(row["id"] for row in wanted) != []
        assert counts(page)["OOD_R"] == len(wanted)
    press(page, "Shift+Y")
    assert set() < set(site.answers()) <= {row["id"] for row in wanted}


@pytest.mark.parametrize("which", ["review", "report"])
def test_finds_are_on_each_cameras_timeline_and_on_the_plot(footage, page, request, which):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    request.getfixturevalue(which)()
    press(page, "9")
    expect(page.locator(".timeline b")).to_have_text(["north", "south"])
    for line in page.locator(".timeline").all():
        expect(line).to_contain_text("in 75 pictures")
        places = {}
        for dot in line.locator(".dot").all():
            day = int(dot.get_attribute("aria-label").split("/")[1][:-4]) // 5 % 3
            places[day] = corners(dot)[0]
        assert places[0] < places[1] < places[2]
    dots = page.locator(".plot .dot").all()
    heights = {dot.get_attribute("aria-label")[:5]: corners(dot)[1] for dot in dots}
    if which == "report":
        assert not dots
        expect(page.locator("#panels")).to_contain_text("leaves the positions out")
        dots = page.locator(".timeline .dot").all()[::-1]
    else:  # the camera of that name has the higher latitude
        assert heights["south"] < heights["north"]
    dots[0].click()
    expect(page.locator("#enlarged h2")).to_have_text(dots[0].get_attribute("aria-label"))
    assert all(url.startswith(("data:", "file:", "http://127.0.0.1:")) for url in asked)


def test_more_like_an_object_in_this_run_and_then_in_an_earlier_one(site, page, review):
    replace(site, run=site.run.with_name("spring")).triage(site.batch.take([*range(25), 100]))
    site.triage(site.batch.take([*range(25, 30), *range(90, 300)]), threshold=0.0)
    review()
    first = selected(page)
    press(page, "m")
    tanks = {f"tank/{number}.png" for number in range(25, 30)}
    assert set(shown(page)[:4]) == tanks - {first}
    click(page, "Also search the 1 other run")
    earlier = page.locator(".group", has_text="Run spring")
    assert set(shown(earlier)[:25]) == {f"tank/{number}.png" for number in range(25)}
    earlier.locator(".tile").last.dblclick()
    expect(page.locator(".whole")).to_have_js_property("naturalWidth", 48)
    press(page, "y")
    assert not site.saved_answers()


def test_words_find_what_they_describe(site, page, review, monkeypatch):
    def embed_text(_, prompts, wanted):
        assert prompts == ["a grey rock"]
        return Objects(site.batch.embeddings[240:].mean(0, keepdim=True), [])

    session = review()
    expect(page.locator("#words")).to_be_hidden()
    expect(page.get_by_role("button", name="Guess names")).to_have_count(0)
    session.close()
    detector = RelevanceDetector.load(site.model)
    detector.info.encoder = {"name": "clip"}
    detector.save(site.model)
    site.triage()
    monkeypatch.setattr(Embedder, "embed_text", embed_text)
    review()
    page.keyboard.type("/a grey rock")
    press(page, "Enter")
    assert set(shown(page)) == {f"rock/{number}.png" for number in range(60)}


def test_a_clusters_likely_names_are_shown_and_offered(site, page, review, monkeypatch):
    def embed_text(phrases):
        tank = site.batch.embeddings[:50].mean(0)
        return torch.stack([tank if "a tractor" in p else -tank for p in phrases])

    reader = SimpleNamespace(name="mock", settings={"name": "mock"}, embed_text=embed_text)
    monkeypatch.setattr(Embedder, "encoder_for", lambda *_: reader)
    detector = RelevanceDetector.load(site.model)
    detector.info.encoder = {"name": "clip"}
    detector.save(site.model)
    site.triage(top=30)
    review()
    click(page, "Guess names")
    expect(page.locator(".group h2").first).to_contain_text("may be tractor")
    press(page, "c")
    click(page, "tractor")
    click(page, "Save")
    assert "tractor" in RelevanceDetector.load(site.model).relevant


def test_every_format_is_exported_as_the_command_does(site, footage, page, review, tmp_path):
    def contents(path):
        files = sorted(path.rglob("*.*")) if path.is_dir() else [path]
        return [file.stat().st_size for file in files if file.suffix != ".yaml"]

    review()
    press(page, "y")
    for name in FORMATS.keys() - {"camtrap-dp", "video"}:
        export(page, name, "Confirmed")
        out = site.run / f"{name}-1{FORMATS[name].suffix}"
        expect(page.locator("#status")).to_contain_text(str(out))
        export_run(site.run, name, tmp_path / out.name, only="confirmed")
        assert contents(out) == contents(tmp_path / out.name) != []
    export(page, "geojson", "New")
    files = [json.loads(path.read_bytes()) for path in sorted(site.run.glob("geojson-*"))]
    assert len(files[0]["features"]) == 1 < len(files[1]["features"])
    export(page, "camtrap-dp")
    expect(page.locator("#status.error")).to_contain_text("survey.yaml")


def test_a_run_that_is_being_watched_is_answered_and_read_again(site, page, review):
    site.triage(threshold=0.0)
    run, path = StoredRun.read(site.run), site.run / RUN_FILE
    (rows,) = run.batches()
    with path.open("wb") as file, pa.ipc.new_stream(file, run.schema) as watch:
        watch.write(rows[:200])
        file.flush()
        session = review()
        before, first = shown(page), selected(page)
        watch.write(rows[200:290])
        file.flush()
        expect(page.locator("#arrivals")).to_be_visible()
        press(page, "y")
        assert len(site.saved_answers()) == 1 and shown(page)[:5] == before[:5]
        expect(page.locator("#subtitle")).to_contain_text("200 images")

        click(page, "New pictures have arrived")
        expect(page.locator("#subtitle")).to_contain_text("290 images")
        expect(page.locator("#arrivals")).to_be_hidden()
        assert len(site.results()) == 290 and site.answers() == {first: "yes"}
        watch.write(rows[290:])
    session.close()
    assert len(site.results()) == 300
