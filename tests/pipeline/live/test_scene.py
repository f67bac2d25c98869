import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.live import scene
from relevance_gpu.pipeline.live.scene import LiveScene
from relevance_gpu.store.run import StoredRun


def relevance(live, row):
    return live.judge(StoredRun.of(Objects(row[None], [Item("frame")]), None, {})).relevance[0]


def test_a_frame_scores_as_it_does_in_a_batch_of_the_frames_so_far(world):
    detector = RelevanceDetector().fit(*world.draw(["a0"], 10))
    rows, live = world.draw(world.names()[1:20], 1)[0].flip(0), LiveScene(detector)
    for count, row in enumerate(rows, 1):
        batch = detector.triage(rows[:count])
        assert relevance(live, row) == pytest.approx(batch.relevance[-1].item(), abs=1e-4)


def test_the_sample_is_bounded_and_follows_the_seasons(world, monkeypatch):
    monkeypatch.setattr(scene, "ROWS", 64)
    monkeypatch.setattr(scene, "_HORIZON", 256)
    live = LiveScene(RelevanceDetector().fit(*world.draw(["a0"], 10)))

    def share_of(season, rows):
        live.learn(torch.full((rows, world.dimension), season))
        return (live._scene.points[:, 0] == season).float().mean()

    assert share_of(1.0, 3000) == 1
    assert 0.3 < share_of(2.0, 300) < 0.85  # 1 − exp(−300 / 256), less the rows since it was learnt
    assert share_of(2.0, 2000) > 0.95
    assert len(live._scene.points) == 64
