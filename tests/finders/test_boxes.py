import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu.finders.boxes import inside, placed, surroundings, wholes

SIZE = (300, 120)


@st.composite
def boxes(draw):
    left, top = draw(st.integers(0, SIZE[0] - 1)), draw(st.integers(0, SIZE[1] - 1))
    return left, top, draw(st.integers(left + 1, SIZE[0])), draw(st.integers(top + 1, SIZE[1]))


@given(st.lists(boxes(), min_size=1, max_size=12))
def test_the_share_inside_agrees_with_counting_pixels(some):
    masks = np.zeros((len(some), *SIZE[::-1]), bool)
    for mask, (left, top, right, bottom) in zip(masks, some, strict=True):
        mask[top:bottom, left:right] = True
    counted = [[(own & other).sum() / own.sum() for other in masks] for own in masks]
    np.testing.assert_allclose(inside(some, some), counted)


def test_a_wheel_is_part_of_its_car_but_a_rider_is_not_of_the_bicycle():
    pair = torch.tensor([[0.0, 0, 100, 100], [10, 60, 40, 95]])
    assert wholes(pair, torch.tensor([0.6, 0.2])).tolist() == [True, False]
    assert wholes(pair, torch.tensor([0.6, 0.5])).tolist() == [True, True]


@given(boxes())
def test_the_surroundings_hold_the_box_and_are_square_where_the_picture_allows(box):
    left, top, right, bottom = surroundings(box, SIZE)
    assert 0 <= left <= box[0] and box[2] <= right <= SIZE[0]
    assert 0 <= top <= box[1] and box[3] <= bottom <= SIZE[1]
    assert right - left == bottom - top or bottom - top == SIZE[1]


def test_shares_of_a_window_become_pixels_of_the_picture_and_never_vanish():
    assert placed([(0, 0.5, 0.25, 1)], (100, 200, 500, 400)) == [(100, 300, 200, 400)]
    assert placed([(0.99, 0.99, 1, 1)], (0, 0, 10, 10)) == [(9, 9, 10, 10)]
