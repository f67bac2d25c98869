import numpy as np
import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


class World:
    """Embeddings of families of classes: `a0`, `a1`, … are kin, and unrelated to `b0`, `b1`, …"""

    def __init__(self, families=12, classes=3, dimension=96, noise=0.8, offset=0.0, seed=0):
        self.generator = torch.Generator().manual_seed(seed)
        self.noise, self.dimension = noise, dimension
        common, self.centres = offset * self.random(1), {}
        for family in "abcdefghijklmnopqrstuvwxyz"[:families]:
            shared = self.random(1)
            for number in range(classes):
                self.centres[f"{family}{number}"] = common + shared + 0.7 * self.random(1)

    def random(self, count):
        return torch.randn(count, self.dimension, generator=self.generator)

    def draw(self, names, count):
        points = [self.centres[name] + self.noise * self.random(count) for name in names]
        return torch.cat(points), np.repeat(list(names), count)

    def names(self, without=""):
        return [name for name in self.centres if name[0] not in without]


@pytest.fixture
def make_world():
    return World


@pytest.fixture
def world():
    return World()
