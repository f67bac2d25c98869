"""Several runs, exported as one."""

import json
import os
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu import InputError, export_run
from relevance_gpu.cli.main import main
from relevance_gpu.exports.survey import Camera
from relevance_gpu.store.cache import content_digest, content_of
from relevance_gpu.store.run import StoredRun


def seen(id_, time, label="fox", **cells):
    """The time stands for the picture's content."""
    content = f"{int(''.join(filter(str.isdigit, time)) or 0):016x}"
    facts = {"id": id_, "path": None, "time": f"2024-{time}", "content": content}
    return facts | {"bucket": "ID_R", "nearest_class": label} | cells


@pytest.fixture
def week(make_run):
    def write(name, rows):
        Path("season").mkdir(exist_ok=True)
        return make_run(rows).rename(Path("season") / name)

    return write


@pytest.fixture
def lines(table):
    def export(format, *runs, **options):
        export_run(runs or "season", format, "out.csv", **options)
        rows = [",".join(row.values()) for row in table("out.csv")]
        Path("out.csv").unlink()
        return rows

    return export


def test_a_card_that_was_not_erased_counts_once_and_one_numbered_afresh_twice(week, lines, capsys):
    first = [seen("a/1.jpg", "03-01T21:00"), seen("b/1.jpg", "03-02T21:00", "lynx")]
    week("1", first)
    week("2", [*first, seen("a/2.jpg", "03-09T21:00")])
    week("3", [seen("a/1.jpg", "03-11T21:00")])
    assert lines("sites") == [
        *("a,fox,3,10,30.0,1", "a,lynx,0,10,0.0,0", "b,fox,0,1,0.0,0", "b,lynx,1,1,100.0,1")
    ]
    assert [line[-1] for line in lines("counts")] == ["1"] * 4
    assert lines("sites", "season/3", "season/1", "season/2", "season") == lines("sites")
    main(["export", "season/1", "season/2", "--format", "sites", "--out", "two.csv"])
    assert "The runs are 1 and 2. Counted once: 2 pictures" in capsys.readouterr().out


def test_a_shared_picture_has_the_name_that_it_was_last_given(week, lines):
    for number, name in enumerate([None, "lynx", "cat", None]):
        run = week(str(number), [seen("a/1.jpg", "03-01T21:00", answer_class=name)])
        os.utime(run / "decision.arrow", (100 - number, 100 - number))
    assert lines("counts") == ["a,2024-03-01,lynx,1,1,1"]


def test_a_burst_that_two_cards_share_is_one_event(week, lines):
    burst = [seen(f"a/{n}.jpg", f"0{n + 1}", event=0) | {"time": None} for n in range(3)]
    for name, rows in (("1", burst[:1]), ("2", burst)):
        run = week(name, rows)
        stored = StoredRun.read(run)
        rows = stored.rows.set_column(
            stored.rows.column_names.index("event"), "event", [[0] * len(rows)]
        )
        replace(stored, rows=rows).write(run / "run.arrow")
    assert lines("counts") == ["a,,fox,1,0,3"]


def test_pictures_of_embeddings_count_once_by_their_ids(week, lines):
    for name in "12":
        week(name, [seen("a/1.jpg", "03-01T21:00", content=None)])
    assert lines("counts") == ["a,2024-03-01,fox,1,0,1"]


def test_folder_levels_are_those_of_each_card_and_runs_in_any_order_show_no_reset(week, lines):
    week("1", [seen("a/100/1.jpg", "03-09T21:00")])
    week("2", [seen("a/100/1.jpg", "03-01T21:00"), seen("a/101/1.jpg", "03-02T21:00")])
    assert lines("sites", group_by=1) == ["a,fox,3,8,37.5,1"]
    assert "went back" not in export_run("season", "counts", "counts.csv")


def test_a_mirror_starts_at_the_folder_round_the_cards(week, picture, tmp_path):
    for number in (1, 2):
        (path := tmp_path / f"cards/week{number}/a/1.png").parent.mkdir(parents=True)
        picture(number).save(path)
        content = content_of(content_digest(str(path)), None)
        week(str(number), [seen("a/1.png", "03-01T21:00", path=str(path), content=content)])
    export_run("season", "xmp", "xmp")
    assert {str(p) for p in Path("xmp").rglob("*.png.xmp")} == {
        f"xmp/week{number}/a/1.png.xmp" for number in (1, 2)
    }
    export_run("season", "folders", "folders")
    assert {p.read_bytes() for p in Path("folders/fox").iterdir()} == {
        p.read_bytes() for p in Path("cards").rglob("*.png")
    }
    export_run("season", "megadetector", "cards/md.json")
    files = [image["file"] for image in json.loads(Path("cards/md.json").read_text())["images"]]
    assert len(files) == 2 and all(Path("cards", file).is_file() for file in files)


