import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu.finders.tracks import Tracker

FOX, DEER, SCENE, OTHER_SCENE = np.eye(4)


def follow(*pictures, clocks=None, continuous=True, scenes=None):
    """Each picture is a list of (look, left); a box is 50 px wide."""
    tracker, found = Tracker(), []
    for number, things in enumerate(pictures):
        boxes = [(left, 0, left + 50, 50) for _, left in things]
        looks = np.reshape([look for look, _ in things], (-1, 4))
        scene, clock = (
            scenes[number] if scenes else SCENE,
            clocks[number] if clocks is not None else None,
        )
        found.append(tracker.link(boxes, looks, scene, clock, continuous))
    return found


def test_one_animal_is_one_track_however_long_it_walks():
    assert follow(*[[(FOX, 40 * step)] for step in range(100)]) == [[0]] * 100


def test_two_alike_that_pass_together_stay_two_in_whatever_order_they_are_listed():
    pictures = [[(FOX, 20 * step), (FOX, 20 * step + 70)][:: (-1) ** step] for step in range(4)]
    assert follow(*pictures) == [[0, 1], [1, 0], [0, 1], [1, 0]]


def test_two_alike_that_cross_keep_their_own_tracks():
    assert (
        follow(*[[(FOX, 40 * step), (FOX, 220 - 40 * step)] for step in range(6)]) == [[0, 1]] * 6
    )


def test_another_kind_in_the_same_place_is_another_track():
    assert follow([(FOX, 0)], [(DEER, 0)]) == [[0], [1]]


def test_one_that_enters_as_another_leaves_is_another_track():
    assert follow([(FOX, 400)], [(FOX, 500)], [(FOX, 0)]) == [[0], [0], [1]]


def test_a_track_outlasts_two_pictures_behind_a_tree_but_not_three():
    assert follow([(FOX, 0)], [], [], [(FOX, 30)])[-1] == [0]
    assert follow([(FOX, 0)], [], [], [], [(FOX, 30)])[-1] == [1]


def test_at_a_high_frame_rate_a_short_gap_is_measured_in_seconds():
    pictures = [[(FOX, 0)], *[[]] * 9, [(FOX, 30)]]
    assert follow(*pictures, clocks=np.arange(11) / 5 + 1)[-1] == [0]
    assert follow(*pictures, clocks=np.arange(11) + 1)[-1] == [1]


def test_one_that_lingers_is_waited_for_in_its_spot_alone():
    before, clocks = [[(FOX, 0)]] * 5 + [[]] * 10, np.arange(16) + 1
    assert follow(*before, [(FOX, 5)], clocks=clocks)[-1] == [0]
    assert follow(*before, [(FOX, 60)], clocks=clocks)[-1] == [1]


@given(st.lists(st.integers(-900, 900), min_size=1, max_size=6))
def test_things_keep_their_tracks_however_the_camera_jumps(jumps):
    things = [(FOX, 0), (DEER, 170), (FOX, 410), (DEER, 900)]
    pictures = [[(look, left + at) for look, left in things] for at in np.cumsum([0, *jumps])]
    assert follow(*pictures) == [[0, 1, 2, 3]] * len(pictures)


def test_a_thing_that_is_half_out_of_the_picture_keeps_its_track():
    bumper = np.array([0.2, 0.96**0.5, 0, 0])
    for bottom, expected in ((20, [0]), (100, [1])):  # as unlike at the same size, it is another
        tracker = Tracker()
        tracker.link([(0, 0, 50, 100)], FOX[None], SCENE, 0, True)
        assert tracker.link([(0, 0, 50, bottom)], bumper[None], SCENE, 1, True) == expected


def test_stills_are_linked_only_within_a_burst():
    found = follow(*[[(FOX, 0)]] * 4, clocks=[0, 2, 600, 601], continuous=False)
    assert found == [[0], [0], [1], [1]]


def test_without_a_clock_only_neighbours_of_one_scene_are_linked():
    assert follow([(FOX, 0)], [(FOX, 9)], [], [(FOX, 9)], continuous=False) == [[0], [0], [], [1]]
    assert follow(*[[(FOX, 0)]] * 2, continuous=False, scenes=[SCENE, OTHER_SCENE]) == [[0], [1]]
