import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from relevance_gpu.finders.networks.salience import Glance
from relevance_gpu.ops.overlaps import areas, distinct, iou


def drawn(seed, count):
    generator = torch.Generator().manual_seed(seed)
    corners = torch.rand(count, 2, 2, generator=generator, dtype=torch.float64)
    return corners.sort(1).values.flatten(1), torch.rand(count, generator=generator).double()


@given(st.integers(0, 1000), st.integers(0, 40), st.floats(0, 1))
def test_overlaps_are_those_of_torchvision(seed, count, overlap):
    (boxes, strengths), (others, _) = drawn(seed, count), drawn(seed + 1, 3)
    torch.testing.assert_close(areas(boxes), ops.box_area(boxes))
    torch.testing.assert_close(iou(boxes, others.tolist()), ops.box_iou(boxes, others))
    assert distinct(boxes, strengths, overlap).equal(ops.nms(boxes, strengths, overlap))


@given(st.integers(0, 1000))
def test_the_salience_in_a_box_is_that_of_roi_align(seed):
    shares, salience = drawn(seed, 9)[0].float(), drawn(seed, 28 * 28)[1].float().view(28, 28)
    expected = ops.roi_align(salience[None, None], [shares], 1, 28, 4, aligned=True).flatten()
    torch.testing.assert_close(Glance((0, 0, 1, 1), 0, salience).within(shares), expected)
