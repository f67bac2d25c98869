import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.finders.events import find_events

KNOWN = torch.tensor([[0.0, 0, 1]])  # at right angles to every picture


def looks(*degrees):
    angles = torch.tensor(degrees) * math.pi / 180
    return torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)


def frames(count, video="a.mp4"):
    return [Item(f"{video}#t={t}", path=f"/{video}", seconds=float(t)) for t in range(count)]


def stills(*seconds, folder="north"):
    times = [f"2024-01-01T00:{s // 60:02}:{s % 60:02}" for s in seconds]
    return [Item(f"{folder}/{t}", path=f"/{folder}/{t}", time=t) for t in times]


def events(items, *degrees):
    return find_events(Objects(looks(*degrees), items), KNOWN).tolist()


def test_a_video_is_cut_where_the_view_changes():
    assert events(frames(6), 0, 20, 10, 90, 100, 0) == [0, 0, 0, 1, 1, 2]


def test_a_slow_pan_does_not_chain():
    assert events(frames(9), *range(0, 180, 20)) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_parked_vehicle_is_one_event_however_long():
    assert set(events(frames(300), *[0, 5] * 150)) == {0}


def test_two_passages_through_a_fixed_view_are_two_events():
    found = events(frames(120), *[25 * (30 <= t < 35 or 90 <= t < 95) for t in range(120)])
    assert len(set(found[30:35])) == len(set(found[90:95])) == 1 and found[30] != found[90]


def test_a_burst_needs_both_the_clock_and_the_looks():
    assert events(stills(0, 1, 2, 3, 600, 601), 0, 50, 30, 120, 120, 120) == [0, 0, 0, 1, 2, 2]


def test_cameras_and_videos_never_share_an_event():
    items = stills(0) + stills(0, folder="south") + frames(1) + frames(1, "b.mp4")
    assert events(items, 0, 0, 0, 0) == [0, 1, 2, 3]


def test_untimed_stills_join_only_when_nearly_the_same_and_in_numeric_order():
    items = [Item(f"{n}.jpg", path=f"/{n}.jpg") for n in (1, 10, 9)]
    assert events(items, 0, 35, 30) == [0, 1, 1]


def test_an_object_may_change_tile_but_not_appear():
    tiles = [frame for frame in frames(3) for _ in range(2)]
    assert events(tiles, 0, 0, 90, 0, 0, 90) == [0, 0, 1, 1, 1, 1]


def test_likeness_is_relative_to_the_encoders_spread():
    points, shift = looks(0, 20, 90), torch.tensor([9.0, 9, 9])  # as CLIP's are, all in one cone
    assert find_events(Objects(points + shift, frames(3)), KNOWN + shift).tolist() == [0, 0, 1]


def test_embeddings_from_elsewhere_have_no_events():
    assert find_events(Objects(looks(0, 0), [Item("0"), Item("1")])) is None


@given(st.permutations(range(6)))
def test_the_order_of_rows_does_not_matter(order):
    items, degrees = stills(0, 1, 2, 3, 600, 601), [0, 50, 30, 120, 120, 120]
    found = events([items[i] for i in order], *[degrees[i] for i in order])
    assert found == [[0, 0, 0, 1, 2, 2][i] for i in order]
