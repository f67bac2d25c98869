import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.buckets import ID_R, OOD_R
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.ranking import rank
from relevance_gpu.store.run import StoredRun


@pytest.mark.parametrize(("odd", "bucket"), [(1, ID_R), (3, OOD_R)])
def test_a_track_is_new_only_if_enough_of_its_frames_are(world, odd, bucket):
    detector = RelevanceDetector(views=2, keep=0.99).fit(world.draw(["a0"], 30)[0].repeat(1, 2))
    parts = [(["a1"], odd), (["a0"], 6 - odd), (world.names(without="a"), 5)]
    points = torch.cat([world.draw(*part)[0] for part in parts]).repeat(1, 2)
    items = [Item(str(row), box=(0, 0, 9, 9)) for row in range(len(points))]
    events = (torch.arange(len(points)) - 5).clamp_min(0)
    run, batch = (
        StoredRun.of(Objects.unpacked(points, 2, items), events, {}),
        detector.prepare(points),
    )
    results = rank(run, detector, batch, detector.triage(batch))
    assert (results.bucket[np.argsort(results.row)[:odd]] == bucket).all()
