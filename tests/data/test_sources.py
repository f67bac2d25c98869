import json
import unicodedata

import pytest

from relevance_gpu.data import limits
from relevance_gpu.data.sources import list_source
from relevance_gpu.errors import InputError


def listed(source, *fields, **options):
    items = list_source(str(source), **options).items
    return [tuple(getattr(item, field) for field in fields) for item in items]


def test_clutter_is_neither_image_nor_class(photos):
    clutter = ["car/._a.jpg", ".DS_Store", ".ipynb_checkpoints/a.jpg", "car/Thumbs.db"]
    clutter += ["car/a.xmp", "__MACOSX/car/a.jpg", "car/@eaDir/a.jpg", "notes/a.txt", "car/a.wav"]
    folder = photos(["car/a.JPG", "car/2024/05/b.Jpeg", "バス/写真 1.png", *clutter])
    assert listed(folder, "id", "label", labelled=True) == [
        ("car/2024/05/b.Jpeg", "car"),
        ("car/a.JPG", "car"),
        ("バス/写真 1.png", "バス"),
    ]


def test_a_flat_folder_is_one_class(photos):
    assert listed(photos(["a.png", "b.png"], "boats"), "label", labelled=True) == [("boats",)] * 2


def test_a_picture_beside_the_class_folders_is_reported(photos):
    listing = list_source(str(photos(["car/a.png", "preview.png"])), labelled=True)
    assert ([i.id for i in listing.items], listing.skipped[0][0]) == (["car/a.png"], "preview.png")


def test_train_and_test_are_splits_but_a_train_is_a_class(photos):
    split = photos(["Test/train/a.png", "Train/bus/a.png"], "split")
    assert listed(split, "split", "label") == [("test", "train"), ("train", "bus")]
    vehicles = photos(["bus/a.png", "train/day/a.png"], "vehicles")
    assert listed(vehicles, "split", "label") == [(None, "bus"), (None, "train")]


def test_ids_stay_text_and_labels_match_the_keyboard(photos):
    decomposed = unicodedata.normalize("NFD", "vélo")
    assert listed(photos(["=1+1.png", f"{decomposed}/a.png"]), "id", "label") == [
        ("./=1+1.png", None),
        (f"{decomposed}/a.png", "vélo"),
    ]


def test_links_are_followed_but_not_round_a_loop(photos):
    folder = photos(["car/a.png"])
    (folder / "bus").symlink_to(photos(["b.png"], "elsewhere"))
    (folder / "car" / "up").symlink_to(folder)
    assert listed(folder, "id") == [("bus/b.png",), ("car/a.png",)]


def test_cameras_by_folder_level(photos):
    folder = photos(["north/1/a.png", "north/2/a.png", "south/1/a.png"])
    assert listed(folder, "group", group_by="1") == [("north",), ("north",), ("south",)]
    assert listed(folder, "group", group_by="2") == [("north/1",), ("north/2",), ("south/1",)]
    with pytest.raises(InputError, match="2 folders deep"):
        listed(folder, group_by="3")
    with pytest.raises(InputError, match="no manifest"):
        listed(folder, group_by="camera")


def test_unusable_sources_name_the_remedy(tmp_path, photos):
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "missing", "does not exist"),
        ("", "does not exist"),
        (tmp_path / "empty", "holds no images"),
        (photos(["a.wav"]), "--encoder log-mel"),
        (photos(["list.xlsx"]) / "list.xlsx", "saved as .csv"),
    ]:
        with pytest.raises(InputError, match=message):
            list_source(str(source))


