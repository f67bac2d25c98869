"""Pictures with no usual view: overhead frames, close-ups, and boxes that the user supplies."""

import logging

import numpy as np
import pytest
import torch

from relevance_gpu import RelevancePipeline
from relevance_gpu.finders import fixed
from relevance_gpu.finders.candidates import Candidates
from relevance_gpu.finders.common import in_common
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.open_vocabulary import things_among
from relevance_gpu.finders.overhead import closer_looks
from relevance_gpu.finders.usual_view import Change
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline.readers import PictureReader

THINGS = [("🚗", (60, 80, 120, 125)), ("⛵", (400, 300, 455, 365)), ("🚜", (480, 60, 545, 120))]


@pytest.fixture
def pipeline(encoder, finder):
    return RelevancePipeline(encoder, gpus=0)


def boxes(embedded, picture="0"):
    return [item.box for item in embedded.items if item.id == picture]


def test_several_small_things_are_each_found_once(pipeline, scene):
    found = boxes(pipeline.embed([scene(3, (640, 480)).frame(*THINGS)], objects="auto"))
    assert ((iou([box for _, box in THINGS], found) > 0.3).sum(1) == 1).all()


def test_a_large_frame_is_searched_closer(pipeline, scene):
    box = (1500, 200, 1540, 232)  # less than one patch of the whole frame
    found = boxes(pipeline.embed([scene(4, (2000, 1400)).frame(("🚗", box))], objects="moving"))
    assert iou(box, found).max() > 0.25


def test_only_the_lively_part_of_a_large_frame_is_searched():
    def parts(window, *boxes):
        return closer_looks(window, boxes)

    car = (1500, 200, 1540, 232)
    assert parts((0, 0, 2000, 1400), car) == [(900, 0, 2000, 770)]
    assert parts((0, 0, 2000, 400), car) == [(900, 0, 2000, 400)]  # a strip is only halved
    assert parts((0, 0, 2000, 1400)) == parts((900, 0, 2000, 770), car) == []


def test_embedding_first_loses_no_crop_and_whole_pictures_get_a_warning(
    pipeline, encoder, scene, caplog
):
    photos = [scene(seed, (480, 400)).frame(("🦊", (140, 110, 340, 290))) for seed in (5, 6)]
    pipeline.fit(photos, objects="fixed")
    embedder = RelevancePipeline(encoder, gpus=0)
    direct = pipeline.triage(photos, objects="auto").objects
    assert None not in direct["left"].to_pylist()
    assert pipeline.triage(embedder.embed(photos, objects="auto")).objects == direct
    assert "holds whole pictures" not in caplog.text
    pipeline.triage(embedder.embed(photos))
    assert "holds whole pictures" in caplog.text


def test_photographs_of_one_subject_stay_whole_and_blank_ones_do_no_harm(pipeline, scene):
    photo = scene(5, (480, 400)).frame(("🦊", (140, 110, 340, 290)))
    pipeline.fit([photo], objects="off")
    whole, auto = pipeline.embed([photo]), pipeline.embed([photo], objects="auto")
    assert torch.equal(auto.embeddings, whole.embeddings) and boxes(auto) == [None]
    blank = pipeline.embed([photo.point(lambda _: 0)], objects="moving")
    assert blank.items and blank.embeddings.isfinite().all()


def test_small_photographs_never_load_the_finder(pipeline, scene, picture, monkeypatch):
    monkeypatch.setattr(patches, "load_network", None)
    pipeline.fit([picture(seed) for seed in range(3)])
    run = pipeline.triage([scene(seed, (300, 200)).frame() for seed in range(9)])
    assert run.objects["left"].null_count == 9 and pipeline.detector.settings.views == 1


def test_independent_objects_do_not_depend_on_the_batch(pipeline, scene, picture):
    pipeline.fit([picture(seed) for seed in range(3)])
    frame = scene(3, (640, 480)).frame(*THINGS)
    alone = pipeline.triage([frame], independent=True).objects
    among = pipeline.triage([frame] * 9, independent=True).objects  # these would be a fixed view
    assert among.num_rows == 9 * alone.num_rows >= 27
    assert set(among["left"].to_pylist()) == set(alone["left"].to_pylist())


