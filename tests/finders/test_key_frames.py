"""The shortcuts: what they spare, and what must get through them all the same."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.stills import Still
from relevance_gpu.encoders import Encoder
from relevance_gpu.finders import usual_view
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.shots.base import SIDE
from relevance_gpu.finders.shots.still import StillShot
from relevance_gpu.finders.zones import Zone
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline import readers

QUIET = [[]] * 25


def walk(emoji, count=5):
    return [[(emoji, (20 + 45 * n, 90, 90 + 45 * n, 160))] for n in range(count)]


@pytest.fixture
def search(encoder, stand_ins, monkeypatch, tmp_path):
    """Gives the objects of some pictures, and how many inputs each network was given."""
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)
    monkeypatch.setattr(Encoder, "reads_text", True)  # so that there are names, as by default
    monkeypatch.setattr(Encoder, "embed_text", lambda e, texts: torch.ones(len(texts), e.dimension))
    calls = iter(range(99))

    def run(source, objects="auto", namer=None, **options):
        pipeline = RelevancePipeline(encoder, gpus=0, namer=namer)
        forward = pipeline.embedder.forward
        monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / f"cache{next(calls)}"))
        given = Counter()

        def counted(network, inputs):
            given[type(network).__name__] += int(inputs.flatten(1).any(1).sum())
            return forward(network, inputs)

        monkeypatch.setattr(pipeline.embedder, "forward", counted)
        return pipeline.embed(source, objects=objects, **options), given

    return run


def boxes_of(objects):
    found = {item.id: [] for item in objects.items}
    for item in objects.items:
        found[item.id] += [item.box] if item.box else []
    return list(found.values())


def assert_boxed(objects, script):
    for number, (found, things) in enumerate(zip(boxes_of(objects), script, strict=True)):
        assert len(found) == len(things), number
        assert all(iou(found, box).max() > 0.35 for _, box in things), number


def test_a_long_card_is_searched_only_where_something_happens(search, scene):
    camera, script = scene(0), QUIET * 2 + walk("🐺") + QUIET * 2
    frames = [camera.frame(*things) for things in script]
    (quick, spent), (slow, in_full) = search(frames), search(frames, shortcuts=False)
    assert_boxed(quick, script), assert_boxed(slow, script)
    assert in_full["Surveyor"] == len(script) > 3 * spent["Surveyor"]
    assert spent["TimmEncoder"] < 10
    assert [i.content for i in quick.items] == [i.content for i in slow.items]


def test_with_no_names_a_followed_picture_has_its_own_embedding(search, scene):
    camera, script = scene(0), QUIET * 2 + walk("🐺")
    frames = [camera.frame(*things) for things in script]
    quick, spent = search(frames, namer="off")
    assert spent["Surveyor"] < len(script)
    assert quick.setting.equal(search(frames, namer="off", shortcuts=False)[0].setting)


@pytest.mark.parametrize("night", [False, True])
def test_a_small_animal_in_one_frame_gets_through_beside_another(search, scene, night):
    camera, mouse, passage = scene(1), ("🐞", (250, 190, 285, 225)), walk("🐺")
    passage[0] = [("🐺", (30, 105, 75, 150)), mouse]  # the two together are less than the key shows
    script = [*QUIET, [mouse], *QUIET, *passage, *QUIET]
    objects = search([camera.frame(*things, night=night) for things in script])[0]
    settings = dict(zip([item.id for item in objects.items], objects.setting, strict=True))
    for place, things in enumerate(script):  # a followed picture has the setting of its key frame
        sharing = sum(other.equal(settings[str(place)]) for other in settings.values())
        assert (sharing == 1) == (mouse in things)
    assert night or iou(boxes_of(objects)[len(QUIET)], mouse[1]).max() > 0.2


def test_an_animal_that_takes_anothers_place_keeps_its_own_looks(search, scene):
    camera, script = scene(2), QUIET + walk("🐺")[:3] + walk("🐘")[3:] + QUIET
    objects = search([camera.frame(*things) for things in script])[0]
    assert_boxed(objects, script)
    assert len(objects.looks[[bool(item.box) for item in objects.items]].unique(dim=0)) == 5


def test_a_still_animal_has_its_box_until_it_has_gone(search, scene):
    script = QUIET + walk("🐗", 1) * 4 + [[]] * 2
    near, far = scene(3), scene(4)
    frames = [near.frame() for _ in QUIET] + [far.frame() for _ in QUIET]
    frames += [near.frame(*things) for things in script[len(QUIET) :]]
    assert_boxed(search(frames)[0], QUIET + script)


def test_a_video_keeps_its_boxes_and_embeds_few_of_them(search, scene, film, tmp_path):
    camera = scene(5)
    script = QUIET + [[("🚌", (10 + 8 * n, 90, 90 + 8 * n, 150))] for n in range(25)] + QUIET
    clip = film(tmp_path / "a.mp4", [camera.frame(*things) for things in script], rate=5)
    objects, spent = search(clip, fps=5)
    assert_boxed(objects, script)
    assert spent["Blobs"] <= 6 and spent["TimmEncoder"] < len(script) / 2


def test_a_moving_camera_follows_things_and_searches_when_one_is_new(search, scene):
    ground, bus, balloon = scene(6, (800, 400)), (300, 150, 420, 250), (470, 40, 560, 130)
    frames, script = [], []
    for n in range(15):
        things = [("🚌", bus), *[("🎈", balloon)] * (n == 6)]
        frames.append(ground.frame(*things).crop((60 + 12 * n, 0, 600 + 12 * n, 400)))
        script.append([(e, np.subtract(box, (60 + 12 * n, 0) * 2)) for e, box in things])
    objects, spent = search(frames, objects="moving")
    for found, things in zip(boxes_of(objects), script, strict=True):
        assert all(iou(found, box).max() > 0.5 for _, box in things)
    assert spent["Blobs"] < len(frames) / 2


@given(st.integers(0, 999), st.integers(12, 200), st.sampled_from([-1, 1]))
def test_a_speck_is_a_change_and_noise_or_exposure_is_none(seed, grey, sign):
    rng = np.random.default_rng(seed)
    ground = grey * rng.uniform(0.8, 1.2, (SIDE, SIDE, 3))
    sketches = [ground * light + rng.normal(0, 1, ground.shape) for light in (1, 1.05, 1)]
    top, left = rng.integers(5, SIDE - 8, 2)
    sketches[2][top : top + 3, left : left + 3] += sign * 2 * grey**0.5
    shot = StillShot(np.clip(sketches, 0, 255).astype(np.uint8), np.ones((SIDE, SIDE), bool), 5)
    assert shot.repeats(0, 1) and not shot.repeats(0, 2)


@pytest.fixture
def large_card(scene, tmp_path):
    camera = scene(7)
    (folder := tmp_path / "card").mkdir()
    for number, things in enumerate(QUIET[:10] + walk("🐺", 2)):
        camera.frame(*things).resize((1920, 1440)).save(folder / f"{number}.jpg")
    return folder


def test_a_picture_is_decoded_once_and_again_only_for_a_crop(search, large_card, monkeypatch):
    decode, scales = Still._decode, []
    monkeypatch.setattr(Still, "_decode", lambda *args: scales.append(args[1]) or decode(*args))
    held = search(large_card, objects="fixed")[0]
    assert Counter(scales) == {4: 12, 2: 2}
    monkeypatch.setattr(readers, "_MOST_BYTES", 0)
    assert search(large_card, objects="fixed")[0].embeddings.equal(held.embeddings)


def test_a_file_that_changes_between_two_networks_is_not_cached_as_the_old(
    encoder, stand_ins, large_card, monkeypatch, tmp_path
):
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))
    pipeline, path = RelevancePipeline(encoder, gpus=0), large_card / "11.jpg"
    forward, red = pipeline.embedder.forward, Image.new("RGB", (640, 480), "red")
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.embedder, "forward", lambda *a: red.save(path) or forward(*a))
        assert "changed" in dict(pipeline.embed(large_card, objects="auto").skipped)["11.jpg"]
    red.save(other := tmp_path / "red.png")
    torch.testing.assert_close(*pipeline.embed([path, other]).looks, atol=0.1, rtol=0)


def test_pictures_that_are_compared_together_differ_as_they_do_alone(scene, stand_ins, monkeypatch):
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)
    camera, view = scene(8), usual_view.UsualView(32)
    frames = [camera.frame(*things).resize((252, 252)) for things in QUIET + walk("🐺")]
    frames[3] = frames[3].rotate(0, translate=(28, 14))
    surveys = list(usual_view.Surveyor(252)(torch.from_numpy(np.stack(frames))))
    given = surveys, view.remember(surveys), [Zone()] * len(frames)
    alone = view.changes_in(*given)
    monkeypatch.setattr(usual_view, "_AT_ONCE", (7, 7))
    for one, other in zip(alone, view.changes_in(*given), strict=True):
        assert one[1:] == other[1:] and [t.box for t in one.things] == [t.box for t in other.things]
    assert alone[-1].things and not (alone[0].things or alone[3].things)
