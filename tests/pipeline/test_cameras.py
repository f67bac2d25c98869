import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.cameras import without_backgrounds


def transformed(points, groups, boxes=None):
    boxes = boxes or [None] * len(groups)
    items = [
        Item(str(n), group=g, box=b) for n, (g, b) in enumerate(zip(groups, boxes, strict=True))
    ]
    return without_backgrounds(Objects(points, items)).embeddings


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@given(st.integers(0, 99), st.integers(4, 30), st.floats(1e-3, 1e3))
def test_the_formula_at_any_scale(seed, half, scale):
    points = 3 + noise(seed, 2 * half + 1, 16)
    x = normalize(points).double().numpy()
    u = np.median(x, 0) / np.linalg.norm(np.median(x, 0))
    a = x @ u
    r = x - np.outer(a, u)
    quiet = r[np.argsort(a)[half:]]
    c = quiet.T @ quiet
    e = np.resize([0.25, -0.25], 16)
    expected = r @ np.linalg.inv(np.eye(16) + c / (0.05 * np.trace(c))) + 0.1 * np.outer(a, e)
    np.testing.assert_allclose(transformed(scale * points, ["a"] * len(x)), expected, atol=1e-5)


def test_one_object_looks_the_same_from_every_camera():
    scenes, thing = noise(0, 2, 1, 256), noise(1, 256)
    points = (scenes + 0.02 * noise(2, 2, 20, 256)).flatten(0, 1)
    points[[0, 20]] += 0.3 * thing
    before, after = normalize(points), normalize(transformed(points, [*"a" * 20, *"b" * 20]))
    assert before[0] @ before[1] > 0.9 and before[0] @ before[20] < 0.2
    assert after[0] @ after[1] < 0.5 and after[0] @ after[20] > 0.9
    assert after[1] @ after[21] > 0.9  # two empty frames


def test_each_tile_has_its_own_background():
    points, boxes = 3 + noise(0, 20, 8), [(0, 0, 9, 9), (9, 0, 18, 9)] * 10
    assert transformed(points, ["a"] * 20, boxes).equal(transformed(points, ["a", "b"] * 10))


def test_small_and_unnamed_cameras_are_left_alone():
    points = noise(0, 17, 8)
    assert transformed(points, ["a"] * 7 + [None] * 10).equal(normalize(points))


def test_copies_of_one_frame_stay_finite_and_equal():
    result = transformed(noise(0, 1, 8).repeat(10, 1), ["a"] * 10)
    torch.testing.assert_close(result, torch.tensor([0.1, -0.1]).repeat(10, 4) / 8**0.5)
