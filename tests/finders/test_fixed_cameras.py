"""A flat folder from two unnamed cameras, through the pipeline and the commands."""

import csv
import logging
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import torch
from PIL import ExifTags, Image

from relevance_gpu import RelevanceDataModule, RelevanceModule, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.data.records import Item
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.usual_view import Surveyor
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.store.run import StoredRun

LOAD_NETWORK = patches.load_network
STAYS = [[("🐺", (200, 120, 270, 190))]] * 3
PAIR = [[("🐗", (20 + x, 30, 90 + x, 100)), ("🐗", (150 + x, 140, 220 + x, 210))] for x in (0, 25)]
AT_NIGHT = [[("🦝", (60, 100, 130, 170))]]
NOTHING = [[]]
BURSTS = [  # the camera, whether it is night, and the animals in each frame
    (0, False, NOTHING * 3),
    (0, False, STAYS),
    (0, False, NOTHING * 3),
    (1, True, NOTHING * 3),
    (1, False, NOTHING * 2),
    (1, False, PAIR),
    (1, True, AT_NIGHT),
    (0, False, NOTHING * 3),
    (1, False, NOTHING * 3),
    (1, True, NOTHING * 3),
]
FOXES = [(30, 40, 100, 110), (210, 130, 280, 200), (120, 90, 190, 160)]


@pytest.fixture(scope="module")
def card(tmp_path_factory, scene):
    """The folder that holds `card` and `examples`, and the true boxes of each frame."""
    folder, cameras, truth = tmp_path_factory.mktemp("trail"), [scene(0), scene(1)], {}
    for part in ("card", "examples/fox"):
        (folder / part).mkdir(parents=True)
    for hour, (camera, night, frames) in enumerate(BURSTS):
        for second, animals in enumerate(frames):
            name, exif = f"{len(truth)}.jpg", Image.Exif()
            time = datetime(2025, 1, 1) + timedelta(hours=hour, seconds=second)
            exif[ExifTags.Base.DateTime] = f"{time:%Y:%m:%d %H:%M:%S}"
            frame = cameras[camera].frame(*animals, night=night)
            frame.save(folder / "card" / name, exif=exif, quality=90)
            truth[name] = [box for _, box in animals]
    for number, box in enumerate(FOXES):
        cameras[0].frame(("🦊", box)).save(folder / f"examples/fox/{number}.jpg")
    return folder, truth


@pytest.fixture(scope="module")
def model(card, encoder, finder):
    folder = card[0]
    flags = ["--source", f"{folder}/examples", "--encoder", encoder, "--gpus", "0"]
    main(["fit", *flags, "--out", f"{folder}/fox.model"])
    return folder / "fox.model"


@pytest.fixture
def pipeline(model):
    return RelevancePipeline.load(model, gpus=0)


@pytest.fixture
def run(pipeline, card):
    return pipeline.triage(card[0] / "card")


def embedded(pipeline, boxed):
    return pipeline.embed(Source("a box", [boxed], options=SourceOptions(objects="auto")))


def box_of(row):
    return tuple(row[side] for side in ("left", "top", "right", "bottom"))


def test_each_animal_gets_one_box_by_day_by_night_and_while_it_stays(run, card):
    found = defaultdict(list)
    for row in run.objects.to_pylist():
        found[row["id"]].append(box_of(row))
    truth = {name: boxes for name, boxes in card[1].items() if boxes}
    assert {n: len(boxes) for n, boxes in found.items()} == {n: len(b) for n, b in truth.items()}
    assert all(iou(truth[name], found[name]).amax(1).min() > 0.4 for name in truth)


def test_empty_frames_keep_a_row_and_are_never_alerts_or_questions(pipeline, card):
    run = pipeline.triage(card[0] / "card", threshold=0.0)
    empty = [row for row in run.pictures.to_pylist() if row["empty"]]
    assert {row["id"] for row in empty} == {name for name, boxes in card[1].items() if not boxes}
    assert {(r["bucket"], r["relevance"], r["nearest_class"], r["alert"]) for r in empty} == {
        ("ID_I", 0, None, False)
    }
    assert run.suggest(30) and all(card[1][row["id"]] for row in run.suggest(30))