def test_every_supplied_box_is_an_object_beside_its_picture(pipeline, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(patches, "load_network", None)
    for name in "ab":
        scene(3, (640, 480)).frame(*THINGS).save(tmp_path / f"{name}.jpg")
    lines = [f"a.jpg,vehicle,{','.join(map(str, box))}" for _, box in THINGS]
    (tmp_path / "boxes.csv").write_text("\n".join(["path,label,left,top,right,bottom", *lines]))
    pipeline.fit(tmp_path / "boxes.csv")
    own, frames = pipeline.detector.known.chunk(2, 1)
    assert len(own.unique(dim=0)) == 3
    encoder, whole = pipeline.embedder.encoder, pipeline.open([tmp_path / "a.jpg"])
    as_in_a_search = PictureReader(encoder.size, by_copy=True)
    setting = pipeline.embedder.encode(whole.items, encoder, whole.options, as_in_a_search)
    assert torch.equal(frames, setting.looks.expand(3, -1))
    run = pipeline.triage([tmp_path / "a.jpg", tmp_path / "b.jpg"], boxes=tmp_path / "boxes.csv")
    assert (run.pictures.num_rows, run.objects.num_rows) == (2, 4)
    assert len(set(run.objects["event"].to_pylist())) == 4


def test_crowded_examples_give_the_thing_that_they_have_in_common(pipeline, scene):
    places = [(60, 80, 120, 140), (400, 300, 460, 360), (480, 60, 540, 120)]
    others, frames = iter(["blue", "white", "black", "yellow", "cyan", "magenta"]), []
    for seed, own in enumerate(places):
        frames.append(scene(seed, (640, 480)).frame())
        for place in places:
            frames[-1].paste("red" if place == own else next(others), place)
    pipeline.finder = lambda _: places  # in the same order for all
    assert [item.box for item in pipeline.fit(frames).cropped_examples] == places


@pytest.mark.parametrize("finder", ["stand-in"], indirect=True)  # which recognises no small thing
@pytest.mark.parametrize("asked", [None, "auto"])
def test_crowded_examples_from_afar_give_a_model_of_whole_pictures(pipeline, scene, asked, caplog):
    def crowd(seed):
        spots = np.random.default_rng(seed).permutation(
            np.mgrid[20:580:90, 20:420:90].T.reshape(-1, 2)
        )
        cars = [("🚗", (x, y, x + 44, y + 36)) for x, y in spots[:9].tolist()]
        return scene(seed, (640, 480)).frame(*cars)

    with caplog.at_level(logging.INFO, "relevance_gpu"):
        pipeline.fit([crowd(0), crowd(1)], background=[crowd(2)], objects=asked)
    assert "--objects overhead" in caplog.text and "searched" not in caplog.text
    assert pipeline.triage([crowd(3)]).objects["left"].to_pylist() == [None]


def test_a_caption_in_every_example_is_not_what_they_have_in_common():
    caption, car, *rest = torch.eye(8)
    looks = [torch.stack([caption, other, car + 0.5 * other]) for other in rest]
    places = [[(0, 0, 9, 9), (50, 0, 59, 9), (10 * n, 50, 10 * n + 9, 59)] for n in range(6)]
    assert in_common(looks, places) == [2] * 6
    assert in_common(looks[:1], places[:1]) == [0]


def test_tiles_take_the_place_of_found_objects(pipeline, scene, picture, monkeypatch):
    monkeypatch.setattr(patches, "load_network", None)
    pipeline.fit([picture(seed) for seed in range(3)])
    assert pipeline.triage([scene(3, (640, 480)).frame()], tile=480).objects.num_rows == 3


def test_a_faint_box_in_the_cameras_banner_is_no_object():
    shares = torch.tensor([[0.2, 0.3, 0.5, 0.6], [0.8, 0.92, 1, 1], [0.1, 0.91, 0.3, 1]])
    chances = torch.tensor([0.2, 0.2, 0.6])
    seen = Candidates(100 * shares, shares, chances, chances, chances / 10)
    assert [round(box[0]) for box in things_among(seen).boxes] == [10, 20]
    knocked = Change([], faint=True, trusted=False)  # a fixed camera asks the detector then
    assert [round(box[0]) for box in fixed._boxes(knocked, (100, 100), seen)] == [10, 20]
