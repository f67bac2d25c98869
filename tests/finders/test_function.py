"""A user's own finder."""

import numpy as np
import pytest
import torch

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.data.embeddings import write_embeddings
from relevance_gpu.finders.base import Found


def corner(image):
    return torch.tensor([[0, 0, image.width // 2, 40]])


@pytest.fixture
def pictures(picture):
    return [picture(seed) for seed in range(3)]


def test_it_boxes_examples_batches_and_streams_alike(encoder, pictures):
    pipeline = RelevancePipeline(encoder, gpus=0, finder=corner).fit(pictures)
    assert {item.box for item in pipeline.cropped_examples} == {(0, 0, 48, 40)}
    assert pipeline.triage(pictures).objects["right"].to_pylist() == [48] * 3
    [[alert]] = pipeline.fit(pictures[:1]).watch([pictures[1].rotate(90)], threshold=0)
    assert alert["right"] == 48


def test_no_boxes_is_empty_and_none_is_whole(encoder, pictures):
    answers = iter([np.zeros((0, 4)), None, [[-5, 10, 500, 30]]])
    pipeline = RelevancePipeline(encoder, gpus=0).fit(pictures)
    pipeline.finder = lambda _: next(answers)
    rows = {row["id"]: row for row in pipeline.triage(pictures).pictures.to_pylist()}
    assert [(rows[n]["empty"], rows[n]["right"]) for n in "012"] == [
        (True, None),
        (False, None),
        (False, 96),
    ]


def test_an_object_with_the_protocol_is_warmed_up_first(encoder, pictures):
    class Counting:
        def warm_up(self, frames):
            self.seen = len(frames.items)

        def find(self, frames):
            return [Found("counted", [(0, 0, 10 * self.seen, 9)])] * len(frames.items)

    pipeline = RelevancePipeline(encoder, gpus=0, finder=Counting()).fit(pictures[:2])
    assert pipeline.triage(pictures).objects["right"].to_pylist() == [30] * 3


def test_a_model_asks_for_the_finder_that_it_was_fitted_with(encoder, pictures, tmp_path):
    RelevancePipeline(encoder, gpus=0, finder=corner).fit(pictures).save(tmp_path / "m")
    with pytest.raises(InputError, match="finder="):
        RelevancePipeline.load(tmp_path / "m", gpus=0).triage(pictures)
    run = RelevancePipeline.load(tmp_path / "m", gpus=0, finder=corner).triage(pictures)
    assert run.objects["right"].to_pylist() == [48] * 3


@pytest.mark.parametrize("boxes", [[[0.1, 0.1, 0.5, 0.5]], [[30, 30, 10, 10]], [1, 2, 3, 4], "fox"])
def test_boxes_in_another_form_are_refused(encoder, pictures, boxes):
    with pytest.raises(InputError, match="in pixels"):
        RelevancePipeline(encoder, gpus=0, finder=lambda _: boxes).fit(pictures)


def test_a_doubted_box_has_lower_odds_in_a_batch_a_watch_and_a_file(encoder, pictures, tmp_path):
    class Doubting:
        objectness = 1.0

        def warm_up(self, frames):
            pass

        def find(self, frames):
            return [Found("", [(0, 0, 50, 50)], objectness=[self.objectness])] * len(frames.items)

    def odds():
        write_embeddings(tmp_path / "new.npz", pipeline.embed(new))
        rows = [pipeline.triage(each).objects.to_pylist() for each in (new, tmp_path / "new.npz")]
        rows += pipeline.watch(new, threshold=0)
        return np.array([row["relevance"] / (1 - row["relevance"]) for [row] in rows])

    pipeline = RelevancePipeline(encoder, gpus=0, finder=Doubting()).fit(pictures[:1])
    new = [pictures[1].point(lambda value: 255 - value)]
    sure, pipeline.finder.objectness = odds(), 0.25
    np.testing.assert_allclose(odds(), sure / 4, rtol=1e-3)
    run = pipeline.triage(new)
    run.answer(run.objects, True)
    assert run.objects["relevance"].to_pylist() == [1]


def test_only_a_box_that_is_weaker_than_the_best_and_than_a_sure_one_is_doubted():
    def objectness(*chances, step=50):
        boxes = torch.tensor([[step * n, 0.0, step * n + 9, 9] for n in range(len(chances))])
        return Found.ranked("", boxes, torch.tensor(chances).log(), np.log(0.4)).objectness

    assert objectness(0.9, 0.5, 0.2) == [1, 1, 0.25] and objectness(0.2, 0.1) == [1, 0.25]
    assert objectness(0.9, 0.5, 0.2, step=4) == [1, 1, 0.0625]  # its crop shows the others