def test_a_yes_about_an_empty_frame_makes_it_a_find(run):
    missed = next(row for row in run.pictures.to_pylist() if row["empty"])
    run.answer([missed], True)
    assert [row["alert"] for row in run.objects.to_pylist() if row["id"] == missed["id"]] == [True]


def test_an_animal_is_one_event_and_two_together_are_two(run):
    events = defaultdict(list)
    for row in run.objects.to_pylist():
        events[row["event"]].append(row["id"])
    assert sorted(map(len, events.values())) == [1, 2, 2, 3]
    assert all(len(set(ids)) == len(ids) for ids in events.values())


def test_the_examples_are_cropped_and_shown(model, card, encoder):
    taken = RelevancePipeline(encoder, gpus=0).fit(card[0] / "examples")
    boxes = [Item("x", path=f"{card[0]}/examples/fox/{n}.jpg", box=b) for n, b in enumerate(FOXES)]
    true = torch.cat([embedded(taken, b).embeddings for b in boxes])
    (own, frames), (true_own, true_frames) = taken.detector.known.chunk(2, 1), true.chunk(2, 1)
    assert torch.equal(frames, true_frames)
    assert ((own - true_own).norm(dim=1) < (frames - true_own).norm(dim=1) / 2).all()
    with Image.open(f"{model}.examples.jpg") as sheet:
        assert sheet.width > 3 * 250


def test_a_drawn_box_is_embedded_as_a_found_one_is(pipeline, run):
    row = int((~run.stored.empty).argmax())
    again = embedded(pipeline, run.stored.item(row))
    assert torch.equal(again.embeddings[0], run.stored.embeddings[row])


def test_a_second_run_takes_everything_from_the_cache(pipeline, run, card, monkeypatch):
    monkeypatch.setattr(pipeline.embedder, "forward", lambda *_: pytest.fail("A network ran."))
    assert pipeline.triage(card[0] / "card").objects.equals(run.objects)


