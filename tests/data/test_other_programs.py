"""Turned boxes, poses, public drone sets, and other tools' results. Every picture is 96×64."""

import json
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relevance_gpu.data.annotations.marks import round_turned
from relevance_gpu.data.sources import list_source
from relevance_gpu.errors import InputError

BOX, OTHER = (24, 16, 72, 32), (0, 32, 48, 64)
FRACTIONS = {BOX: [0.25, 0.25, 0.5, 0.25], OTHER: [0, 0.5, 0.5, 0.5]}


def objects(source, labelled=True, **options):
    return [(i.label, i.box) for i in list_source(str(source), labelled, **options).items]


def corners(box, degrees):
    """The corners of `box`, turned clockwise about its centre, by complex multiplication."""
    left, top, right, bottom = box
    points = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
    points = (points - points.mean()) * np.exp(1j * math.radians(degrees)) + points.mean()
    return np.stack([points.real, points.imag], 1)


def bounds(points):
    return (*points.min(0), *points.max(0))


@given(st.floats(1, 500), st.floats(1, 500), st.floats(-720, 720))
def test_the_box_round_a_turned_one_touches_its_corners(width, height, degrees):
    box = (10, 20, 10 + width, 20 + height)
    expected = bounds(corners(box, degrees))
    assert round_turned(box, math.radians(degrees)) == pytest.approx(expected, abs=1e-6)


TURNED = corners(BOX, 30)
FLAT = TURNED.ravel().tolist()
STUDIO = {"x": TURNED[0, 0] / 0.96, "y": TURNED[0, 1] / 0.64, "width": 50, "height": 25}
STUDIO |= {"rotation": 30, "rectanglelabels": ["bus"]}
SIZE = {"original_width": 192, "original_height": 128}
UPLOAD = "/data/upload/4/0a1b2c3d-a.png"
TASKS = [{"data": {"image": UPLOAD}, "annotations": [{"result": [SIZE | {"value": STUDIO}]}]}]


def coco(**annotation):
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "bus"}],
        "annotations": [{"image_id": 1, "category_id": 1} | annotation],
    }


def voc(shape):
    return f"<annotation><object><name>bus</name>{shape}</object></annotation>"


def cvat(shape):
    return f'<annotations><image name="a.png" width="96" height="64">{shape}</image></annotations>'


NUMBERED = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(TURNED, 1))
UPRIGHT = "<bndbox><xmin>24</xmin><ymin>16</ymin><xmax>72</xmax><ymax>32</ymax></bndbox>"
ROTATION = "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("set.json", coco(bbox=[24, 16, 48, 16], attributes={"rotation": 30.0})),
        ("set.json", coco(bbox=FRACTIONS[BOX], attributes={"rotation": "330"})),
        ("set.json", coco(bbox=[48, 24, 48, 16, math.pi / 6])),
        ("set.json", coco(bbox=[48, 24, 48, 16, -30])),
        ("set.json", coco(bbox=[24, 16, 48, 16, 0.52], segmentation=[FLAT])),
        ("set.json", coco(bbox=FLAT)),
        ("set.json", coco(bbox=[], segmentation=[FLAT])),
        ("set.json", TASKS),
        ("set.json", [{"image": UPLOAD, "annotation_id": 1, "label": [STUDIO | SIZE]}]),
        ("set.xml", cvat('<box label="bus" xtl="24" ytl="16" xbr="72" ybr="32" rotation="30"/>')),
        ("set.xml", cvat('<polygon label="bus" points="{},{};{},{};{},{};{},{}"/>'.format(*FLAT))),
        ("set.csv", "path,label,cx,cy,w,h,angle\na.png,bus,48,24,48,16,30"),
        ("set.csv", f"path,label,cx,cy,w,h,theta\na.png,bus,.5,.375,.5,.25,{math.pi / 6}"),
        ("set.csv", "path,label,x1,y1,x2,y2,x3,y3,x4,y4\na.png,bus" + (",{}" * 8).format(*FLAT)),
        ("a.xml", voc(UPRIGHT + ROTATION)),
        ("a.xml", voc(f"<polygon>{NUMBERED}</polygon>")),
        ("a.xml", voc(f"<robndbox>{NUMBERED}</robndbox>")),
        ("a.txt", "imagesource:GoogleEarth\ngsd:0.1\n" + ("{} " * 8).format(*FLAT) + "bus 0"),
        ("a.txt", "0" + (" {}" * 8).format(*(TURNED / [96, 64]).ravel())),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_turned_box_becomes_the_upright_one_round_it(data_set, name, content):
    folder = data_set(["a.png"], {name: content, "classes.txt": "bus"})
    expected = [("bus", pytest.approx(bounds(TURNED), abs=0.01))]
    if name.startswith("set"):
        assert objects(folder / name) == expected
        assert objects(folder, boxes=str(folder / name)) == expected
    else:
        assert objects(folder) == expected


