"""The package's structure and content. docs/export.md says how it was checked by the schemas."""

import json
from pathlib import Path

import pytest

from relevance_gpu import InputError, RelevanceDetector, export_run
from relevance_gpu.api.run import Run
from relevance_gpu.cli.main import main
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.sources import list_source
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.store.run import StoredRun

COMMAND = ["export", "run", "--format", "camtrap-dp", "--out", "out"]
SURVEY = """\
title: Foxes of the ridge
contact: Ridge field station
sampling_design: targeted
capture_method: activityDetection
individual_animals: false
timezone: +01:00
cameras:
  007: {latitude: -46.5, longitude: 6.25, start: 2024-03-01, end: 2024-07-01 12:00}
  card: {start: 2024-03-02, end: 2024-03-31}
classes:
  fox: Vulpes vulpes
  quad: vehicle
"""


@pytest.fixture
def run(make_run, clip):
    def at(time, **row):
        return {"id": f"007/{time[-2:]}.png", "time": f"2024-{time}"} | row

    fox, gps = {"bucket": "ID_R"}, {"latitude": 47.0, "longitude": 7.0}
    return make_run(
        [
            at("03-14T21:00", box=(24, 16, 48, 64), answer="yes", **fox),
            at("03-14T21:00", box=(0, 0, 8, 8)),
            at("03-14T21:20", **fox),
            at("03-14T21:30", answer="no"),
            at("03-14T21:35", blank=True, answer_class="deer"),
            at("06-14T21:40", blank=True),
            {"id": "007/undated.png"},
            clip(1.0, time="2024-03-15T08:00:01+00:00", blank=True, **gps),
            clip(2.0, time="2024-03-15T08:00:02+00:00", answer_class="quad", **fox, **gps),
        ]
    )


@pytest.fixture
def package(run, table):
    def export(survey=SURVEY):
        (run / "survey.yaml").write_text(survey, "utf-8")
        assert "Left out: 1 picture with no time" in export_run(run, "camtrap-dp", "out")
        return {name: table(f"out/{name}.csv") for name in ("deployments", "media", "observations")}

    return export


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_deployments_come_from_the_survey_and_from_gps(package):
    columns = "deploymentID", "latitude", "longitude", "deploymentStart", "deploymentEnd"
    assert cells(package()["deployments"], *columns) == [
        ("007", "-46.5", "6.25", "2024-03-01T00:00:00+01:00", "2024-07-01T12:00:00+01:00"),
        ("card", "47.0", "7.0", "2024-03-02T00:00:00+01:00", "2024-03-31T23:59:59+01:00"),
    ]


def test_a_video_is_one_medium_that_begins_before_its_frames(package):
    media = package()["media"]
    assert cells(media, "filePath", "timestamp", "fileMediatype", "filePublic")[-2:] == [
        ("media/007/40.png", "2024-06-14T21:40:00+01:00", "image/png", "false"),
        ("media/clip.mp4", "2024-03-15T09:00:00+01:00", "video/mp4", "false"),
    ]
    Path("card").rename("out/media")
    listing = list_source("out/media.csv")
    assert {item.group for item in listing.items} == {"007", "card"}
    assert all(Path(item.path).is_file() for item in listing.items)


def test_observations_say_no_more_than_is_known(package):
    rows = package()["observations"]
    in_media = [row for row in rows if row["observationLevel"] == "media"]
    columns = "mediaID", "observationType", "scientificName", "classificationMethod"
    assert cells(in_media, *columns) == [
        ("007/00.png", "animal", "Vulpes vulpes", "machine"),
        ("007/00.png", "unknown", "", "machine"),
        ("007/20.png", "animal", "Vulpes vulpes", "machine"),
        ("007/30.png", "unclassified", "", ""),
        ("007/35.png", "unclassified", "", ""),
        ("007/40.png", "blank", "", "machine"),
        ("clip.mp4", "vehicle", "", "human"),
    ]
    sides = cells(in_media, "bboxX", "bboxY", "bboxWidth", "bboxHeight")
    assert (sides[0], sides[2]) == (("0.25", "0.25", "0.25", "0.75"), ("",) * 4)
    assert in_media[0]["observationTags"] == "class:fox|relevance:0.9|confirmed:true"
    assert set(cells(rows, "count", "classificationProbability")) == {("", "")}
    assert len({row["observationID"] for row in rows}) == len(rows) == 10
    fox = [row for row in rows if row["eventID"] == in_media[0]["eventID"]]
    assert (
        cells(fox, "observationLevel", "mediaID", "eventStart", "eventEnd")[3:]
        == [("event", "", "2024-03-14T21:00:00+01:00", "2024-03-14T21:20:00+01:00")] * 2
    )  # the fox, and the unknown thing beside it


def test_each_event_holds_its_media_and_agrees_with_them(make_run, clip, table):
    def still(minute, **row):
        return {"id": f"007/{minute}.png", "time": f"2024-03-14T21:{minute}"} | row

    fox = {"bucket": "ID_R"}
    rows = [still(10, event=0, **fox), still(11, event=0), still(12, event=0, **fox)]
    rows += [still(13, blank=True), still(14, answer_class="quad", **fox), still(15, **fox)]
    gps = {"latitude": 47.0, "longitude": 7.0}
    rows += [clip(2.0, time="2024-03-15T08:00:02.500", **fox, **gps)]
    (make_run(rows) / "survey.yaml").write_text(SURVEY)
    export_run("run", "camtrap-dp", "out")
    observations, media = table("out/observations.csv"), table("out/media.csv")
    events = [row for row in observations if row["observationLevel"] == "event"]
    assert cells(events, "eventID", "observationType") == [
        *(("1", "animal"), ("1", "vehicle"), ("2", "animal"))
    ]
    for medium in media:  # as the standard's R package links them
        holding = [
            event
            for event in events
            if event["deploymentID"] == medium["deploymentID"]
            and event["eventStart"] <= medium["timestamp"] <= event["eventEnd"]
        ]
        own = [row for row in observations if row["mediaID"] == medium["mediaID"]]
        assert {row["eventID"] for row in own} == {event["eventID"] for event in holding}
        kinds = {row["observationType"] for row in own} - {"blank"}
        assert holding and kinds <= {event["observationType"] for event in holding}


