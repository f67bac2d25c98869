from types import SimpleNamespace

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector


@pytest.fixture
def make_task():
    def make(world, per_class=25, **settings):
        """`a0` is known and matters, `b0` is known and does not; `a1` and `a2` are the alerts."""
        known, labels = world.draw(["a0", "b0"], 30)
        batch, names = world.draw(world.names(), per_class)
        return SimpleNamespace(
            known=known,
            labels=labels,
            detector=RelevanceDetector(**settings).fit(known, labels, ["a0"]),
            batch=batch,
            names=names,
            relevant=torch.from_numpy(np.char.startswith(names, "a")),
        )

    return make


@pytest.fixture
def task(make_task, world):
    return make_task(world)
