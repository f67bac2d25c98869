"""Several runs in one review, and what a person names and corrects there."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from relevance_gpu import InputError, RelevanceDetector, export_run
from relevance_gpu.data.records import Item
from relevance_gpu.finders.zones import Zones
from relevance_gpu.pipeline import model_files
from relevance_gpu.pipeline.amending import counting, joining, split_at
from relevance_gpu.pipeline.proposing import _alike
from relevance_gpu.pipeline.refitting import inherit_answers
from relevance_gpu.review.screens import Naming
from relevance_gpu.review.session import Session
from relevance_gpu.review.similar import Similar, Wanted
from relevance_gpu.review.tabs import Tabs

from .browsing import table


@pytest.fixture
def weeks(site):
    """The day's pictures in three runs. The second holds ten of the first one's too."""
    parts = [range(0, 300, 3), [*range(0, 30, 3), *range(1, 300, 3)], range(2, 300, 3)]
    weeks = [replace(site, run=site.run.with_name("weeks") / str(n)) for n in (1, 2, 3)]
    for week, rows in zip(weeks, parts, strict=True):
        week.triage(site.batch.take(list(rows)))
    return weeks


@pytest.fixture
def open_runs():
    with ExitStack() as sessions:
        yield lambda runs: sessions.enter_context(closing(Session(runs)))


def row_of(session, id_):
    return session.stored.rows["id"].to_pylist().index(id_)


def exported(runs, format, **options):
    out = Path(runs).parent / f"{format}.csv"
    export_run(runs, format, out, **options)
    return table(out)


def test_an_answer_reaches_each_run_that_has_its_picture_and_undo_leaves_them_all(weeks, open_runs):
    session = open_runs(weeks[0].run.parent)
    assert sum(session.results.counts.values()) == 300
    before = [week.results() for week in weeks]
    session.answer([row_of(session, "tank/3.png")], False)
    assert [week.answers() for week in weeks] == [{"tank/3.png": "no"}] * 2 + [{}]
    session.undo()
    assert [week.results() for week in weeks] == before


def test_at_the_end_each_run_is_as_its_own_review_would_leave_it(weeks, open_runs):
    session = open_runs([week.run for week in weeks])
    before = weeks[2].results()
    session.answer([row_of(session, f"van/{n}.png") for n in (0, 3, 6, 9)], False)
    session.close()
    left = [week.results() for week in weeks]
    assert left[2] != before
    for week in weeks:
        assert 'id="stale"' not in (week.run / "report.html").read_text("utf-8")
        open_runs(week.run).close()
    assert [week.results() for week in weeks] == left


def test_a_seasons_threshold_and_audit_are_there_the_next_time(weeks, open_runs):
    session = open_runs(weeks[0].run.parent)
    session.set_threshold(0.75)
    session.begin_audit()
    session.answer([row_of(session, "tank/3.png")], True)
    audit = session.audit
    session.close()
    again = open_runs(weeks[0].run.parent)
    assert (again.results.threshold, again.audit) == (0.75, audit)


def test_more_like_this_gives_the_seasons_own_rows_once(weeks, open_runs):
    session = open_runs(weeks[0].run.parent)
    (group,) = Similar(session).view(Wanted(row=row_of(session, "tank/2.png")))["groups"]
    best = sorted(image["id"] for image in group["images"][:29])
    assert best == sorted(f"tank/{n}.png" for n in range(30) if n != 2)


def test_runs_of_different_models_are_refused(weeks, open_runs):
    other = replace(weeks[2], model=weeks[2].model.with_name("other"))
    other.fit(relevant=["bird"])
    other.triage()
    with pytest.raises(InputError, match="different models"):
        open_runs(other.run.parent)


def test_the_model_is_read_once(weeks, open_runs, monkeypatch):
    read, load = [], RelevanceDetector.load
    monkeypatch.setattr(model_files.RelevanceDetector, "load", lambda p: read.append(p) or load(p))
    open_runs(weeks[0].run.parent)
    assert len(read) == 1


def name_all(session):
    """Name every event by its folder. Returns how many were not proposed so."""
    wrong = 0
    while screen := session.screens.next():
        shown = [(group.name, row) for group in screen for row in group.rows]
        kinds = [session.stored.item(row).label for _, row in shown]
        pairs = list(zip(kinds, shown, strict=True))
        wrong += sum(kind != name for kind, (name, _) in pairs)
        scenery = "tree", "rock"
        session.confirm([Naming(k, np.array([row]), k not in scenery) for k, (_, row) in pairs])
    return wrong


def test_what_was_confirmed_is_proposed_next_week_and_is_exported(weeks, open_runs):
    first = open_runs(weeks[0].run)
    assert name_all(first) > 10
    first.close()
    assert name_all(open_runs(weeks[0].run.parent)) == 0
    rows = exported(weeks[0].run.parent, "sites")
    events = {row["class"]: row["events"] for row in rows if row["camera"] == row["class"]}
    assert events == {"tank": "30", "van": "20", "car": "20"}
    export_run(weeks[0].run.parent, "xmp", out := weeks[0].model.with_name("xmp"))
    assert "Named|van" in (out / "van/1.png.xmp").read_text()


@pytest.mark.parametrize(("variety", "groups"), [(0.1, 3), (0.35, 1)])
def test_kinds_that_vary_little_are_told_apart_at_a_shorter_distance(variety, groups):
    kinds, own = torch.eye(15)[:3].repeat_interleave(4, 0), torch.eye(15)[3:]
    assert len(_alike(0.5 * kinds + variety * own, np.arange(12))) == groups


def test_a_screenful_is_one_step_and_what_is_picked_out_comes_last_by_another_name(site, begin):
    session = begin()
    first = session.screens.next()[0]
    before, odd = site.results(), Naming(first.name, first.rows[:1])
    session.confirm([Naming("Car", first.rows[1:]), Naming("gull", np.array([299]), False)], [odd])
    assert {row["answer_class"] for row in site.results()} == {"", "car", "gull"}
    session.undo()
    assert site.results() == before
    assert odd.rows[0] not in np.concatenate([group.rows for group in session.screens.next()])
    rest = np.setdiff1d(np.arange(300), odd.rows)
    session.confirm([Naming(session.stored.item(row).label, np.array([row])) for row in rest])
    (last,) = session.screens.next()
    assert last.rows.tolist() == odd.rows.tolist() and last.name != first.name


def test_a_screenful_that_contradicts_an_answer_saves_nothing(site, begin):
    session = begin()
    session.answer([70], True)
    with pytest.raises(InputError, match=r"bird/0\.png was answered yes"):
        session.confirm([Naming("tank", np.arange(5)), Naming("bird", np.array([70]))])
    assert RelevanceDetector.load(site.model).classes == ["bird", "car"]


def test_undoing_a_new_name_brings_the_old_one_back_also_after_another_fit(site, begin):
    session, states = begin(), []
    for name, rows in (("tnak", [0]), ("van", [1, 30]), ("tank", [0, 1, 2]), ("van", [2])):
        states.append((site.results(), session.viewer.classes()))
        session.name_class(name, np.array(rows))
    session.close()
    fresh = RelevanceDetector(seed=0).fit(
        site.known.embeddings, [item.label for item in site.known.items], ["car"]
    )
    fresh.threshold = session.run.detector.threshold
    inherit_answers(fresh, site.model)
    fresh.save(site.model)
    session = begin()
    for state in reversed(states):
        session.undo()
        assert (site.results(), session.viewer.classes()) == state


@pytest.fixture
def passages(site):
    """Six tanks at one camera with no clock, in two events of three, and a seventh at another."""
    items = [
        Item(f"{'ab'[n // 6]}/{n}.jpg", box=(10 * n, 0, 10 * n + 10, 10), content=f"{n + 1:016x}")
        for n in range(7)
    ]
    items[6] = replace(items[6], box=items[0].box)
    batch = replace(site.batch.take([*range(7)]), items=items)
    site.triage(batch, torch.arange(7) // 3, threshold=0.0)


def events_at(site):
    return {
        row["camera"]: (row["events"], row["most_at_once"]) for row in exported(site.run, "sites")
    }


@pytest.mark.usefixtures("passages")
def test_events_are_split_joined_and_counted_in_the_tables_and_exports(site, begin):
    session = begin()
    states = [events_at(site)]
    for amend, expected in (
        (lambda run: split_at(run, 1), ("3", "1")),
        (lambda run: counting(run, 2, 7), ("3", "7")),
        (lambda run: joining(run, 3, 2), ("2", "7")),
    ):
        session.amend(amend(session.stored))
        states.append(events_at(site))
        assert states[-1] == {"a": expected, "b": ("1", "1")}
    events = {row["id"]: row["event"] for row in site.results()}
    assert events["a/0.jpg"] != events["a/1.jpg"] == events["a/5.jpg"]
    session.close()
    session = begin()
    for state in reversed(states):
        assert events_at(site) == state
        if session.last_change:
            session.undo()
    for wrong, words in (
        (lambda run: split_at(run, 3), "begins with this frame"),
        (lambda run: joining(run, 0, 1), "one event already"),
        (lambda run: joining(run, 0, 6), "from two"),
        (lambda run: counting(run, 0, 0), "from 1 to"),
    ):
        with pytest.raises(InputError, match=words):
            wrong(session.stored)


@pytest.mark.usefixtures("passages")
@pytest.mark.parametrize("row", range(3))
def test_an_event_is_listed_as_answered_whichever_frame_was_named(begin, row):
    session = begin()
    session.confirm([Naming("car", np.array([row]))])
    (group,) = Tabs(session).view("answered")["groups"]
    assert [image["row"] for image in group["images"]] == [row]


@pytest.mark.usefixtures("passages")
def test_a_zone_takes_out_its_cameras_objects_until_it_is_undone(site, begin):
    def objects():
        return sorted(row["id"] for row in table(site.run / "objects.csv"))

    session, before = begin(), objects()
    assert "takes out 3 objects" in session.ignore(5, (0, 0, 34, 10))
    assert objects() == ["a/3.jpg", "a/4.jpg", "a/5.jpg", "b/6.jpg"]
    assert events_at(site) == {"a": ("1", "1"), "b": ("1", "1")}
    zones = Zones.read(site.run / "zones.yaml")
    assert zones.shapes_for(Item("a/9.jpg")) == (((0, 0), (34, 0), (34, 10), (0, 10)),)
    assert not zones.shapes_for(Item("b/9.jpg"))
    session.undo()
    assert objects() == before and not (site.run / "zones.yaml").exists()
    session.ignore(5, (0, 0, 34, 10))
    session.close()
    site.triage()
    session = begin()
    session.ignore(0, (1, 2, 3, 4))
    assert Zones.read(site.run / "zones.yaml").cameras.keys() == {"a", "tank"}
    (site.run / "zones.yaml").write_text("mine")
    session.ignore(5, (0, 0, 34, 10))
    assert (site.run / "zones.yaml").read_text() == "mine"
