import json
import logging

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base

from relevance_gpu.data.records import Item, Listing
from relevance_gpu.data.sources import list_source
from relevance_gpu.errors import InputError

# Every picture is 96×64. Each format below describes these two objects.
FOX, DEER = ("fox", (24, 16, 72, 32)), ("deer", (0, 32, 48, 64))
YOLO = {"fox": "0 0.5 0.375 0.5 0.25\n", "deer": "1 0.25 0.75 0.5 0.5\n"}


def voc(label, box, size=(96, 64)):
    edges = "".join(
        f"<{t}>{e}</{t}>" for t, e in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{label}</name><bndbox>{edges}</bndbox></object></annotation>"
    )


def objects(source, labelled=True, **options):
    return [(i.label, i.box) for i in list_source(str(source), labelled, **options).items]


@pytest.mark.parametrize(
    ("pictures", "labels", "names"),
    [
        ("", "", {"classes.txt": "fox\r\ndeer\r\n\r\n"}),
        ("obj/", "obj/", {"obj.names": "\ufefffox\ndeer"}),
        ("images/", "labels/", {"data.yaml": "names: [fox, deer]"}),
        ("images/train/", "labels/train/", {"set.yml": "names:\n  1: deer\n  0: fox"}),
        ("train/images/", "train/labels/", {"data.yaml": "nc: 2\nnames:\n- fox\n- deer"}),
    ],
)
def test_yolo_and_voc_in_their_usual_layouts(data_set, pictures, labels, names):
    texts = {f"{labels}a.txt": YOLO["fox"], f"{labels}b.1.txt": YOLO["deer"]}
    folder = data_set([f"{pictures}a.png", f"{pictures}b.1.png"], texts | names)
    assert objects(folder) == objects(folder / pictures) == [FOX, DEER]
    assert objects(folder, labelled=False) == [FOX, DEER]
    for name, thing in zip(texts, (DEER, FOX), strict=True):
        (folder / name).rename((folder / name).with_suffix(".xml")).write_text(voc(*thing))
    assert objects(folder) == [DEER, FOX]


def test_a_batch_does_not_take_boxes_from_outside_its_folder(data_set):
    folder = data_set(["images/a.png"], {"labels/a.txt": YOLO["fox"]})
    assert objects(folder / "images", labelled=False) == [(None, None)]
    assert objects(folder / "images", False, boxes=str(folder / "labels")) == [("0", FOX[1])]


def test_splits_of_voc_and_yolo(data_set):
    texts = {"Annotations/a.xml": voc(*FOX), "ImageSets/Main/test.txt": "a\n"}
    texts |= {"labels/val/b.txt": YOLO["fox"], "data.yaml": "names: [no]"}
    folder = data_set(["JPEGImages/a.png", "JPEGImages/empty.png", "images/val/b.png"], texts)
    listing = list_source(str(folder / "data.yaml"), True)
    assert [(i.label, i.split) for i in listing.items] == [("fox", "test"), ("no", "val")]
    assert [id_ for id_, _ in listing.skipped] == ["JPEGImages/empty.png"]


def test_class_folders_name_boxes_that_have_no_names_of_their_own(data_set):
    texts = {"deer/a.xml": voc("animal", DEER[1]), "fox/a.xml": voc("animal", FOX[1])}
    folder = data_set(["deer/a.png", "fox/a.png", "fox/b.png"], texts)
    assert objects(folder) == [DEER, FOX, ("fox", None)]


def test_other_text_and_xml_beside_pictures_is_no_annotation(data_set):
    texts = {"fox/a.txt": "2 foxes, 10:30", "fox/b.xml": "<metadata/>", "fox/c.txt": ""}
    assert objects(data_set(["fox/a.png", "fox/b.png", "fox/c.png"], texts)) == [("fox", None)] * 3


