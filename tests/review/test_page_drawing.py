"""Drawing boxes in a browser, with a real pipeline behind it."""

import json
import re

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from relevance_gpu import RelevanceDetector, RelevancePipeline

from .browsing import corners, drag, export, on_stage, press, selected, settle, table

SIZE = (320, 240)
FOUND, MISSED = (20, 20, 100, 100), (180, 120, 280, 200)
SIDES = ("left", "top", "right", "bottom")


@pytest.fixture
def pipeline(site, encoder, picture, tmp_path):
    """It knows `fox` and `crow` by the box `FOUND`, which is also all that it found in the run."""
    for part, labels in (("examples", ["fox", "crow"] * 3), ("day", [""] * 4)):
        lines = [f"path,label,{','.join(SIDES)}"]
        for number, label in enumerate(labels):
            frame = picture(number + len(labels), SIZE)
            frame.paste(Image.new("RGB", (100, 80), "orange"), MISSED)
            frame.save(tmp_path / f"{part}{number}.png")
            lines.append(f"{part}{number}.png,{label},{','.join(map(str, FOUND))}")
        (tmp_path / f"{part}.csv").write_text("\n".join(lines))
    pipeline = RelevancePipeline(encoder, gpus=0).fit(tmp_path / "examples.csv", ["fox"])
    pipeline.save(site.model)
    pipeline.triage(tmp_path / "day.csv").save(site.run)
    return pipeline


def draw(page, box):
    expect(page.locator(".whole")).to_have_js_property("naturalWidth", SIZE[0])
    expect(page.locator(".whole")).to_be_visible()
    press(page, "d")
    drag(page, *on_stage(page, box, SIZE))


def embedding_of(pipeline, path, box):
    manifest = path.with_name("one.csv")
    manifest.write_text(f"path,{','.join(SIDES)}\n{path.name},{','.join(map(str, box))}")
    return pipeline.embed(manifest, objects="auto").embeddings[0]


def confirmed(rows):
    return [(r["id"], *(float(r[side]) for side in SIDES)) for r in rows if r["answer"] == "yes"]


def test_a_drawn_box_is_an_object_from_then_on_until_it_is_undone(
    site, pipeline, page, review, tmp_path
):
    session = review("#tab=ask")
    picture, before = selected(page), table(site.run / "objects.csv")
    press(page, "Space")
    draw(page, MISSED)
    expect(page.locator(".boxes .box")).to_have_count(2)
    expect(page.locator(".facts")).to_contain_text("180, 120, 280, 200")
    assert confirmed(table(site.run / "objects.csv")) == [(picture, *MISSED)]
    told = RelevanceDetector.load(site.model).answered[0]
    assert torch.allclose(told, embedding_of(pipeline, tmp_path / picture, MISSED), atol=1e-2)

    later = RelevancePipeline.load(site.model, gpus=0).triage(tmp_path / "day.csv")
    assert confirmed(later.objects.to_pylist()) == [(picture, *MISSED)]
    press(page, "m")
    expect(page.locator("#groups")).to_contain_text("This run")
    export(page, "coco", "Confirmed")
    coco = json.loads((site.run / "coco-1/annotations.json").read_bytes())
    assert [each["bbox"] for each in coco["annotations"]] == [[180, 120, 100, 80]]

    session.close()
    review("#tab=answered")
    press(page, "Space", "u")
    expect(page.locator(".tile")).to_have_count(0)
    assert table(site.run / "objects.csv") == before


def test_after_a_drawn_box_a_groups_button_answers_as_many_as_it_says(site, pipeline, page, review):
    pipeline.triage(site.run.parent.parent / "day.csv", threshold=0.0).save(site.run)
    review()
    press(page, "Space")
    draw(page, MISSED)
    expect(page.locator(".boxes .box")).to_have_count(2)
    press(page, "Escape")
    button = page.get_by_role("button", name=re.compile("^Yes to [1-9]")).first
    count = int(button.inner_text().split()[2].removesuffix("⇧Y"))
    button.click()
    settle(page)
    assert len(confirmed(table(site.run / "objects.csv"))) == 1 + count


def test_a_box_on_an_object_that_was_found_answers_it(site, pipeline, page, review):
    review("#tab=ask")
    picture = selected(page)
    press(page, "Space")
    draw(page, (22, 22, 100, 100))
    rows = table(site.run / "objects.csv")
    assert len(rows) == 4 and confirmed(rows) == [(picture, *FOUND)]


def test_an_examples_crop_is_corrected_and_put_back(site, pipeline, page, review, tmp_path):
    def boxed_at(box):
        expect(page.locator(".facts")).to_contain_text(", ".join(map(str, box)))
        assert corners(page.locator(".box.current")) == pytest.approx(
            on_stage(page, box, SIZE), abs=1
        )

    review("#tab=classes")
    figure, known = page.locator(".class figure").first, pipeline.detector.known
    name, crop = (
        figure.locator("img").get_attribute("alt"),
        figure.locator("img").get_attribute("src"),
    )
    figure.click()
    draw(page, MISSED)
    boxed_at(MISSED)
    corrected = RelevanceDetector.load(site.model).known
    (row,) = (corrected != known).any(1).nonzero()[0]
    assert torch.allclose(
        corrected[row], embedding_of(pipeline, tmp_path / name, MISSED), atol=1e-2
    )
    assert figure.locator("img").get_attribute("src") != crop

    press(page, "u")
    boxed_at(FOUND)
    assert torch.equal(RelevanceDetector.load(site.model).known, known)
    assert figure.locator("img").get_attribute("src") == crop
