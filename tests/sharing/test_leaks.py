"""What is made for sharing holds no position and no person. Here a person is a magenta pattern."""

import base64
import json
import re
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from matplotlib.cbook import get_sample_data
from PIL import ExifTags, Image

from relevance_gpu import InputError, RelevanceDetector, export_run
from relevance_gpu.api.run import Run
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.sources import list_source
from relevance_gpu.pages.search import Found, write_search
from relevance_gpu.pipeline.examples import choose_examples
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.review.session import Session
from relevance_gpu.sharing import people
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.run import StoredRun

PLACE = {"latitude": -46.512345, "longitude": 6.254321}
ANIMAL = 200, 120, 300, 220


def scene(person=20):
    """Two squares in stripes: a magenta person, whom the run has not boxed, and a green animal."""
    pixels = np.full((240, 320, 3), 90, np.uint8)
    for left, colour in ((person, (255, 0, 255)), (ANIMAL[0], (0, 255, 0))):
        if left is not None:
            top = 10 if colour[0] else ANIMAL[1]
            stripes = (np.arange(100) // (6 if colour[0] else 12) % 2 == 0)[:, None, None]
            pixels[top : top + 100, left : left + 60] = np.where(stripes, colour, 0)
    return Image.fromarray(pixels)


def shows(image, what):
    """Whether the stripes' own colour is left. Blurring mixes it with the black between them."""
    red, green, blue = np.asarray(image.convert("RGB"), int).transpose(2, 0, 1)
    pure = (red > 230) & (blue > 230) & (green < 40) if what == "person" else green - red > 150
    return pure.sum() > 20


@pytest.fixture
def save(tmp_path, monkeypatch, world):
    """Saves a run of these items, in which everything is a find."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))
    (exif := Image.Exif())[ExifTags.IFD.GPSInfo] = {1: "S", 2: (46.0, 30.0, 44.442)}
    Path("card").mkdir()
    scene().save("card/a.jpg", exif=exif, xmp=b"GPSLatitude", comment="46.512345", quality=98)
    scene().save("card/b.png", exif=exif)

    def write(*items, keep=None, events=None):
        path = str(tmp_path / "card/a.jpg")
        items = items or (
            Item("a.jpg", path=path, box=ANIMAL, time="2024-03-14T21:00:00", **PLACE),
            Item("b.png", path=str(tmp_path / "card/b.png"), **PLACE),
        )
        known = Objects(world.draw(["a0"], 3)[0], [Item("known", "fox", path=path)] * 3)
        detector = RelevanceDetector().fit(known.looks, ["fox"] * 3)
        detector.info.examples = choose_examples(known)
        batch = Objects(world.draw(["a1"], len(items))[0], list(items))
        Run(StoredRun.of(batch, events, {"threshold": 0.0}), ModelFiles(detector)).save("run", keep)

    return write


@pytest.fixture
def no_weights(monkeypatch, trained_people_finder):
    def unreachable(*_):
        raise ConnectionError("Hugging Face cannot be reached")

    monkeypatch.setattr(people, "load_network", trained_people_finder)
    monkeypatch.setattr(people, "load_checkpoint", unreachable)


def report(path="run/report.html"):
    page = Path(path).read_text("utf-8")
    urls = re.findall(r"data:image/webp;base64,([\w+/=]+)", page)
    return page, [Image.open(BytesIO(base64.b64decode(url))) for url in urls]


def test_the_report_hides_both_also_after_a_review_and_the_tables_do_not(save):
    save()
    for _ in range(2):
        page, pictures = report()
        assert "46.51" not in page and "6.254" not in page
        assert len(pictures) == 6 and not any(shows(picture, "person") for picture in pictures)
        assert all(shows(picture, "animal") for picture in pictures)
        with closing(Session(Path("run"), gpus=0)) as session:
            session.answer([0], True)
            assert session.viewer.images_of([0])[0]["latitude"] == PLACE["latitude"]
    assert "-46.512345" in Path("run/results.csv").read_text()
    export_run("run", "geojson", "map.geojson")
    assert "-46.512345" in Path("map.geojson").read_text()


@pytest.mark.parametrize("keep", ["people", "positions"])
def test_the_report_keeps_what_it_is_told_to_through_a_review(save, keep):
    save(keep=keep)
    with closing(Session(Path("run"), gpus=0)) as session:
        session.answer([0], True)
    page, pictures = report()
    assert ("46.512345" in page) == (keep == "positions")
    assert any(shows(picture, "person") for picture in pictures) == (keep == "people")


@pytest.mark.parametrize("format", ["coco", "yolo", "video"])
@pytest.mark.parametrize("keep", [None, "people", "positions"])
def test_a_data_set_hides_what_it_is_not_told_to_keep(save, format, keep):
    save(keep="people,positions")
    said = export_run("run", format, "out", keep=keep)
    assert ("blurred in 2 files" in said) == (keep != "people")
    copies = [path for path in Path("out").rglob("*") if path.suffix in (".jpg", ".png")]
    assert len(copies) == 2
    for path in copies:
        image = Image.open(path)
        assert shows(image, "person") == (keep == "people") and shows(image, "animal")
        gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        assert bool(gps) == (keep == "positions")
        assert not gps or (gps[1], *map(float, gps[2])) == ("S", 46, 30, pytest.approx(44.442))
        assert b"GPSLatitude" not in path.read_bytes() and b"46.512345" not in path.read_bytes()


def test_what_the_model_names_a_person_is_blurred_though_the_search_missed_it(save, tmp_path):
    save(
        Item(
            "a.jpg",
            path=str(tmp_path / "card/a.jpg"),
            box=ANIMAL,
            name="person",
            name_confidence=0.9,
        )
    )

    def is_sharp(image):  # blurring leaves no green as pure as the stripes' own
        red, green, _ = np.asarray(image.convert("RGB"), int).transpose(2, 0, 1)
        return (green - red > 215).sum() > 20

    assert is_sharp(Image.open("card/a.jpg"))
    thumbnail, frame, *_ = report()[1]
    assert frame.size == (320, 240) and not is_sharp(frame) and not is_sharp(thumbnail)
    export_run("run", "yolo", "out")
    assert not is_sharp(Image.open("out/images/a.jpg"))


def finding_only(monkeypatch, side):
    """The search misses everyone, unless the picture is searched at that side."""
    find = people.PeopleFinder.find
    monkeypatch.setattr(
        people.PeopleFinder,
        "find",
        lambda self, images, at: find(self, images, at) if at == side else [[] for _ in images],
    )


@pytest.mark.parametrize("side", [224, 512], ids=["a thumbnail", "the frame"])
def test_who_is_found_in_one_view_of_a_picture_is_blurred_in_all(save, monkeypatch, tmp_path, side):
    finding_only(monkeypatch, side)
    boxes = ANIMAL, (10, 5, 130, 125), (40, 60, 50, 70)
    items = [Item("a.jpg", path=str(tmp_path / "card/a.jpg"), box=box) for box in boxes]
    save(*items, events=torch.arange(3))
    page = report()[0]
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    Path("own.html").write_text(json.dumps(data["groups"]))
    pictures = report("own.html")[1]
    assert len(pictures) == 4 and not any(shows(picture, "person") for picture in pictures)
    assert sum(shows(picture, "animal") for picture in pictures) == 2


def test_a_crowded_picture_blurs_each_person_once_for_each_view(save, monkeypatch, tmp_path):
    def counting(image, boxes):
        assert len(boxes) <= 12
        return people.blurred(image, boxes)

    monkeypatch.setattr("relevance_gpu.pages.private.blurred", counting)
    first = Item("a.jpg", path=str(tmp_path / "card/a.jpg"), name="fox")
    items = [replace(first, box=(10, 5, 130, 125 + n), name_confidence=n / 8) for n in range(5)]
    save(*items, events=torch.arange(5))
    assert not any(shows(picture, "person") for picture in report()[1])


def test_a_named_person_with_no_thumbnail_is_blurred_in_anothers_frame(save, monkeypatch, tmp_path):
    finding_only(monkeypatch, None)
    animal = Item("a.jpg", path=str(tmp_path / "card/a.jpg"), box=ANIMAL)
    person = replace(animal, box=(20, 10, 80, 110), name="person", name_confidence=0.9)
    for items in ((animal, person), (person, animal)):  # one event, which either may lead
        save(*items)
        (frame,) = (picture for picture in report()[1] if picture.size == (320, 240))
        assert not shows(frame, "person") and shows(frame, "animal")


def test_a_small_picture_is_searched_at_its_own_size_too(save, monkeypatch):
    finding_only(monkeypatch, 320)
    save()
    (frame,) = (picture for picture in report()[1] if picture.size == (320, 240))
    export_run("run", "yolo", "out")
    assert not shows(frame, "person") and not shows(Image.open("out/images/a.jpg"), "person")


def test_keeping_both_copies_the_files_and_a_mistyped_word_is_refused(save):
    save()
    export_run("run", "yolo", "out", keep=["people", "positions"])
    assert Path("out/images/a.jpg").read_bytes() == Path("card/a.jpg").read_bytes()
    with pytest.raises(InputError, match="Did you mean 'positions'"):
        export_run("run", "yolo", "typo", keep="position")


def test_a_person_who_walks_through_a_clip_is_blurred_in_every_frame(save, film):
    frames = [scene(None)] * 3 + [scene(4 * n) for n in range(20)] + [scene(None)] * 3
    film("card/clip.mp4", frames, metadata={"location": "-46.5123+006.2543/"})
    save(*(item for item in list_source("card").items if item.seconds is not None), keep="people")
    for keep, seen in ((None, 0), ("people", 20)):
        export_run("run", "video", f"out-{keep}", keep=keep)
        with av.open(f"out-{keep}/clip.mp4") as container:
            assert "46.5" not in json.dumps(container.metadata)
            decoded = [frame.to_image() for frame in container.decode(video=0)]
        assert (len(decoded), sum(shows(frame, "person") for frame in decoded)) == (26, seen)


def test_without_the_weights_the_report_is_all_blurred_and_a_data_set_is_refused(
    save, no_weights, caplog
):
    save()
    pictures = report()[1]
    assert len(pictures) == 5 and "--keep people" in caplog.text
    assert not any(shows(p, what) for p in pictures for what in ("person", "animal"))
    with pytest.raises(InputError, match="--keep people"):
        export_run("run", "coco", "out")
    assert not Path("out").exists()
    export_run("run", "coco", "out", keep="people")


def test_the_trained_network_finds_a_portrait_and_nobody_in_a_pattern(
    trained_people_finder, monkeypatch, tmp_path
):
    if not isinstance(try_to_load_from_cache(people.REPOSITORY, "model.safetensors"), str):
        pytest.skip(f"{people.REPOSITORY} has not been downloaded")
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(people, "load_network", trained_people_finder)
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    finder = people.PeopleFinder(Hardware.of(torch.device("cpu"), None).rounding())
    found, nobody = finder.find([portrait, scene()], 224)
    assert any(a < 0.35 and b < 0.2 and c > 0.7 and d > 0.55 for a, b, c, d in found)
    assert not nobody


@pytest.mark.parametrize("keep", [None, "people"])
def test_the_page_of_a_search_hides_people_in_its_query_and_its_hits(save, keep):
    save()
    item = Item("b.png", path=str(Path("card/b.png").resolve()))
    write_search(
        Path("out"), item, [Found("run", 0, 1, item)], 2, Keep.of(keep), torch.device("cpu")
    )
    _, pictures = report("out/search.html")
    assert [shows(picture, "person") for picture in pictures] == [bool(keep)] * 2
