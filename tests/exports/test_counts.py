from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu import export_run
from relevance_gpu.cli.main import main
from relevance_gpu.data.records import Item
from relevance_gpu.exports.clocks import Shot, clocks_of
from relevance_gpu.exports.finds import Find, Record
from relevance_gpu.exports.independence import visits


def seen(camera, label, time, **cells):
    known = {"bucket": "ID_R", "nearest_class": label} if label else {}
    row = {"id": f"{camera}/{time}.png", "path": None, "time": time and f"2024-03-{time}"}
    return row | known | cells


@pytest.fixture
def counts(make_run, table):
    def count(rows, *flags):
        make_run(rows)
        main(["export", "run", "--format", "counts", "--out", "counts.csv", *flags])
        return [",".join(row.values()) for row in table("counts.csv")]

    return count


WORKED_EXAMPLE = [  # as in docs/export.md
    *(seen("north", "fox", f"14T{time}") for time in ("21:00", "21:20", "21:45", "22:15", "23:50")),
    seen("north", "fox", "15T00:10", answer="yes"),
    seen("north", "lynx", "14T21:10"),
    seen("south", "fox", "14T21:05"),
]


def test_the_worked_example(counts):
    assert counts(WORKED_EXAMPLE[::-1]) == [
        "north,2024-03-14,fox,3,1,6",
        "north,2024-03-14,lynx,1,0,1",
        "south,2024-03-14,fox,1,0,1",
    ]


def test_the_gap_can_be_set(counts):
    assert counts(WORKED_EXAMPLE, "--gap", "60")[0] == "north,2024-03-14,fox,2,1,6"
    assert "north,2024-03-15,fox,1,1,1" in counts(WORKED_EXAMPLE, "--gap", "0")


def test_the_camera_is_the_runs_own_or_else_a_folder(counts):
    rows = [seen("a/100", "fox", "14T21:00"), seen("a/101", "fox", "14T21:01")]
    assert [line[:5] for line in counts(rows)] == ["a/100", "a/101"]
    grouped = [row | {"group": "oak"} for row in rows]
    assert counts(grouped) == ["oak,2024-03-14,fox,1,0,2"]
    assert counts(grouped, "--group-by", "1") == ["a,2024-03-14,fox,1,0,2"]
    assert counts([{"id": "1.png"}]) == ["card,,unknown,1,0,1"]


def test_one_followed_animal_is_one_class_and_two_together_are_two(counts):
    frames = [
        seen("a", label, f"14T21:0{n}", event=0) for n, label in enumerate(["fox", "fox", ""])
    ]
    assert counts(frames) == ["a,2024-03-14,fox,1,0,3"]
    frames[2] |= {"bucket": "ID_R", "answer_class": "lynx"}
    assert counts(frames) == ["a,2024-03-14,lynx,1,1,3"]
    assert len(counts([seen("a", label, "14T21:00", event=0) for label in ("fox", "")])) == 2


def test_a_thing_that_hardly_matters_is_not_counted_as_its_nearest_class(counts):
    rows = [seen("a", "hare", "14T21:00"), seen("a", "hare", "14T23:00", relevance=0.03)]
    assert counts(rows) == ["a,2024-03-14,hare,1,0,1", "a,2024-03-14,unknown,1,0,1"]


def card(*times):
    fox = {"bucket": "ID_R", "path": None}
    return [{"id": f"a/IMG_{n}.JPG", "time": time} | fox for n, time in enumerate(times, 8)]


def test_a_clock_that_is_reset_at_each_trigger_merges_no_events(make_run, table):
    bursts = ["2000-01-01T00:00:01", "2000-01-01T00:00:03"] * 10
    said = export_run(make_run(card("2024-03-14T21:00", *bursts)), "counts", "counts.csv")
    assert "clock went back at a/IMG_11.JPG and 9 other files" in said
    assert [(r["day"], r["events"]) for r in table("counts.csv")] == [
        ("", "10"),
        ("2024-03-14", "1"),
    ]