@pytest.mark.parametrize(
    ("shape", "rest"),
    [
        ("kpt_shape: [2, 3]", ".3 .3 2 0 0 0"),
        ("kpt_shape: [2, 2]", ".3 .3 .6 .4"),
        ("kpt_shape: [3, 3]", ".3 .3 .91 .6 .4 .5 .4 .4 .01 .8"),  # a model's, with confidences
        ("kpt_shape: [3, 3]", ""),
        ("", ".3 .3 1 .6 .4 1"),
        ("", ".3 .3 2 .6 .4 1 0 0 0"),
    ],
)
def test_a_pose_is_read_by_its_box(data_set, shape, rest):
    texts = {"data.yaml": f"names: [fox]\n{shape}", "labels/a.txt": f"0 .5 .375 .5 .25 {rest}"}
    assert objects(data_set(["images/a.png"], texts)) == [("fox", BOX)]


def test_an_outline_along_the_edges_is_no_pose(data_set):
    folder = data_set(["a.png"], {"a.txt": "0 0 .5 .25 .5 .5 .75 0 .75 .5 1"})
    assert objects(folder) == [("0", OTHER)]


@pytest.mark.parametrize(
    ("line", "message"),
    [("0 .5 .5 .2 .2 -0.4", "is no confidence"), ("24,16,48,16,1,12,0,0", "class 12 is not among")],
)
def test_a_line_that_would_be_misread_is_refused(data_set, line, message):
    with pytest.raises(InputError, match=f"a.txt, line 1: .*{message}"):
        objects(data_set(["a.png"], {"a.txt": line}))


@pytest.mark.parametrize(
    ("pictures", "labels", "text", "names"),
    [
        (
            ["images/a.png"],
            "annotations/a.txt",
            "2.4e1,16,48,16,1,4,0,0,\r\n1,1,9,9,0,0,0,0\r\n0,32,48,32,1,1,0,2\r\n",
            ("car", "pedestrian"),
        ),
        (
            ["images/a.png"],
            "labelTxt/a.txt",
            "24 16 72 16 72 32 24 32 small-vehicle 1\n0 32 48 32 48 64 0 64 ship\n",
            ("small-vehicle", "ship"),
        ),
        (
            ["sequences/uav1_v/0000001.png", "sequences/uav1_v/0000002.png"],
            "annotations/uav1_v.txt",
            "2,7,0,32,48,32,1,9,0,0\n1,5,24,16,48,16,1,5,0,0\n1,0,1,1,9,9,0,0,0,0\n",
            ("van", "bus"),
        ),
        (
            ["UAV-benchmark-M/M0101/img000001.png", "UAV-benchmark-M/M0101/img000002.png"],
            "UAV-benchmark-MOTD_v1.0/GT/M0101_gt_whole.txt",
            "1,1,24,16,48,16,1,1,2\n2,1,0,32,48,32,1,1,3\n",
            ("truck", "bus"),
        ),
    ],
    ids=["VisDrone", "DOTA", "VisDrone's clips", "UAVDT"],
)
def test_public_drone_sets(data_set, pictures, labels, text, names):
    folder = data_set(pictures, {labels: text})
    expected = list(zip(names, (BOX, OTHER), strict=True))
    assert objects(folder) == objects(folder, labelled=False) == expected
    inner, boxes = (folder / pictures[0]).parent, str((folder / labels).parent)
    assert objects(inner) == objects(inner, False, boxes=boxes) == expected
    assert {box for _, box in objects(inner, False)} == {None}


FOX = "1;mammalia;carnivora;canidae;vulpes;vulpes;red fox"


def found(box, category="1", conf=0.9):
    return {"category": category, "conf": conf, "bbox": FRACTIONS[box]}