def test_an_unknown_find_has_the_type_of_its_name(make_run, table):
    names = {"lynx": "animal", "person": "human", "tractor": "vehicle", "zzz": "unknown"}
    rows = [
        {"id": f"007/{n}.png", "time": f"2024-03-14T0{n}:00", "name": name, "name_confidence": 0.8}
        for n, name in enumerate(names)
    ]
    (make_run(rows) / "survey.yaml").write_text(SURVEY)
    export_run("run", "camtrap-dp", "out")
    observed = cells(table("out/observations.csv"), "observationType", "scientificName")
    assert observed == [(kind, "") for kind in names.values()] * 2


def test_the_metadata_covers_the_tables(package):
    tables = package()
    assert [len(rows[0]) for rows in tables.values()] == [24, 11, 28]
    metadata = json.loads(Path("out/datapackage.json").read_text())
    assert [resource["path"] for resource in metadata["resources"]] == [f"{n}.csv" for n in tables]
    assert metadata["contributors"] == [{"title": "Ridge field station", "role": "contact"}]
    assert metadata["project"] == {
        "title": "Foxes of the ridge",
        "samplingDesign": "targeted",
        "captureMethod": ["activityDetection"],
        "individualAnimals": False,
        "observationLevel": ["media", "event"],
    }
    assert metadata["spatial"]["coordinates"] == [[6.25, -46.5], [7, 47]]
    assert metadata["temporal"] == {"start": "2024-03-01", "end": "2024-07-01"}
    assert metadata["taxonomic"] == [{"scientificName": "Vulpes vulpes"}]


def test_a_place_as_the_time_zone_follows_summer_time(package):
    media = package(SURVEY.replace("+01:00", "Europe/Paris"))["media"]
    assert [row["timestamp"][-6:] for row in media[3:5]] == ["+01:00", "+02:00"]


def test_what_is_lacking_is_asked_for_with_a_form_that_is_never_overwritten(run, refused):
    message = refused(main, COMMAND)
    assert all(word in message for word in ("title", "timezone", "'007'", "'fox'", "survey.yaml"))
    assert not Path("out").exists()
    form = (run / "survey.yaml").read_text().replace("title:", "title: Foxes")
    assert '"007":  # its pictures are from 2024-03-14T21:00 to 2024-06-14T21:40' in form
    (run / "survey.yaml").write_text(form)
    assert "title" not in refused(main, COMMAND).splitlines()[0]
    assert (run / "survey.yaml").read_text() == form


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("timezone: +01:00", "", "needs timezone."),
        ("timezone: +01:00", "timezone: Paris", "Europe/Paris"),
        ("timezone:", "time_zone:", "Did you mean 'timezone'"),
        ("targeted", "targetted", "Did you mean 'targeted'"),
        ("-46.5", "-146.5", "007: latitude"),
        ("2024-03-01", "01/03/2024", "007: start"),
        ("2024-03-01", "2024-04-01", "outside the start and end"),
        ("  quad: vehicle", "", "name for 'quad'"),
        ("of the ridge", "2024: the ridge", "line 1, is not valid YAML"),
    ],
)
def test_a_fault_in_the_survey_is_named(run, refused, old, new, words):
    (run / "survey.yaml").write_text(SURVEY.replace(old, new))
    assert words in refused(main, COMMAND)


def test_a_survey_as_people_type_it_gives_the_same_package(package):
    clean = package()
    Path("out").rename("clean")
    typed = SURVEY.replace("+01:00", "UTC+1").replace("false", "No").replace("\n", " \r\n")
    typed = typed.replace("2024-03-01", "2024/03/01").replace("title: ", "title:\xa0")
    assert package("\ufeff" + typed.replace("activityDetection", "activity detection")) == clean


def test_a_camera_that_moves_or_has_no_clock_is_not_guessed_at(make_run):
    flight = [{"id": f"{n}.png", "latitude": 46 + n, "longitude": 6} for n in range(2)]
    with pytest.raises(InputError, match="time of each picture"):
        export_run(make_run(flight), "camtrap-dp", "out")
    run = make_run([row | {"time": "2024-03-14T21:00"} for row in flight])
    with pytest.raises(InputError, match="latitude/longitude/start/end of the camera 'card'"):
        export_run(run, "camtrap-dp", "out", survey={"title": "Flight"})


def test_only_the_empty_frames_of_a_run_in_memory_are_blank(world, tmp_path, table):
    detector = RelevanceDetector().fit(*world.draw(["a0", "b0"], 10), relevant=["a0"])
    items = [Item(f"007/{n}.jpg", time="2024-03-14T21:00", empty=n < 2) for n in range(8)]
    batch = Objects(world.draw(["b0"], 8)[0], items)
    run = Run(StoredRun.of(batch, None, {}), ModelFiles(detector))
    run.threshold = 1.0
    (survey := tmp_path / "survey.yaml").write_text(SURVEY)
    run.export("camtrap-dp", tmp_path / "out", survey=survey)
    kinds = [row["observationType"] for row in table(tmp_path / "out/observations.csv")]
    assert kinds == ["blank"] * 2 + ["unclassified"] * 6
