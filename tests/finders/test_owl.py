"""The detector, with its real weights."""

import numpy as np
import pytest
import torch

from relevance_gpu import RelevancePipeline
from relevance_gpu.finders.networks import owl
from relevance_gpu.ops.overlaps import iou

BUS, ELEPHANT = ("🚌", (60, 80, 220, 200)), ("🐘", (380, 260, 560, 420))


@pytest.fixture
def pipeline(encoder, trained, monkeypatch):
    monkeypatch.setattr(owl, "WordBoxes", trained)
    return RelevancePipeline(encoder, gpus=0)


@pytest.mark.parametrize("side", [768, 480])
def test_boxes_and_odds_agree_with_transformers(trained, scene, side):
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    picture = scene(0, (side, side)).frame(BUS)
    words = ["bus", "wild animal", "Rüppell's  fox-2 狐", "boat " * 20]
    processor = OwlViTProcessor.from_pretrained(owl.REPOSITORY)
    phrases = [f"a photo of a {word}" for word in words]
    inputs = processor.tokenizer(phrases, padding=True, truncation=True, return_tensors="pt")
    inputs.update(processor.image_processor(picture, do_resize=False, return_tensors="pt"))
    peer = OwlViTForObjectDetection.from_pretrained(owl.REPOSITORY)
    network = trained([words[:1], words[1:]]).at(side)
    with torch.inference_mode():
        theirs = peer(**inputs, interpolate_pos_encoding=side != 768)
        boxes, odds = network.split(network(torch.from_numpy(np.array(picture))[None])[0])
    (centres, sides), logits = theirs.pred_boxes[0].chunk(2, 1), theirs.logits[0]
    close = {"atol": 2e-3, "rtol": 0}
    if side == 768:
        torch.testing.assert_close(boxes[:, 2:], (centres + sides / 2).clamp(0, 1), **close)
    else:  # ours start from another prior, which must fit the thing better
        best, truth = logits[:, 0].argmax(), torch.tensor(BUS[1]) / side
        stretched = torch.cat([centres - sides / 2, centres + sides / 2], 1)
        assert iou(boxes[best], truth) > iou(stretched[best], truth)
    torch.testing.assert_close(odds, torch.stack([logits[:, 0], logits[:, 1:].amax(1)]), **close)


def test_an_example_gives_the_thing_that_its_class_is_named_for(pipeline, scene):
    giraffe = ("🦒", (60, 60, 220, 260))
    frame = scene(1, (640, 480)).frame(giraffe, ELEPHANT)
    pipeline.fit([frame, frame], labels=["Giraffe", "elephant"], objects="moving")
    taken = [item.box for item in pipeline.cropped_examples]
    assert (iou(taken, [giraffe[1], ELEPHANT[1]]).diagonal() > 0.6).all()


def test_a_thing_with_no_word_is_boxed_beside_one_with_a_word(pipeline, scene):
    odd = ("🧿", (420, 280, 520, 380))
    found = pipeline.embed([scene(2, (640, 480)).frame(BUS, odd)], objects="auto")
    boxes = [item.box for item in found.items]
    assert (iou([BUS[1], odd[1]], boxes).amax(1) > 0.5).all() and len(boxes) <= 3
