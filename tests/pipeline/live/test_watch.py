"""What a watch raises, and what it learns while it runs."""

import csv
import json
import logging
from contextlib import closing
from itertools import chain

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.errors import InputError
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline.live import camera
from relevance_gpu.review.session import Session
from relevance_gpu.store.run import BOX, StoredRun


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_each_animal_raises_one_alert_in_the_frame_where_it_appears(watch, walk):
    raised = list(watch(walk, out=None))
    assert [len(alerts) for alerts in raised] == [int(n in (10, 13)) for n in range(len(walk))]
    for (alert,), box in ((raised[10], (14, 28, 70, 84)), (raised[13], (168, 168, 224, 224))):
        assert iou([alert[side] for side in BOX], box) > 0.6
        assert (alert["bucket"], alert["alert"]) == ("OOD_R", True)
    assert (raised[10][0]["id"], raised[13][0]["id"]) == ("10", "13")


def test_the_stored_run_has_the_events_of_the_alerts(watch, walk, tmp_path):
    orange, purple = (alert["event"] for alert in chain(*watch(walk)))
    run = StoredRun.read(tmp_path / "run")
    upper = run.rows["top"].to_numpy()[~run.empty] < 100
    assert run.event[~run.empty].tolist() == np.where(upper, orange, purple).tolist()
    assert len(upper) == 9


def test_an_alert_comes_before_the_next_frame_is_asked_for(watch, walk):
    frames = iter([np.asarray(frame) for frame in walk])
    next(filter(None, watch(frames, out=None)))
    assert len(list(frames)) == len(walk) - 11


def test_a_known_animal_and_one_under_the_threshold_raise_none(watch, walk, meadow):
    assert not any(watch(walk, out=None, threshold=1.0))
    examples = [meadow(("red", 14 + 28 * n, 168 - 14 * n)) for n in range(3)]
    assert not any(watch(walk[:10] + examples, out=None))


def test_whole_frames_that_look_alike_are_one_event(watch, meadow):
    frames = [meadow(light=light) for light in [(0, 0, 0)] * 3 + [(190, -140, 190)] * 3]
    raised = watch(frames, out=None, objects="off")
    assert [alert["id"] for alert in chain(*raised)] == ["0", "3"]


def test_the_command_prints_only_json_with_the_columns_of_objects_csv(
    model, inbox, walk, tmp_path, capsys
):
    flags = ["--detector", model, "--source", inbox(walk), "--out", tmp_path / "run"]
    main(["watch", *map(str, flags), "--threshold", "0", "--idle", "0.1", "--precision", "32"])
    out, err = capsys.readouterr()
    alerts, objects = list(map(json.loads, out.splitlines())), table(tmp_path / "run/objects.csv")
    assert [alert["id"] for alert in alerts] == ["10.png", "13.png"]
    assert list(alerts[0]) == list(objects[0])
    assert (tmp_path / "run/alerts.jsonl").read_text() == out
    assert "on cpu, precision 32-true" in err and "Frames: 18. Alerts: 2." in err
    assert len(table(tmp_path / "run/results.csv")) == 18
    assert (tmp_path / "run/report.html").is_file()


def test_the_tables_grow_while_it_runs_and_can_be_exported(watch, walk, tmp_path):
    with closing(watch(walk)) as frames:
        for _ in range(15):
            next(frames)
        objects = table(tmp_path / "run/objects.csv")
        assert [row["id"] for row in table(tmp_path / "run/results.csv")] == [*map(str, range(15))]
        assert [row["id"] for row in objects if row["alert"] == "true"] == ["10", "13"]
        main(["export", f"{tmp_path}/run", "--format", "coco", "--out", f"{tmp_path}/finds.json"])
    assert json.loads((tmp_path / "finds.json").read_text())["annotations"]


def visit(meadow, colour="orange"):
    return [meadow((colour, 98, 98)), *(meadow() for _ in range(4))]


@pytest.mark.parametrize("yes", [True, False])
def test_a_reviews_answer_moves_the_next_visitors_score(watch, walk, meadow, tmp_path, model, yes):
    walk.append(meadow())  # or the visitor might be the last animal, hidden for a moment
    frames = walk + visit(meadow)
    (unanswered,) = list(watch(frames, out=None))[len(walk)]
    with closing(watch(frames)) as live:
        for _ in walk[1:]:
            next(live)
        with closing(Session(tmp_path / "run")) as review:
            assert len(set(review.stored.picture)) == len(walk) - 1
            next(live)  # the run grows under the review
            review.answer([10], yes)
        saved = model.read_bytes()
        (answered,) = next(live)
    assert answered["relevance"] != unanswered["relevance"]
    assert (answered["relevance"] > unanswered["relevance"]) == yes
    assert model.read_bytes() == saved