def test_outlines_turned_boxes_and_confidences(data_set):
    turned = "<cx>48</cx><cy>24</cy><w>16</w><h>48</h><angle>1.5707963</angle>"
    texts = {
        "classes.txt": "fox\ndeer",
        "a.txt": "0 .25 .25 .75 .3 .5 .5\n1 .25 .75 .5 .5 .9\n1 .5 .5 .1 .1 .05",
        "b.xml": f"<annotation><object><name>fox</name><robndbox>{turned}</robndbox></object>"
        "</annotation>",
    }
    assert objects(data_set(["a.png", "b.png"], texts)) == [FOX, DEER, FOX]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", YOLO["fox"] + "0 0.5 0.5", "a.txt, line 2: give a class's number"),
        ("a.txt", "2 .5 .5 .1 .1", "class 2 is not among the 2"),
        ("a.txt", "0 48 24 48 16", "seems to be in pixels"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "line 1: a value is '0,5'"),
        ("a.xml", voc("fox", (1, 2, "", 4)), "a.xml, object 1: <xmax> is ''"),
        ("a.xml", voc(*FOX)[:-5], "a.xml is not valid XML"),
    ],
)
def test_a_faulty_sidecar_is_named(data_set, name, text, message):
    with pytest.raises(InputError, match=message):
        objects(data_set(["a.png"], {name: text, "classes.txt": "fox\ndeer"}))


@pytest.mark.parametrize(
    "text",
    [
        "filename,species,bbox_x,bbox_y,bbox_width,bbox_height\nd/a.png,fox,24,16,48,16",
        "filePath,scientificName,bboxX,bboxY,bboxWidth,bboxHeight\nd/a.png,fox,.25,.25,.5,.25",
        "image,class,x_center,y_center,width,height\nd/a.png,fox,.5,.375,.5,.25",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nd/a.png,192,128,fox,48,32,144,64",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nd/a.png,48,16,fox,24,16,72,32",
        "File,RelativePath,Species,x1,y1,x2,y2\na.png,d,fox\u200b,24,16,72,32",
    ],
)
def test_other_programs_tables(data_set, text):
    folder = data_set(["d/a.png"], {"a.csv": text, "a.txt": text.replace(",", "\t")})
    assert objects(folder / "a.csv") == objects(folder / "a.txt") == [FOX]
    assert objects(folder / "d", boxes=str(folder / "a.csv")) == [FOX]


def test_unknown_columns_are_listed_where_labels_are_needed(data_set):
    path = data_set(["a.png"], {"a.csv": "path,Tierart,camera\na.png,Fuchs,NA"}) / "a.csv"
    with pytest.raises(InputError, match="no column of labels, only: path, Tierart, camera"):
        objects(path)
    assert list_source(str(path)).items == [Item("a.png", path=str(path.with_suffix(".png")))]


def test_one_class_for_want_of_labels_is_announced(data_set, caplog):
    with caplog.at_level(logging.INFO, "relevance_gpu"):
        objects(data_set(["a.png"], {}))
    assert "one class, 'photos'" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", '\ufeff# May\r\n"d\\a b.png"\r\n\r\n./#1.png\r\n#1.png'),
        ("list.json", ["d/a b.png", "#1.png"]),
        ("list.json", {"images": ["d/a b.png", "#1.png"]}),
        ("list.json", [{"File name": "d/a b.png"}, {"path": "#1.png"}]),
    ],
)
def test_lists_of_paths(data_set, name, content):
    folder = data_set(names := ["d/a b.png", "#1.png"], {name: content})
    assert list_source(str(folder / name)).items == [Item(n, path=str(folder / n)) for n in names]


def test_a_line_that_is_no_path_is_named(data_set):
    with pytest.raises(InputError, match=r"line 2: 'b\.png 3' is not the path"):
        objects(data_set(["a.png"], {"list.txt": "a.png\nb.png 3"}) / "list.txt")


def test_a_ready_listing_is_treated_as_any_source(data_set):
    folder = data_set(["a.png"], {"coco.json": coco()})
    listing = Listing([Item("a.png", path=str(folder / "a.png")), Item("a.wav", path="a.wav")])
    [item] = list_source(listing, True, name="mine").items
    assert item.label == "mine"
    assert list_source(listing, boxes=str(folder / "coco.json")).items[0].box == FOX[1]