def said(taxon, *detections):
    return {"prediction": taxon, "prediction_score": 0.9, "detections": list(detections)}


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        (said(FOX, found(BOX), found(OTHER, conf=0.02)), [("red fox", BOX)]),
        (said(FOX, found(BOX), found(OTHER, "3")), [("red fox", BOX), ("vehicle", OTHER)]),
        (said("2;;;;;;human", found(BOX, "2"), found(OTHER)), [("person", BOX), ("animal", OTHER)]),
        (said("3;mammalia;carnivora;canidae;;;", found(BOX)), [("canidae", BOX)]),
        (said("4" + ";no cv result" * 6, found(BOX)), [("animal", BOX)]),
        (said("5;;;;;;blank"), [(None, None)]),
        (said(FOX), [("red fox", None)]),
        ({"classifications": {"classes": [FOX, "x"], "scores": [0.8, 0.1]}}, [("red fox", None)]),
        ({"classifications": {"classes": [FOX], "scores": [0.3]}}, [(None, None)]),
        ({"failures": ["CLASSIFIER"], "detections": [found(BOX)]}, [("animal", BOX)]),
        ({"failures": ["CLASSIFIER", "DETECTOR"]}, [(None, None)]),
    ],
)
def test_speciesnet(data_set, prediction, expected, caplog):
    entry = {"filepath": "/mnt/card/a.png", "latitude": 46.5, "longitude": 6.1} | prediction
    path = data_set(["card/a.png"], {"out.json": {"predictions": [entry]}}) / "out.json"
    assert objects(path, False) == expected
    assert ("failed on 1" in caplog.text) == ("failures" in prediction)
    item = list_source(str(path.with_name("card")), boxes=str(path)).items[0]
    assert (item.box, item.latitude, item.longitude) == (expected[0][1], 46.5, 6.1)


TABLES = ("deployments", "media", "observations")
PACKAGE = {
    "datapackage.json": {"resources": [{"name": name, "path": f"{name}.csv"} for name in TABLES]},
    "deployments.csv": 'deploymentID,latitude,longitude\nnorth,"46,5",6.1\nsouth,NA,NA\n',
    "media.csv": """mediaID,deploymentID,timestamp,filePath,fileName
1,north,2025-05-14T06:00:00+02:00,media/1.png,
2,north,2025-05-14T06:00:01+02:00,media/2.png,
3,north,2025-05-14T06:00:02+02:00,https://photos.invalid/3,3.png
4,north,2025-05-14T06:00:03+02:00,media/4.png,
5,south,2025-05-14T06:00:01+02:00,media/5.png,
""",
    "observations.csv": """\
deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,observationType,scientificName,\
bboxX,bboxY,bboxWidth,bboxHeight
north,,e1,2025-05-14T04:00:00Z,2025-05-14T04:00:02Z,event,animal,Lynx lynx,,,,
north,1,e1,,,media,animal,Meles meles,.25,.25,.5,.25
north,2,e1,,,media,blank,,,,,
north,3,e1,,,media,unclassified,,,,,
south,5,e2,,,media,human,,.5,.5,,
""",
}


def test_camtrap_dp(data_set):
    folder = data_set([f"media/{number}.png" for number in range(1, 6)], PACKAGE)
    expected = [("Meles meles", BOX), ("Lynx lynx", None), ("person", None)]
    assert objects(folder) == objects(folder / "datapackage.json") == expected
    batch = list_source(str(folder)).items
    assert [(i.group, i.sequence, i.latitude) for i in batch[2:]] == [
        ("north", "e1", 46.5),
        ("north", None, 46.5),
        ("south", "e2", None),
    ]
    assert (batch[1].id, batch[1].time) == ("media/2.png", "2025-05-14T06:00:01+02:00")


def test_a_misspelt_deployment_is_named(data_set):
    media = {"media.csv": PACKAGE["media.csv"].replace("2,north", "2,North")}
    with pytest.raises(InputError, match=r"media\.csv, line 3: .*Did you mean 'north'"):
        objects(data_set(["media/1.png"], PACKAGE | media))


def test_another_kind_of_data_package_is_a_plain_folder(data_set):
    folder = data_set(["fox/a.png"], {"datapackage.json": {"resources": [{"name": "counts"}]}})
    assert objects(folder) == [("fox", None)]