def test_too_many_pictures_are_refused(photos, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PICTURES", 2)
    with pytest.raises(InputError, match="more than 2 pictures"):
        list_source(str(photos(["a.png", "b.png", "c.png"])))


@pytest.fixture
def manifest(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return tmp_path / "list.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "path,label,left,top,right,bottom\nd/é.png,007,1.5,2,30,40\nb.png,bus,,,,\n",
        "\ufeffPath,Label,xmin,ymin,xmax,ymax\r\nd\\é.png,007,1.5,2,30,40\r\nb.png,bus\r\n,,,,,\r\n",
        "sep=;\nSurvey;;\n\nFile name;Class;X;Y;W;H\n./d/é.png;007;1,5;2;28,5;38\nb.png;bus;;;;\n",
        "label\tpath\tx1\ty1\tx2\ty2\t\r007 \t d/é.png\t1.5\t2\t30\t40\t\rbus\tb.png\r",
        '"path", "label",left,top,right,bottom\n"d/é.png", "007","1,5",2,30,40\n'
        "b.png,bus\nb.png,bus",
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, manifest, text):
    assert listed(manifest(text), "id", "path", "label", "box") == [
        ("d/é.png", str(tmp_path / "d/é.png"), "007", (1.5, 2, 30, 40)),
        ("b.png", str(tmp_path / "b.png"), "bus", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png,car\n", "no 'path' column"),
        ("path,label\n", "holds no images"),
        ("path,label\n,car\n", "line 2: the row has no usable path"),
        ("path,label\na,b.png,car\n", "line 2: more cells"),
        ('path,label\n"a.png,car\nb.png,bus\n', "stray quote"),
        ("path,label,Label\na.png,car,bus\n", "two columns"),
        ("path,label\na.png,car\na.png,bus\n", "line 3: a.png is listed again"),
        ("path,left,top,right\na.png,1,2,3\n", "part of a box"),
        ("path,x,y,w,h\na.png,1,2,,4\n", "w has no value"),
        ("path;x;y;w;h\na.png;1,234;2;3;4\n", "thousands or decimals"),
        ("path;x;y;w;h\na.png;1.234;2;3;4\n", "thousands or decimals"),
        ("path,x,y,w,h\na.png,0.1,0.1,0.5,0.5\n", "fractions"),
        ("path,left,top,right,bottom\na.png,50,50,20,20\n", "no area"),
    ],
)
def test_a_faulty_manifest_names_the_cause(manifest, text, message):
    with pytest.raises(InputError, match=message):
        listed(manifest(text), labelled=True)


def test_a_batch_may_list_a_picture_once_for_each_species(manifest):
    path = manifest("path,species\na.png,fox\na.png,deer\na.png,fox\nb.png,fox")
    assert listed(path, "id", "label") == [("a.png", None), ("b.png", "fox")]


def test_what_may_be_misread_is_warned_of(manifest, caplog):
    path = manifest('path,label,bbox\na.png,Red Fox,"1,2,3,4"\nb.png,red  fox,')
    assert listed(path, "box", labelled=True) == [(None,), (None,)]
    assert "'bbox'" in caplog.text and "'Red Fox' and 'red  fox' are two classes" in caplog.text


def test_spaces_between_thousands(manifest):
    path = manifest("path;x1;y1;x2;y2\na.png;1\u00a0200;0;1 655,5;9")
    assert listed(path, "box") == [((1200, 0, 1655.5, 9),)]


def test_a_manifest_in_another_encoding_says_how_to_save_it(manifest):
    with pytest.raises(InputError, match="CSV UTF-8"):
        listed(manifest("path\né.png\n", "cp1252"))


def test_cameras_by_manifest_column(manifest):
    path = manifest("path,Camera ID\na.png,7\nb.png,\n")
    assert listed(path, "group", group_by="camera_id") == [("7",), (None,)]
    with pytest.raises(InputError, match="Did you mean 'cameraid'"):
        listed(path, group_by="camera")


COCO = {
    "images": [{"id": 1, "file_name": "d/a.png"}, {"id": 2, "file_name": "b.png"}],
    "categories": [{"id": 3, "name": "vehicle"}],
    "annotations": [
        {"image_id": 1, "category_id": 3, "bbox": [24, 16, 48, 16]},
        {"image_id": 1, "category_id": 3, "bbox": [0, 0, 9, 9], "score": 0.05},
    ],
}
MEGADETECTOR = {
    "detection_categories": {"3": "vehicle"},
    "images": [
        {
            "file": "d\\a.png",
            "detections": [
                {"category": "3", "conf": 0.9, "bbox": [0.25, 0.25, 0.5, 0.25]},
                {"category": "3", "conf": 0.05, "bbox": [0, 0, 0.1, 0.1]},
            ],
        },
        {"file": "b.png", "failure": "Failure image access"},
    ],
}


@pytest.mark.parametrize("document", [COCO, MEGADETECTOR])
def test_detector_boxes_crop_and_no_picture_is_lost(tmp_path, photos, document):
    folder = photos(["d/a.png", "b.png"])
    for path in (folder / "boxes.json", tmp_path / "boxes.json"):
        path.write_text(json.dumps(document))
    assert listed(folder / "boxes.json", "id", "label", "box") == [
        ("d/a.png", "vehicle", (24, 16, 72, 32)),
        ("b.png", None, None),
    ]
    assert listed(folder, "id", "box", boxes=str(tmp_path / "boxes.json")) == [
        ("b.png", None),
        ("d/a.png", (24, 16, 72, 32)),
    ]
    with pytest.raises(InputError, match="folder that the detector ran on"):
        listed(photos(["c.png"], "other"), boxes=str(tmp_path / "boxes.json"))
