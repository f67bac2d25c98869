import numpy as np

from relevance_gpu.finders.tracks import Tracker

FOX, DEER, SCENE, OTHER_SCENE = np.eye(4)


def follow(*pictures, clocks=None, continuous=True, scenes=None):
    """Each picture is a list of (look, left); a box is 50 px wide."""
    tracker, found = Tracker(), []
    for number, things in enumerate(pictures):
        boxes = [(left, 0, left + 50, 50) for _, left in things]
        looks = np.reshape([look for look, _ in things], (-1, 4))
        scene, clock = scenes[number] if scenes else SCENE, clocks[number] if clocks else None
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


def test_stills_are_linked_only_within_a_burst():
    found = follow(*[[(FOX, 0)]] * 4, clocks=[0, 2, 600, 601], continuous=False)
    assert found == [[0], [0], [1], [1]]


def test_without_a_clock_only_neighbours_of_one_scene_are_linked():
    assert follow([(FOX, 0)], [(FOX, 9)], [], [(FOX, 9)], continuous=False) == [[0], [0], [], [1]]
    assert follow(*[[(FOX, 0)]] * 2, continuous=False, scenes=[SCENE, OTHER_SCENE]) == [[0], [1]]