def test_an_interrupted_search_carries_on_where_it_stopped(model, card, tmp_path, monkeypatch):
    pipeline = RelevancePipeline.load(model, gpus=0, shortcuts=False)
    run = pipeline.triage(card[0] / "card")
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path))
    forward, surveyed = pipeline.embedder.forward, []

    def interrupted_once(network, inputs):
        if isinstance(network, Surveyor):
            if sum(surveyed) >= 12 and 0 not in surveyed:
                surveyed.append(0)
                raise KeyboardInterrupt
            surveyed.append(int(inputs.flatten(1).any(1).sum()))  # padding is blank
        return forward(network, inputs)

    monkeypatch.setattr(pipeline.embedder, "forward", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        pipeline.triage(card[0] / "card")
    assert pipeline.triage(card[0] / "card").objects.equals(run.objects)
    assert sum(surveyed) == 26


@pytest.mark.parametrize("finder", ["stand-in"], indirect=True)
def test_two_processes_share_the_search_and_find_what_one_does(card, encoder, finder, tmp_path):
    folder = tmp_path / "twice"  # enough for a chunk each
    for camera in "ab":
        shutil.copytree(card[0] / "card", folder / camera)
    (tmp_path / "job.py").write_text(f"""
import runpy, sys, torch
from relevance_gpu import RelevancePipeline
from relevance_gpu.finders.networks import owl, patches
from relevance_gpu.pipeline.hardware import Hardware

rank = int(sys.argv[1])
stand_ins = runpy.run_path({str(Path(__file__).parents[1] / "stand_ins.py")!r})
patches.load_network, owl.WordBoxes = stand_ins["ByColour"], stand_ins["Blobs"]
torch.distributed.init_process_group("gloo", {(tmp_path / "meeting").as_uri()!r}, None, 2, rank)
pipeline = RelevancePipeline({encoder!r}, gpus=0).on(Hardware.of(torch.device("cpu"), 32, rank, 2))
torch.save(pipeline.embed({str(folder)!r}, objects="auto"), f"{{rank}}.pt")
""")
    env = os.environ | {"RELEVANCE_GPU_CACHE": str(tmp_path / "cache")}
    jobs = [subprocess.Popen([sys.executable, "job.py", n], cwd=tmp_path, env=env) for n in "01"]
    assert [job.wait(300) for job in jobs] == [0, 0]
    alone = RelevancePipeline(encoder, gpus=0, precision=32).embed(folder, objects="auto")
    for rank in "01":
        shared = torch.load(tmp_path / f"{rank}.pt", weights_only=False)
        assert shared.items == alone.items and torch.equal(shared.embeddings, alone.embeddings)


def test_the_commands_say_what_they_chose_and_agree_through_embed(model, card, tmp_path, capsys):
    def triage(source, *flags):
        out = tmp_path / "run"
        main(["triage", "--detector", str(model), "--source", source, "--out", str(out), *flags])
        return [list(csv.DictReader((out / f"{n}.csv").open())) for n in ("results", "objects")]

    source, file = f"{card[0]}/card", f"{tmp_path}/card.npz"
    direct = triage(source)
    said = capsys.readouterr()
    assert "26 pictures from fixed cameras" in said.out + said.err
    encoder = RelevancePipeline.load(model).detector.info.encoder["name"]
    main(["embed", "--source", source, "--encoder", encoder, "--objects", "auto", "--out", file])
    assert triage(file) == direct and list(map(len, direct)) == [26, 8]
    whole = triage(source, "--objects", "off")
    assert len(whole[1]) == 26 and not any(row["left"] for row in whole[1])
    main(["embed", "--source", source, "--encoder", encoder, "--out", file])
    assert triage(file) == whole


def test_a_model_fitted_without_objects_takes_pictures_whole(card, encoder, finder):
    pipeline = RelevancePipeline(encoder, gpus=0).fit(card[0] / "examples", objects="off")
    assert not pipeline.cropped_examples
    assert pipeline.triage(card[0] / "card").objects.num_rows == 26
    assert pipeline.triage(card[0] / "card", objects="fixed").objects.num_rows == 8


def test_a_metric_counts_each_picture_once(card, encoder, finder, tmp_path):
    from lightning import Trainer

    rows = [(f"{card[0]}/examples/fox/{n}.jpg", "fox", "train") for n in range(3)]
    rows += [(f"{card[0]}/card/{n}", "wild" if b else "none", "test") for n, b in card[1].items()]
    with (tmp_path / "all.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    data = RelevanceDataModule(tmp_path / "all.csv", known=["fox"], relevant=["fox", "wild"])
    module = RelevanceModule(encoder)
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, max_epochs=1)
    trainer.fit(module, data)
    assert trainer.test(module, data, verbose=False)[0]["auroc"] == 1
    assert (len(module.run.measured), module.run.measured.sum()) == (28, 26)


def test_a_live_camera_learns_its_view_as_it_goes(pipeline, scene, tmp_path):
    camera, visit = scene(2), [[("🐺", (left, 90, left + 70, 160))] for left in (40, 70)]
    list(pipeline.watch([camera.frame(*animals) for animals in NOTHING * 10 + visit], tmp_path))
    run = StoredRun.read(tmp_path)
    assert run.empty[-3:].tolist() == [True, False, False] and run.picture[-3] == 9
    assert run.event[-3] != run.event[-2] == run.event[-1]
    assert iou(run.item(len(run.rows) - 1).box, visit[1][0][1]) > 0.4


def test_with_no_finder_auto_warns_and_a_named_way_is_refused(
    pipeline, card, model, monkeypatch, caplog, refused
):
    monkeypatch.setattr(patches, "load_network", LOAD_NETWORK)
    monkeypatch.setattr(patches, "REPOSITORY", "no such/model")
    with caplog.at_level(logging.WARNING):
        assert pipeline.triage(card[0] / "card").objects.num_rows == 26
    assert "are taken whole" in caplog.text
    flags = ["--detector", str(model), "--source", f"{card[0]}/card", "--out", f"{card[0]}/run"]
    assert "--objects off" in refused(main, ["triage", *flags, "--objects", "fixed"])


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--objects", "static"], "auto, fixed, moving, overhead, off"),
        (["--objects", "moving", "--tile", "64"], "Give one"),
        (["--objects", "fixed", "--independent"], "Leave out --independent"),
    ],
)
def test_flags_that_cannot_work_are_refused(model, card, refused, flags, remedy):
    usual = ["--detector", str(model), "--source", f"{card[0]}/card", "--out", f"{card[0]}/run"]
    assert remedy in refused(main, ["triage", *usual, *flags])


def found_in(run):
    """By each picture's place, its boxes."""
    found = defaultdict(list)
    for row in run.objects.to_pylist():
        found[row["seconds"] if row["seconds"] is not None else int(row["id"])].append(box_of(row))
    return found


