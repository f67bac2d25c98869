"""The formats that mirror the source: video and XMP."""

from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from PIL import Image

from relevance_gpu import export_run
from relevance_gpu.data.sources import list_source
from relevance_gpu.exports.output import mirrored


def frames_of(path):
    with av.open(path) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


@pytest.fixture
def black_clip(make_run, film):
    Path("card/north").mkdir(parents=True)
    film("card/north/clip.mkv", [Image.new("RGB", (320, 240))] * 30)
    return lambda seconds, **row: {"id": f"north/clip.mkv#t={seconds}", "seconds": seconds} | row


def test_a_box_moves_evenly_between_the_frames_that_were_scored(make_run, black_clip):
    moving = [black_clip(s, box=(x, 100, x + 80, 200), event=7) for s, x in ((0, 20), (1, 120))]
    refused = black_clip(2, box=(20, 100, 100, 200), answer="no")
    export_run(make_run([*moving, refused]), "video", "card/out")
    frames = frames_of("card/out/north/clip.mp4")
    assert [time for time, _ in frames] == pytest.approx(np.arange(30) / 10)

    def edges(number):
        return np.flatnonzero(frames[number][1][150].max(1) > 100)[[0, -1]].tolist()

    for number in (0, 3, 7, 10):
        assert edges(number) == pytest.approx([20 + 10 * number, 100 + 10 * number], abs=2)
    assert frames[0][1][85:99, 20:90].max() > 100  # the caption
    assert max(pixels.max() for _, pixels in frames[15:]) < 30
    assert {item.id.partition("#")[0] for item in list_source("card").items} == {"north/clip.mkv"}


def test_the_caption_is_the_class_or_the_name_and_the_event(make_run, monkeypatch):
    from PIL.ImageDraw import ImageDraw

    captions = []
    monkeypatch.setattr(ImageDraw, "text", lambda _, __, text, *rest: captions.append(text.strip()))
    rows = [{"id": "a.png", "name": "lynx"}, {"id": "b/c.png", "bucket": "ID_R"}, {"id": "d.png"}]
    export_run(make_run(rows), "video", "out")
    assert captions == ["lynx #0", "fox #1", "unknown #2"]
    assert Path("out/b/c.jpg").is_file()


def test_sidecars_hold_the_keywords_and_the_originals_are_unchanged(make_run, clip):
    named = {"answer_class": "<lynx> & co", "bucket": "ID_R"}
    rows = [
        {"id": "n/1.png"} | named,
        {"id": "n/1.png", "name": "badger"},
        clip(1.0, bucket="ID_R"),
    ]
    run = make_run([*rows, {"id": "n/2.png", "answer": "no"}])
    before = {path: path.read_bytes() for path in Path("card").rglob("*.*")}
    export_run(run, "xmp", "out")
    assert before == {path: path.read_bytes() for path in Path("card").rglob("*.*")}
    written = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.*")}
    assert written == {"n/1.png.xmp", "n/1.xmp", "clip.mp4.xmp", "clip.xmp"}

    def listed(name, tag):
        return [each.text for each in ElementTree.parse(f"out/{name}").findall(f".//{tag}/*/*")]

    assert listed("n/1.xmp", "{http://purl.org/dc/elements/1.1/}subject") == [
        "<lynx> & co",
        "badger",
    ]
    assert listed("clip.xmp", "{*}hierarchicalSubject") == ["Suggested|fox"]


def test_mirrored_paths_stay_inside_and_apart():
    files = dict.fromkeys(["../up.avi", "/etc/a.avi", "a.avi", "a.mov", "A.mp4"], ".mp4")
    paths = mirrored(files, files).values()
    assert len({str(path).casefold() for path in paths}) == len(files)
    assert not any(path.is_absolute() or ".." in path.parts for path in paths)
