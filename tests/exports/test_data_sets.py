"""COCO, YOLO and folders: read back by pycocotools and by the product's own readers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.datasets import CocoDetection

from relevance_gpu import InputError, export_run
from relevance_gpu.cli.main import main
from relevance_gpu.data.sources import list_source
from relevance_gpu.exports.output import Names

WITH_PICTURES = ("coco", "yolo", "folders")


def read_back(source):
    """As the fixture `boxes` has them: `north_1.png` is the copy of `north/1.png`."""
    listing = list_source(source, labelled=True)
    return {
        (item.id.removeprefix("images/").replace("_", "/"), item.label, *item.box)
        for item in listing.items
    }


def test_pycocotools_reads_the_boxes_and_scores_them_as_perfect(run, boxes):
    export_run(run, "coco", "found.json")
    coco = COCO("found.json")
    read = {
        (coco.imgs[a["image_id"]]["file_name"], coco.cats[a["category_id"]]["name"], *corners)
        for a in coco.anns.values()
        for x, y, width, height in [a["bbox"]]
        for corners in [(x, y, x + width, y + height)]
    }
    assert read == boxes
    assert {(image["width"], image["height"]) for image in coco.imgs.values()} == {(96, 64)}
    said = [(a["attributes"]["confirmed"], a["attributes"]["named"]) for a in coco.anns.values()]
    assert said == [(False, False), (True, False), (True, True), (False, False)]
    guesses = coco.loadRes([a | {"score": 1} for a in coco.anns.values()])
    evaluation = COCOeval(coco, guesses, "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_training_gets_numbers_as_ids_and_camera_trap_tools_get_text(make_run):
    export_run(make_run([{"id": f"{n}.png"} for n in range(11)]), "coco", "set")
    assert len(CocoDetection("set/images", "set/annotations.json")[10][1]) == 1
    document = json.loads(Path("set/camera_traps.json").read_text())
    ids = [image["id"] for image in document["images"]]
    assert ids == [str(n) for n in range(1, 12)]
    assert [(a["id"], a["image_id"]) for a in document["annotations"]] == [(i, i) for i in ids]


def test_coco_reads_back_as_boxes_or_as_a_source_of_its_own(run, boxes):
    export_run(run, "coco", "found.json")
    export_run(run, "coco", "set")
    items = list_source("card", boxes="found.json").items
    assert {(i.id, *i.box) for i in items if i.box} == {(name, *box) for name, _, *box in boxes}
    shutil.rmtree("card")
    assert read_back("set/annotations.json") == boxes
    first = list_source("set/annotations.json").items[0]
    assert (first.group, first.time) == ("north", "2024-03-14T17:05:01")


def test_yolo_holds_centres_and_sides_and_reads_back(run, boxes, table):
    export_run(run, "yolo", "set")
    data = yaml.safe_load(Path("set/data.yaml").read_text())
    assert data == {
        "train": "images",
        "val": "images",
        "names": {0: "fox", 1: "lynx", 2: "unknown"},
    }
    expected = [[2, 1 / 4, 1 / 2, 1 / 3, 1 / 2], [0, 3 / 4, 1 / 8, 1 / 2, 1 / 4]]
    assert np.allclose(np.loadtxt("set/labels/north_1.txt"), expected)
    assert read_back("set") == read_back("set/data.yaml") == boxes
    assert [row["confirmed"] for row in table("set/finds.csv")].count("true") == 2


def test_folders_hold_each_picture_under_each_of_its_classes(run):
    export_run(run, "folders", "out")
    listed = {(item.label, Path(item.id).name) for item in list_source("out", True).items}
    assert listed == {
        *(("fox", "north_1.png"), ("fox", "south_2.png")),
        *(("lynx", "south_1.png"), ("unknown", "north_1.png")),
    }
    assert Path("out/lynx/south_1.png").read_bytes() == Path("card/south/1.png").read_bytes()


def test_crops_show_their_boxes(run):
    main(["export", "run", "--format", "folders", "--crops", "--out", "out"])
    expected = Image.open("card/north/1.png").crop((8, 16, 40, 48))
    assert differ(Image.open("out/unknown/north_1_0.jpg"), expected) < 3
    assert Image.open("out/lynx/south_1_0.jpg").size == (16, 32)


def differ(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_a_turned_photograph_is_saved_upright(make_run, picture, format):
    Path("card").mkdir()
    (exif := Image.Exif())[274] = 6
    picture().save("card/a.jpg", exif=exif)
    export_run(make_run([{"id": "a.jpg", "box": (0, 48, 32, 96)}]), format, "set")
    upright = ImageOps.exif_transpose(Image.open("card/a.jpg"))
    assert differ(Image.open("set/images/a.jpg"), upright) < 3
    source = "set/annotations.json" if format == "coco" else "set"
    assert read_back(source) == {("a.jpg", "unknown", 0, 48, 32, 96)}


@pytest.mark.parametrize(
    ("format", "out", "folder"),
    [("yolo", "set", "set/images"), ("coco", "a.json", "a-images"), ("folders", "f", "f/unknown")],
)
def test_a_frame_becomes_a_file(make_run, clip, format, out, folder):
    export_run(make_run([clip(2.0), clip(0.5), clip(99.0)]), format, out)
    reds = {path.name: Image.open(path).getpixel((9, 9))[0] for path in Path(folder).glob("*.jpg")}
    assert reds == pytest.approx({"clip_0.500s.jpg": 40, "clip_2.000s.jpg": 160}, abs=3)


@pytest.mark.parametrize("format", WITH_PICTURES)
def test_pictures_that_are_gone_are_counted_and_an_unplugged_card_is_refused(run, format):
    Path("card/north/1.png").unlink()
    Path("card/south/2.png").write_bytes(b"damaged")
    said = export_run(run, format, "some")
    assert "1 find in 1 picture" in said and "Left out: 2 pictures" in said
    shutil.rmtree("card")
    with pytest.raises(InputError, match="None of the pictures can be read"):
        export_run(run, format, "none")
    assert {path.name for path in Path().iterdir()} == {"run", "some"}


@pytest.mark.parametrize("format", WITH_PICTURES)
def test_a_run_of_bare_embeddings_is_refused(make_run, format):
    with pytest.raises(InputError, match="no files"):
        export_run(make_run([{"id": "0", "path": None}]), format, "out")


def test_names_that_clash_or_climb_stay_apart_and_inside(make_run, table):
    ids, labels = ("a/b.png", "a_b.jpg", "A_B.png", "../up.png"), ("../x", "Fox", "fox", "CON")
    rows = zip(ids, labels, strict=True)
    run = make_run([{"id": i, "bucket": "ID_R", "nearest_class": c} for i, c in rows])
    export_run(run, "yolo", "set")
    assert len({path.name.casefold() for path in Path("set/labels").iterdir()}) == 4
    export_run(run, "folders", "out")
    files = {row["class"]: Path("out", row["file"]) for row in table("out/finds.csv")}
    assert [files[label].parent.name for label in labels] == ["_x", "Fox", "fox-2", "_CON"]
    assert all(path.is_file() for path in files.values())


@given(st.lists(st.text("aA./\\:-2 é", max_size=4) | st.text(max_size=80), max_size=12))
def test_any_wishes_get_distinct_plain_names(wishes):
    names = list(map(Names().new, wishes))
    assert len({name.casefold() for name in names}) == len(wishes)
    assert all(Path(name).name == name and name[0] != "." for name in names)
    assert all(0 < len(name.encode()) < 230 for name in names)