def test_a_knocked_camera_still_tells_empty_from_not(pipeline, scene):
    camera, wolf = scene(3, (400, 240)), (130, 90, 200, 160)
    frames = [camera.frame(*[("🐺", wolf)] * (n == 19)) for n in range(22)]
    frames = [f.crop((27 * (n >= 16), 0, 27 * (n >= 16) + 320, 240)) for n, f in enumerate(frames)]
    found = found_in(pipeline.triage(frames, objects="fixed"))
    assert list(found) == [19] and iou(found[19], (103, 90, 173, 160)).max() > 0.4


@pytest.mark.parametrize("count", [1, 3])
def test_a_short_card_gets_one_box_on_each_animal(pipeline, scene, count):
    places = [(30 + 80 * n, 60, 130 + 80 * n, 160) for n in range(count)]
    frames = [scene(n, (480, 360)).frame(("🐘", place)) for n, place in enumerate(places)]
    found = found_in(pipeline.triage(frames))
    assert all(iou(found[n][0], place) > 0.5 for n, place in enumerate(places))


def test_a_visitor_that_stays_for_most_of_a_clip_is_one_event(pipeline, scene, film, tmp_path):
    camera, place = scene(4), (120, 80, 220, 160)
    frames = [camera.frame(*[("🚌", place)] * (n > 1)) for n in range(14)]
    run = pipeline.triage(film(tmp_path / "stay.mp4", frames, rate=1))
    found = found_in(run)
    assert all(iou(found[n], place).max() > 0.4 for n in range(2, 14))
    later = [row["event"] for row in run.objects.to_pylist() if row["seconds"] > 1]
    assert len(later) == 12 and len(set(later)) == 1


def test_a_still_in_the_burst_of_a_visit_is_not_called_empty(pipeline, scene, tmp_path):
    camera = scene(5)
    for number in range(12):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = f"2025:01:01 {number // 2:02}:00:0{number % 2}"
        frame = camera.frame(*STAYS[0] * (number == 4))
        frame.save(tmp_path / f"{number}.jpg", exif=exif, quality=90)
    run = pipeline.triage(tmp_path, threshold=0.0)
    assert {r["id"] for r in run.pictures.to_pylist() if not r["empty"]} == {"4.jpg", "5.jpg"}
    assert run.objects["id"].to_pylist() == ["4.jpg"]


def test_an_ignored_thing_hides_no_other_and_a_watch_ignores_it_too(pipeline, scene, tmp_path):
    camera, branch, wolf = scene(6), ("🎈", (10, 10, 110, 110)), ("🐺", (220, 150, 280, 210))
    (tmp_path / "north").mkdir()
    for number, things in enumerate(NOTHING * 10 + [[branch], [branch, wolf]]):
        camera.frame(*things).save(tmp_path / f"north/{number}.png")
    (zones := tmp_path / "zones.yaml").write_text("north: [[0, 0, 140, 130]]")
    assert "north/10.png" in pipeline.triage(tmp_path).objects["id"].to_pylist()
    [row] = pipeline.triage(tmp_path, ignore=zones).objects.to_pylist()
    assert row["id"] == "north/11.png" and iou(box_of(row), wolf[1]) > 0.4
    paths = [tmp_path / f"north/{number}.png" for number in range(12)]
    list(pipeline.watch(paths, tmp_path / "run", ignore=zones))
    assert StoredRun.read(tmp_path / "run").empty[-2:].tolist() == [True, False]


def test_watch_and_triage_agree_on_a_clip(pipeline, scene, film, tmp_path):
    camera = scene(7)
    passing = [
        [("🚌", (20 + x, 20, 110 + x, 90)), ("🐘", (210 - x, 140, 300 - x, 220))]
        for x in (0, 50, 100)
    ]
    clip = film(
        tmp_path / "a.mp4", [camera.frame(*a) for a in NOTHING * 6 + passing + NOTHING * 9], 1
    )
    batch = pipeline.triage(clip)
    list(pipeline.watch(clip, tmp_path / "run"))
    live = StoredRun.read(tmp_path / "run")
    assert live.picture[~live.empty].tolist() == batch.stored.picture[~live.empty].tolist()
    assert len(set(live.event[~live.empty])) == len(set(batch.objects["event"].to_pylist())) == 2
