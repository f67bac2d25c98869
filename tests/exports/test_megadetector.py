import json
from pathlib import Path

import pytest

from relevance_gpu import export_run
from relevance_gpu.data.sources import list_source


def exported(run, **options):
    export_run(run, "megadetector", "card/found.json", **options)
    document = json.loads(Path("card/found.json").read_text())
    return document, {image.pop("file"): image for image in document["images"]}


def test_every_file_has_an_entry_as_the_format_describes(run):
    document, images = exported(run)
    assert document["info"]["format_version"] == "1.6"
    assert document["info"]["detector_metadata"]["typical_detection_threshold"] == 0.5
    assert document["detection_categories"] == {"1": "fox", "2": "lynx", "3": "unknown"}
    first = images["north/1.png"]["detections"][0]
    assert (first["category"], first["conf"]) == ("3", 0.9)
    assert first["bbox"] == pytest.approx([1 / 12, 1 / 4, 1 / 3, 1 / 2])
    assert images["south/1.png"]["detections"][0]["conf"] == 1  # a person named it
    assert images["south/2.png"]["detections"][0]["conf"] == 0.5  # and not its relevance
    assert images["south/3.png"] == images["south/4.png"] == {"detections": []}
    assert images["south/5.png"] == {"failure": "Not an image.", "detections": None}


def test_a_species_has_the_confidence_of_its_name_and_never_its_relevance(make_run):
    rows = [
        {"id": "a.png", "name": "lynx", "name_confidence": 0.7},
        {"id": "b.png", "name": "fox", "name_confidence": 0.8, "bucket": "ID_R"},
        {"id": "c.png", "answer": "yes", "relevance": 1, "bucket": "ID_R"},
    ]
    document, images = exported(make_run(rows))
    new, fox, confirmed = (image["detections"][0] for image in images.values())
    assert document["classification_categories"] == {"0": "lynx"}
    assert new["classifications"] == [["0", 0.7]]
    assert (fox["conf"], confirmed["conf"]) == (0.8, 0.5)


def test_it_reads_back(run, boxes):
    exported(run)
    items = list_source("card/found.json").items
    assert {(item.id, item.label, *item.box) for item in items if item.box} == boxes


def test_a_video_is_one_entry_with_frame_numbers(make_run, clip):
    box = 24, 16, 48, 32
    run = make_run([clip(0.0, blank=True), clip(0.7, box=box), clip(2.25, box=box)])
    video = exported(run)[1]["clip.mp4"]
    assert (video["frame_rate"], video["frames_processed"]) == (10, [0, 7, 22])
    assert [each["frame_number"] for each in video["detections"]] == [7, 22]
    items = list_source("card/found.json", labelled=True).items
    assert [(item.seconds, item.box) for item in items] == [(0.7, box), (2.2, box)]


def test_a_picture_that_cannot_be_measured_is_a_failure_and_not_an_empty_one(run):
    Path("card/north/1.png").unlink()
    images = exported(run)[1]
    assert images["north/1.png"]["detections"] is None
    assert "no longer" in images["north/1.png"]["failure"]
