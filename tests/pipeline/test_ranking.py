import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.buckets import ID_R, OOD_R
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.ranking import rank
from relevance_gpu.store.run import StoredRun


@pytest.mark.parametrize(("odd", "new"), [(1, 0), (3, 3), (4, 6)])
def test_two_thirds_of_a_tracks_frames_overrule_the_rest(world, odd, new):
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
    assert [*results.bucket[np.argsort(results.row)[:6]]] == [OOD_R] * new + [ID_R] * (6 - new)
