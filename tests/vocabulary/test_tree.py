from collections import Counter

import numpy as np
import pytest
import torch
from scipy.special import softmax

from relevance_gpu.vocabulary import vocabulary
from relevance_gpu.vocabulary.naming import name_objects, with_checklist
from relevance_gpu.vocabulary.phrases import understood
from relevance_gpu.vocabulary.tree import NONE, Tree, plural, things
from relevance_gpu.vocabulary.vocabulary import Vocabulary

SMALL = Tree.parse("""
animal
  *carnivore
    cat: lynx, puma/cougar
    !dog: collie, poodle
  *bird: crane (crane, the bird)
+person: walker
""")
WORDS = Vocabulary(SMALL, torch.eye(6))


def word(place):
    return None if place == NONE else things().names[place].word


def test_each_word_means_one_thing_and_each_group_has_members():
    tree = things()
    words = Counter(w for name in tree.names for w in (name.word, *name.synonyms))
    assert max(words.values()) == 1 and all(w == w.lower().strip() for w in words)
    assert all(tree.find(name.word) == place for place, name in enumerate(tree.names))
    assert all(
        tree.find(plural(tree.names[group].word)) == group
        for group in tree.groups
        if " or " not in word(group) and " of " not in word(group)
    )
    assert tree.under[tree.leaves].any(0).all()
    assert Tree.from_json(tree.to_json()) == tree


@pytest.mark.parametrize(
    ("label", "name", "kin"),
    [
        ("Foxes", "fox", "carnivore"),
        ("03_IberianLynx", "lynx", "carnivore"),
        ("wild_pig", "wild boar", "hoofed animal"),
        ("wolves", "wolf", "carnivore"),
        ("buses", "bus", "land vehicle"),
        ("vehicle", "vehicle", "vehicle"),
        ("class_3", None, None),
        ("", None, None),
    ],
)
def test_a_label_as_people_write_it(label, name, kin):
    place = things().find_kind(label)
    assert word(place) == name and (kin is None or word(things().kin_of(place)) == kin)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("A vehicle", [("vehicle", True)]),
        ("a photo of a wild carnivore", [("carnivore", True)]),
        ("cats, dogs and owls", [("cat", True), ("dog", True), ("owl", True)]),
        ("a red tractor", [("tractor", False)]),
        ("a person carrying a rifle", [("person", False)]),
        ("a running dog", [("dog", False)]),
        ("a cairn", [(None, False)]),
    ],
)
def test_what_a_prompt_asks_for(prompt, expected):
    assert [(word(p.place), p.exact) for p in understood(prompt, things())] == expected


def test_a_groups_probability_is_the_sum_of_its_members():
    meaning = 1 + 0.02 * torch.randn(5, 6, generator=torch.Generator().manual_seed(0))
    cosines = (meaning / meaning.norm(dim=1, keepdim=True)).numpy()
    leaves = softmax(100 * cosines + np.array([0, 0, 0, 0, 0, vocabulary.COMMON]), 1)
    found = WORDS.logits(meaning).softmax(1) @ WORDS.members
    np.testing.assert_allclose(found[:, SMALL.find("carnivore")], leaves[:, :4].sum(1), rtol=1e-3)
    np.testing.assert_allclose(found[:, SMALL.find("person")], leaves[:, 5], rtol=1e-3)


def test_a_name_climbs_the_tree_when_it_is_unsure():
    meaning = torch.tensor(
        [[1, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0.0]]
    )
    names, chances = name_objects(WORDS, meaning)
    assert names == ["lynx", "dog", "cat", "carnivore"]
    assert chances.tolist() == pytest.approx([1, 1, 2 / 3, 2 / 3], abs=1e-3)


def test_a_checklist_leaves_its_names_and_the_other_roots():
    def encode(captions):
        return torch.tensor([[0, 0, 0, 0, 1, 0.0]] * len(captions))

    listed = with_checklist(WORDS, ["Cougar", "collie", "hoopoe"], encode)
    meaning = torch.eye(6) + torch.tensor([0, 0.5, 0, 0, 0, 0])
    names = name_objects(listed, meaning)[0]
    assert names == ["cougar", "cougar", "collie", "cougar", "hoopoe", "walker"]
    assert listed.tree.holds(listed.tree.find("bird"), listed.tree.find("hoopoe"))


def test_an_animal_that_is_not_listed_stays_an_animal():
    lynx = torch.tensor([[1, 0, 0, 0, 0, 0.1]])  # it is more like a person than like a crane
    assert name_objects(with_checklist(WORDS, ["crane"], None), lynx)[0] == ["crane"]