def results(*names):
    boxes = zip(names, (BOX, OTHER), strict=False)
    return {"images": [{"file": name, "detections": [found(box)]} for name, box in boxes]}


def boxes_of(folder, source):
    items = list_source(str(folder / source), boxes=str(folder / "md.json")).items
    return [item.box for item in items]


@pytest.mark.parametrize(
    "names",
    [
        (r"D:\Survey 2025\North\A B.PNG", r"D:\Survey 2025\south\a b.png"),
        (r"\\server\share\north\a b.png", "/mnt/other/south/a b.png"),
        ("../../old/north/a b.png", "old/south/a b.png"),
    ],
)
def test_paths_from_another_machine(data_set, names):
    folder = data_set(["card/north/a b.png", "card/south/a b.png"], {"md.json": results(*names)})
    assert boxes_of(folder, "card") == boxes_of(folder, ".") == [BOX, OTHER]
    assert boxes_of(folder, "card/south") == [OTHER]
    listed = list_source(str(folder / "md.json")).items
    assert [(i.id, i.box) for i in listed] == [
        ("card/north/a b.png", BOX),
        ("card/south/a b.png", OTHER),
    ]


@pytest.mark.parametrize("inner", ["", "DCIM/100MEDIA/"])
def test_no_picture_takes_another_cameras_boxes(data_set, inner):
    pictures = [f"card/north/{inner}1.png", f"card/south/{inner}1.png", f"card/south/{inner}2.png"]
    document = results(f"D:/x/north/{inner}1.png", f"D:/x/north/{inner}2.png")
    folder = data_set(pictures, {"md.json": document})
    assert boxes_of(folder, "card") == [BOX, None, None]
    with pytest.raises(InputError, match="folder that the detector ran on"):
        boxes_of(folder, "card/south")


@pytest.mark.parametrize(
    ("pictures", "names"),
    [(["c/n/1.png", "c/s/1.png"], ["1.png"]), (["c/1.png"], ["D:/n/1.png", "D:/s/1.png"])],
)
def test_a_path_that_may_mean_two_pictures_is_refused(data_set, pictures, names):
    with pytest.raises(InputError, match="may be"):
        boxes_of(data_set(pictures, {"md.json": results(*names)}), "c")


@pytest.mark.parametrize(
    "stem", ["0a1b2c3d-my_fox", "0a1b2c3d__card%2Fmy%20fox", f"my_fox_png.rf.{'0a' * 16}"]
)
def test_names_that_a_labelling_website_changed(data_set, stem):
    texts = {"md.json": results(f"images\\{stem}.png"), f"labels/{stem}.txt": "0 .5 .375 .5 .25"}
    folder = data_set(["card/may/my fox.png"], texts)
    assert boxes_of(folder, "card") == [BOX]
    assert objects(folder / "card", False, boxes=str(folder / "labels")) == [("may", BOX)]


def test_a_table_from_another_machine(data_set):
    folder = data_set(["card/a.png"], {"a.csv": "path,label\nE:\\old\\card\\a.png,fox"})
    [item] = list_source(str(folder / "a.csv")).items
    assert (item.path, item.label) == (str(folder / "card/a.png"), "fox")


ODD = st.sampled_from([None, True, -1, 1e308, 10**400, "", "x", "\0", [], [[]], {}, {"a": 1}])
SAMPLES = [
    TASKS,
    {"predictions": [{"filepath": "a.png", "failures": ["x"], "latitude": 1, "longitude": 2}]},
    {"predictions": [{"filepath": "a.png"} | said(FOX, found(BOX))]},
    coco(bbox=[48, 24, 48, 16, 30], segmentation=[FLAT]),
    coco(bbox=[24, 16, 48, 16], attributes={"rotation": 30}),
    PACKAGE["datapackage.json"],
]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_wrong_value_ends_in_a_traceback(data_set, data):
    document = node = json.loads(json.dumps(data.draw(st.sampled_from(SAMPLES))))
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not isinstance(node[key], list | dict) or data.draw(st.integers(0, 5)) == 5:
            break
        node = node[key]
    node[key] = data.draw(ODD)
    path = data_set(["a.png"], PACKAGE | {"a.json": document}) / "a.json"
    try:
        listing = list_source(str(path), True)
    except InputError as error:
        assert str(path.parent) in str(error) and "\n" not in str(error)
    else:
        assert listing.items or listing.skipped