@pytest.mark.parametrize("change", ["class", "threshold"])
def test_a_named_class_or_a_new_threshold_silences_the_next(watch, walk, meadow, tmp_path, change):
    frames = walk[:10] + visit(meadow) * 4
    with closing(watch(frames)) as live:
        assert sum(len(next(live)) for _ in range(25)) == 3
        with closing(Session(tmp_path / "run")) as review:
            if change == "class":
                review.name_class("fox", np.array([10, 15, 20]), True)
            else:
                review.set_threshold(1.0)
        assert not any(live)


def test_a_programs_own_answer_counts_at_once(model, walk, meadow):
    walk.append(meadow())
    pipeline, frames = RelevancePipeline.load(model, precision=32), walk + visit(meadow)
    (unanswered,) = list(pipeline.watch(frames, threshold=0))[len(walk)]
    live = pipeline.watch(frames, threshold=0)
    for _ in walk:
        next(live)
    run = pipeline.triage(walk)
    run.answer([{"id": "10", "object": 0}], False)
    assert next(live)[0]["relevance"] < unanswered["relevance"]


def test_a_model_with_no_file_keeps_a_reviews_answers_in_the_run(model, walk, tmp_path):
    def unsaved():
        pipeline = RelevancePipeline(precision=32)
        pipeline.detector.load_state_dict(RelevanceDetector.load(model).state_dict())
        return pipeline

    list(unsaved().watch(walk[:12], tmp_path / "run"))
    with closing(Session(tmp_path / "run")) as review:
        review.answer([10], True)
    list((again := unsaved()).watch(walk[12:13], tmp_path / "run"))
    assert again.detector.additions == 1
    assert RelevanceDetector.load(tmp_path / "run/run.model").additions == 1


def test_a_model_that_is_fitted_again_meanwhile_is_not_taken(watch, walk, model, caplog):
    with closing(watch(walk)) as live:
        next(live)
        RelevanceDetector().fit(torch.eye(8)).save(model)
        assert sum(map(len, live)) == 2
    assert caplog.text.count("was fitted again") == 1


def test_what_stays_becomes_part_of_the_usual_view(watch, meadow, tmp_path, monkeypatch):
    monkeypatch.setattr(camera, "MEMORY", 16)
    frames = [meadow() for _ in range(20)] + [meadow(("white", 98, 98)) for _ in range(24)]
    assert sum(map(len, watch(frames))) == 1
    empty = StoredRun.read(tmp_path / "run").empty
    assert not empty[20:23].any() and empty[-4:].all()


def test_each_folder_is_a_camera_with_its_own_view(watch, inbox, meadow, walk):
    inbox([meadow(("white", 98, 98)) for _ in range(10)], below="north")
    raised = [a["id"] for a in chain(*watch(inbox(walk, below="south")))]
    assert [id_ for id_ in raised if id_.startswith("south")] == ["south/10.png", "south/13.png"]


def test_group_by_joins_a_cameras_folders(watch, inbox, walk):
    inbox(walk[:12], below="north/monday")
    raised = chain(*watch(inbox(walk[12:], 12, "north/tuesday"), group_by=1))
    assert [a["id"] for a in raised] == ["north/monday/10.png", "north/tuesday/13.png"]


def test_auto_says_how_it_searches(watch, meadow, picture, caplog):
    frames = [meadow(("orange", 98, 98)), *(meadow() for _ in range(8)), picture()]
    with caplog.at_level(logging.INFO):
        list(watch(frames, out=None, objects="auto"))
    said = [line for line in caplog.messages if line.startswith("From")]
    assert said[0].startswith("From 0 on: frames searched by google/owlvit")
    assert said[-2].startswith("From 7 on: frames from fixed cameras") and "small" in said[-1]


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--source", "nowhere"], "does not exist"),
        (["--source", "red.model"], "Use `triage`"),
        (["--out", "inbox"], "one inside it"),
        (["--out", "triaged"], "did not make"),
        (["--tile", "64"], "--tile is for"),
        (["--group-by", "site"], "folder level"),
        (["--idle", "0"], "above 0"),
        (["--threshold", "2"], "threshold"),
    ],
)
def test_mistakes(model, inbox, meadow, tmp_path, monkeypatch, refused, flags, remedy):
    monkeypatch.chdir(inbox([meadow()]).parent)
    (tmp_path / "triaged").mkdir()
    (tmp_path / "triaged/run.arrow").write_text("a run")
    usual = ["watch", "--detector", str(model), "--source", "inbox", "--out", "run"]
    assert remedy in refused(main, usual + flags)
    assert not (tmp_path / "run").exists()


def test_python_mistakes_are_refused_before_the_first_frame(watch, meadow, encoder):
    with pytest.raises(InputError, match="several frames"):
        watch(meadow())
    with pytest.raises(InputError, match="not fitted"):
        RelevancePipeline(encoder).watch([])
    clusters = RelevancePipeline(encoder, detector={"scorer": "clusters"}).fit([meadow()] * 3)
    with pytest.raises(InputError, match="default preset"):
        clusters.watch([])
