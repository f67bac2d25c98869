import pytest
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.data.records import Item
from relevance_gpu.finders.boxes import inside
from relevance_gpu.finders.zones import Zone, Zones

SIZE, ROAD, FIELD = (800, 600), (100, 510, 200, 590), (100, 100, 200, 200)
NORTH = Item("01/a.jpg", path="/card/01/a.jpg")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "zones").write_bytes(text.encode(encoding))
    return Zones.read(tmp_path / "zones")


@pytest.mark.parametrize(
    "text",
    [
        "01: [[0, 500, 800, 600]]",
        "01: [0, 500, 800, 600]",
        "\ufeff01/:\r\n\t- [0, 0.83, 1, 1]\r\n",
        '{"card\\\\01": [[[0, 500], [800, 500], [800, 600], [0, 600]]]}',
        '"*": [[0, 500, 9000, 9000]]',
        "0?: [[0, 500, 800, 600]]",
        "a.jpg: [[0, 500, 800, 600]]",
        "- [0, 500, 800, 600]",
    ],
)
def test_one_zone_however_it_is_written(tmp_path, text):
    zone = Zone(read(tmp_path, text).shapes_for(NORTH), SIZE)
    assert zone.hides([ROAD, FIELD]).tolist() == [True, False]


def test_a_zone_belongs_to_its_own_camera(tmp_path):
    zones = read(tmp_path, "1: [[0, 0, 1, 1]]\nridge: [[0, 0, 1, 1]]")
    assert not zones.shapes_for(NORTH) and zones.shapes_for(Item("b.jpg", group="ridge"))
    assert zones.unused([NORTH, Item("b.jpg", group="ridge")]) == ["1"]


@given(st.integers(0, 700), st.integers(0, 500), st.integers(40, 100), st.integers(40, 100))
def test_a_box_is_hidden_once_half_of_it_is_inside(left, top, width, height):
    box, zone = (left, top, left + width, top + height), (200, 150, 600, 450)
    corners = ((200, 150), (600, 150), (600, 450), (200, 450))
    if abs((share := float(inside(box, zone))) - 0.5) > 0.08:
        assert bool(Zone((corners,), SIZE).hides([box])) == (share > 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [[5, 5, 1, 1]]", "left, top, right, bottom"),
        ("a: [[0, 0, 1, nan]]", "cannot be read"),
        ("a: [[[0, 0], [1, 1]]]", "three or more"),
        ("a: road", "no list"),
        ("a: [", "not YAML"),
        ("", "lists no zones"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_zones_are_never_silently_unused(tmp_path, encoder, photos, caplog):
    read(tmp_path, "nroth: [[0, 0, 1, 1]]")
    pipeline = RelevancePipeline(encoder, gpus=0).fit(folder := photos(["north/a.png"]))
    pipeline.triage(folder, ignore=tmp_path / "zones")
    assert "'nroth', which took no picture" in caplog.text
    with pytest.raises(InputError, match="--objects auto"):
        pipeline.triage(folder, ignore=tmp_path / "zones", objects="off")