def test_the_survey_corrects_the_stretch_after_a_reset(make_run, table):
    times = "2024-03-14T21:00", "2024-03-18T08:00", "2024-03-14T21:05", "2024-03-15T22:00"
    run = make_run(card(*times))
    assert "a/IMG_10.JPG" in export_run(run, "counts", "counts.csv")
    assert table("counts.csv")[0]["events"] == "2"
    (run / "survey.yaml").write_text("cameras:\n a:\n  clock:\n   IMG_11.JPG: 2024-03-21 12:00")
    assert "clock" not in export_run(run, "counts", "counts.csv")
    assert [row["day"][-2:] for row in table("counts.csv")] == ["14", "18", "20", "21"]


@given(st.permutations(range(40)))
def test_files_that_were_numbered_in_another_order_show_no_reset(order):
    start = datetime(2024, 3, 1)
    times = [start + timedelta(days=day) for day in order]
    shots = [Shot(f"{n}.jpg", time, False) for n, time in enumerate(times)]
    resets = {clock.reset_at for clock in clocks_of(shots, {}).values()} - {""}
    falls = sum(b < a for a, b in pairwise(order))
    assert len(resets) == (falls if falls <= 4 else 0)


def test_sites_have_rows_for_zero_and_a_history_marks_a_camera_that_was_off(make_run, table):
    rows = [seen("a", "fox", time) for time in ("01T21:00", "01T21:00", "01T23:00", "21T05:00")]
    rows += [seen("b", "lynx", "09T12:00"), seen("b", "", "13T12:00", blank=True)]
    run = make_run(rows)

    def lines(format, **options):
        export_run(run, format, f"{format}.csv", **options)
        return [",".join(row.values()) for row in table(f"{format}.csv")]

    assert lines("sites") == [
        *("a,fox,3,20,15.0,2", "a,lynx,0,20,0.0,0", "b,fox,0,4,0.0,0", "b,lynx,1,4,25.0,1")
    ]
    assert lines("history") == ["a,fox,1,0,1", "a,lynx,0,0,0", "b,fox,NA,0,NA", "b,lynx,NA,1,NA"]
    assert list(table("history.csv")[0])[2:] == ["2024-03-01", "2024-03-08", "2024-03-15"]
    survey = {"cameras": {"b": {"start": "2024-03-01", "end": "2024-03-11"}}}
    assert lines("sites", survey=survey)[3] == "b,lynx,1,10,10.0,1"
    assert lines("history", survey=survey, occasion=11)[3] == "b,lynx,1,NA"


def test_pictures_with_no_time_are_counted_by_their_events_and_reported(make_run, table):
    rows = [{"id": f"a/{n}.png", "event": event} for n, event in enumerate([0, 0, 1])]
    assert "no gap applied: 2 events" in export_run(make_run(rows), "counts", "counts.csv")
    assert [(row["day"], row["events"]) for row in table("counts.csv")] == [("", "2")]


def test_the_surveys_time_zone_joins_a_video_in_utc_to_its_photographs(make_run, table):
    run = make_run([seen("a", "fox", "14T23:50+00:00"), seen("a", "fox", "15T09:55")])
    export_run(run, "counts", "counts.csv", survey={"timezone": "+10:00"})
    assert [(row["day"], row["events"]) for row in table("counts.csv")] == [("2024-03-15", "1")]


@given(st.lists(st.integers(0, 300), max_size=30), st.integers(1, 60))
def test_an_event_starts_wherever_the_gap_before_a_find_is_clear(minutes, gap):
    def record(number, minute):
        time = datetime(2024, 3, 14, 22) + timedelta(minutes=minute)
        find = Find(0, None, "fox", False, False, "ID_R", 1.0, False, number, 0)
        return Record(Item(str(number), time=time.isoformat()), "a", [find])

    starts = {m for m in minutes if not any(m - gap < other < m for other in minutes)}
    found = visits([record(*each) for each in enumerate(minutes)], gap, None)
    assert len(found) == len(starts)
    assert sum(len(visit.finds) for visit in found) == len(minutes)