def coco(image=(), **annotation):
    return {
        "images": [{"id": 1, "file_name": "a.png", **dict(image)}],
        "categories": [{"id": 0, "name": "fox\u00a0"}, {"id": "1", "name": "roe\u00a0deer"}],
        "annotations": [{"image_id": 1, "category_id": 0, "bbox": [24, 16, 48, 16]} | annotation],
    }


def megadetector(file="a.png", **detection):
    found = {"category": "1", "conf": 0.9, "bbox": [0.25, 0.25, 0.5, 0.25]} | detection
    return {
        "detection_categories": {"1": "animal"},
        "classification_categories": {"0": "fox", "1": "deer"},
        "images": [{"file": file, "detections": [found]}],
    }


WILDLIFE = {
    "categories": {"0": "fox"},
    "annotations": [
        {"img_id": "a.png", "bbox": [FOX[1]] * 2, "category": [0, 1], "confidence": [0.9, 0.1]}
    ],
}
WILDLIFE_LIST = [
    {"file": "a.png", "detections": [{"category": "fox", "confidence": 1, "bbox": FOX[1]}]}
]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (coco(image_id="1", category_id="0"), FOX),
        (coco(bbox=[0.25, 0.25, 0.5, 0.25]), FOX),
        (coco(bbox=None, bbox_relative=[0.25, 0.25, 0.5, 0.25]), FOX),
        (coco({"width": 960, "height": 640}, bbox=[240, 160, 480, 160]), FOX),
        (coco({"width": 0, "height": 0}), FOX),
        (coco(bbox=None), ("fox", None)),
        (coco(bbox=[0, 0, 0, 0], category_id=1.0), ("roe deer", None)),
        (coco(category_id=None), (None, FOX[1])),
        (coco() | {"categories": [{"id": 0, "name": None}]}, (None, FOX[1])),
        (megadetector(classifications=[["1", 0.1], ["0", 0.8]]), FOX),
        (megadetector(classifications=[["0", 0.3]], category=1), ("animal", FOX[1])),
        (megadetector(category="4"), (None, None)),
        (megadetector() | {"detection_categories": {"1": None}}, (None, FOX[1])),
        (WILDLIFE, FOX),
        (WILDLIFE_LIST, FOX),
    ],
)
def test_json_as_programs_write_it(data_set, document, expected):
    folder = data_set(["a.png"], {"a.json": document})
    assert objects(folder / "a.json", labelled=False) == [expected]


def test_camera_traps_give_camera_sequence_and_time(data_set):
    image = {"location": 38, "seq_id": "s7", "datetime": "2013-10-04 13:31:53"}
    folder = data_set(["val/a.png"], {"annotations/instances_val.json": coco(image)})
    path = str(folder / "annotations/instances_val.json")
    for listing in (
        list_source(path, group_by="location"),
        list_source(f"{folder}/val", boxes=path),
    ):
        [item] = listing.items
        assert (item.group, item.sequence, item.time) == ("38", "s7", "2013-10-04T13:31:53")
        assert item.path == str(folder / "val/a.png")


def test_boxes_drawn_on_the_unturned_picture_are_turned(data_set, picture):
    folder = data_set(["a.png"], {"a.json": coco({"width": 96, "height": 64})})
    exif = Image.Exif()
    exif[Base.Orientation] = 6  # shown a quarter turn clockwise
    picture().save(folder / "a.png", exif=exif)
    assert objects(folder / "a.json") == [("fox", (32, 24, 48, 72))]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (coco({"width": 96, "height": 96}), "images[0]: the boxes are for a picture of 96×96"),
        (coco(bbox=[5, 5, 0, 9]), "images[0]: a box has no area"),
        (
            coco() | {"annotations": [{"image_id": 1, "category_id": n} for n in (0, 1)]},
            "images[0]: it shows fox and roe deer",
        ),
    ],
)
def test_an_entry_that_cannot_be_used_is_skipped_by_name(data_set, document, reason):
    listing = list_source(str(data_set(["a.png"], {"a.json": document}) / "a.json"), True)
    assert listing.skipped[0][0] == "a.png" and reason in listing.skipped[0][1]