def test_the_name_of_one_frame_is_a_named_keyword_of_its_whole_event(make_run):
    rows = [{"id": f"{n}.png", "bucket": "ID_R", "event": n // 2} for n in range(3)]
    export_run(make_run([rows[0] | {"answer_class": "lynx"}, *rows[1:]]), "xmp", "xmp")
    assert "Named|lynx" in Path("xmp/1.xmp").read_text()
    assert "Suggested|fox" in Path("xmp/2.xmp").read_text()


@pytest.fixture
def spring_and_autumn(week):
    week("1", [seen("a/1.jpg", "03-01T21:00"), seen("a/2.jpg", "03-11T21:00")])
    week("2", [seen("a/1.jpg", "09-01T21:00"), seen("a/2.jpg", "09-06T21:00")])


@pytest.mark.usefixtures("spring_and_autumn")
def test_nights_run_from_the_first_picture_to_the_last_until_the_survey_has_the_camera_off(lines):
    assert lines("sites") == ["a,fox,4,189,2.12,1"]
    assert "no picture from 2024-03-11 to 2024-09-01" in export_run("season", "sites", "s.csv")
    Path("season/survey.yaml").write_text("cameras:\n a:\n  off: 2024-03-16 to 2024-09-01")
    assert lines("sites") == ["a,fox,4,20,20.0,1"]
    assert lines("history", occasion=60) == ["a,fox,1,NA,NA,1"]
    assert "no picture" not in export_run([*Path("season").iterdir()], "sites", "s.csv")
    with pytest.raises(InputError, match="has the camera 'a' off"):
        lines("sites", survey={"cameras": {"a": {"off": ["2024-03-05 to 2024-09-01"]}}})
    with pytest.raises(InputError, match="Write it as 2024-03-14 to"):
        lines("sites", survey={"cameras": {"a": {"off": "2024-09-01 to 2024-03-05"}}})


@pytest.mark.usefixtures("spring_and_autumn")
def test_a_run_with_a_survey_of_its_own_is_a_deployment(lines, table):
    project = "title: t\ncontact: c\nsampling_design: targeted\ncapture_method: timeLapse\n"
    project += "individual_animals: no\ntimezone: UTC\nclasses: {fox: Vulpes vulpes}\n"
    camera = "cameras:\n a: {{latitude: {}, longitude: 6, start: 2024-{}, end: 2024-{}}}"
    Path("season/1/survey.yaml").write_text(project + camera.format(46, "02-29", "03-15"))
    assert lines("sites") == ["a,fox,4,20,20.0,1"]
    Path("season/2/survey.yaml").write_text(camera.format(46, "08-31", "09-10"))
    assert lines("sites") == ["a,fox,4,25,16.0,1"]
    export_run("season", "camtrap-dp", "dp")
    spans = [
        (d["deploymentStart"][5:10], d["deploymentEnd"][5:10]) for d in table("dp/deployments.csv")
    ]
    assert spans == [("02-29", "03-15"), ("08-31", "09-10")]
    assert [row["deploymentID"] for row in table("dp/media.csv")] == ["a", "a", "a (2)", "a (2)"]
    late = [row for row in table("dp/observations.csv") if row["eventStart"] > "2024-08"]
    assert [row["deploymentID"] for row in late] == ["a (2)"] * 4
    Path("season/2/survey.yaml").write_text(camera.format(47, "08-31", "09-10"))
    with pytest.raises(InputError, match="differ on the latitude of 'a'"):
        lines("sites")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), max_size=4))
def test_the_working_nights_are_those_in_no_pause(pauses):
    def day(number):
        return date(2024, 3, 1) + timedelta(days=number)

    camera = Camera(off=sorted((day(start), day(start + length)) for start, length in pauses))
    nights = [n for n in range(10, 30) if not any(a <= n < a + length for a, length in pauses)]
    assert sum((b - a).days for a, b in camera.working(day(10), day(30))) == len(nights)


def test_what_is_no_run_is_refused(week):
    week("1", [seen("a/1.jpg", "03-01T21:00")])
    Path("empty").mkdir()
    for runs in ("empty", ["season", "empty"], ["season/1", "season/2"], "season/1/run.arrow", []):
        with pytest.raises(InputError, match="--out folder of a `triage`"):
            export_run(runs, "sites", "s.csv")
