"""A camera that looks at a meadow, and a finder that goes by colour and needs no weights."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn.functional import avg_pool2d

from relevance_gpu import RelevancePipeline
from relevance_gpu.data import streams
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.networks.patches import PATCH, Patches
from relevance_gpu.pipeline.live import files

SIDE = 56


class ByColour(torch.nn.Module):
    def forward(self, inputs):
        colours = avg_pool2d(inputs.permute(0, 3, 1, 2) / 255, PATCH).flatten(2).mT
        waves = torch.randn(3, 384, generator=torch.Generator().manual_seed(0))
        tokens = (2 * colours[..., None].float() * waves).sum(2).sin()
        rarity = 1 + 3 * ((colours - colours.median(1, keepdim=True).values).norm(dim=2) > 0.3)
        return Patches(tokens, tokens, rarity[:, None].expand(-1, 6, -1).float())


@pytest.fixture(autouse=True, scope="module")
def _quick_and_weightless():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patches, "load_network", ByColour)
        patch.setattr(files, "POLL_SECONDS", 0.01)
        patch.setattr(files, "VIDEO_SECONDS", 0.05)
        patch.setattr(streams, "_RETRY", (0.02, 0.05))
        yield


@pytest.fixture(scope="session")
def meadow():
    """Draws a frame. Each animal is a square: its colour, left and top."""
    rng = np.random.default_rng(0)
    tufts = np.array([60, 140, 60]) + rng.integers(-12, 12, (28, 28, 1))
    ground = np.asarray(Image.fromarray(tufts.astype("u1")).resize((252, 252)))

    def draw(*animals, light=(0, 0, 0)):
        noise = rng.integers(-2, 3, ground.shape)
        frame = Image.fromarray((ground + noise + light).clip(0, 255).astype("u1"))
        for colour, left, top in animals:
            ImageDraw.Draw(frame).rectangle((left, top, left + SIDE - 1, top + SIDE - 1), colour)
        return frame

    return draw


@pytest.fixture
def walk(meadow):
    """Ten empty frames. Then an orange animal crosses, a purple one joins it, and both leave."""
    steps = [[("orange", 14 + 14 * step, 28)] for step in range(6)]
    for step in range(3, 6):
        steps[step].append(("purple", 210 - 14 * step, 168))
    return [meadow(*animals) for animals in [[]] * 10 + steps + [[]] * 2]


@pytest.fixture(scope="module")
def fitted(_quick_and_weightless, encoder, meadow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    places = [(14 + 28 * n, 168 - 14 * n) for n in range(6)]
    examples = [meadow((colour, *place)) for colour in ("red", "blue") for place in places]
    pipeline = RelevancePipeline(
        encoder, gpus=0, precision=32, objects="fixed", detector={"novelty": "knn"}
    )
    pipeline.fit(examples, "red", labels=["red"] * 6 + ["blue"] * 6).save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.fixture
def model(fitted, tmp_path):
    (tmp_path / "red.model").write_bytes(fitted)
    return tmp_path / "red.model"


@pytest.fixture
def watch(model, tmp_path):
    """Starts a new program's watch into `run`, for which every unknown thing is relevant."""

    def start(source, out=tmp_path / "run", **options):
        pipeline = RelevancePipeline.load(model, gpus=0, precision=32)
        return pipeline.watch(source, out, **{"threshold": 0.0, "idle": 0.1} | options)

    return start


@pytest.fixture
def inbox(tmp_path):
    """Saves frames in the folder `inbox`, numbered from `first`."""

    def save(frames, first=0, below=""):
        (folder := tmp_path / "inbox" / below).mkdir(parents=True, exist_ok=True)
        for number, frame in enumerate(frames, first):
            frame.save(folder / f"{number}.png", compress_level=1)
        return tmp_path / "inbox"

    return save