def test_detections_in_a_video_land_on_their_frames(data_set, film, picture):
    document = megadetector("a.mp4", frame_number=13, classifications=[["0", 1]])
    folder = data_set(["b.png"], {"a.json": document})
    film(folder / "a.mp4", [picture()] * 30)
    [item] = list_source(str(folder / "a.json"), True).items
    assert (item.id, item.seconds, item.label, item.box) == ("a.mp4#t=1.300", 1.3, *FOX)
    batch = list_source(str(folder), boxes=str(folder / "a.json")).items
    assert [(i.seconds, i.box) for i in batch] == [
        (0, None),
        (1.3, FOX[1]),
        (2, None),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{\n"images": [,]}', "line 2, column 12: not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"images": [], "images": [1]}', "'images' is given twice"),
        ({"photos": []}, "in no known format: it holds ['photos']"),
        ({"images": [{}]}, "images[0]: 'file' is missing"),
        (["a.png", None], "entry [1]: the path is None"),
        (coco()["annotations"], "COCO results"),
        (coco(image_id=2), "annotations[0]: no image has the id 2"),
        (coco(category_id=9), "annotations[0]: no category has the id 9"),
        (coco(bbox=[1, 2, 3]), "annotations[0]: 'bbox' is [1, 2, 3]"),
        (coco(bbox=[1, 2, 3, float("nan")]), "annotations[0]: a side of 'bbox' is nan"),
        (coco() | {"images": [{"id": 1, "file_name": n} for n in "ab"]}, "images[1]: a has the id"),
        (
            coco() | {"annotations": coco()["annotations"] + coco(bbox=[0.1] * 4)["annotations"]},
            "annotations[1]: 'bbox' is a pixel at most, or is in fractions",
        ),
        (megadetector(bbox=[24, 16, 48, 16]), "images[0].detections[0]: 'bbox' seems to be in pix"),
        (megadetector(conf="high"), "images[0].detections[0]: 'conf' is 'high'"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_each_json_refusal_names_its_entry(data_set, document, message):
    with pytest.raises(InputError) as refusal:
        objects(data_set(["a.png"], {"a.json": document}) / "a.json")
    assert message in str(refusal.value)


ODD = st.sampled_from([None, True, -1, 0, 1e308, 10**400, "", "x", "\0", [], [[]], {}, {"a": 1}])


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_wrong_value_in_json_ends_in_a_traceback(data_set, data):
    samples = [coco({"width": 96, "height": 64, "location": "a", "datetime": "2024-01-01 10:00"})]
    samples += [megadetector(classifications=[["0", 1]], frame_number=1), WILDLIFE, WILDLIFE_LIST]
    document = node = json.loads(json.dumps(data.draw(st.sampled_from(samples))))
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not isinstance(node[key], list | dict) or data.draw(st.integers(0, 3)) == 3:
            break
        node = node[key]
    node[key] = data.draw(ODD)
    path = data_set(["a.png"], {"a.json": document}) / "a.json"
    try:
        listing = list_source(str(path), True)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    else:
        assert listing.items or listing.skipped


def test_empty_pictures_become_no_class_when_the_labelled_ones_are_missing(data_set):
    document = megadetector("gone.png")
    document["images"].append({"file": "a.png", "detections": []})
    listing = list_source(str(data_set(["a.png"], {"a.json": document}) / "a.json"), True)
    assert not listing.items and list(dict(listing.skipped)) == ["gone.png", "a.png"]


def test_a_time_that_is_not_year_first_is_left_out_with_a_warning(data_set, caplog):
    path = data_set(["a.png"], {"a.json": coco({"datetime": "01/02/2024 10:00"})}) / "a.json"
    assert list_source(str(path)).items[0].time is None
    assert "images[0]: 'datetime' is '01/02/2024 10:00'" in caplog.text
