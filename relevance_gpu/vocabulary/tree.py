"""The tree of names: lynx, under cat, under carnivore, under animal."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, Self

import torch
from torch import Tensor

NONE = -1

_ENTRY = re.compile(r"([*!+]*)([^(]+?)(?: \((.+)\))?")
_LEADS = ("a", "an", "the", "any", "some", "all", "other", "wild", "photo", "picture", "kind", "of")
_PLURALS = {"mouse": "mice", "goose": "geese", "man": "men", "woman": "women", "ox": "oxen"}
_PLURALS |= {"person": "people", "child": "children", "wolf": "wolves", "calf": "calves"}
_IRREGULAR = {many: one for one, many in _PLURALS.items()}
_NO_PLURAL = (
    *("deer", "sheep", "fish", "craft", "fowl", "furniture", "infrastructure", "ware"),
    *("clothing", "equipment", "food", "litter", "scenery", "es"),
)
_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"))


@dataclass(frozen=True)
class Name:
    word: str
    parent: int = NONE
    """Its group's place in the tree, which is before its own."""
    phrase: str = ""
    """What the encoder reads. A group has none: its probability is that of its members."""
    synonyms: tuple[str, ...] = ()
    kin: bool = False
    """Whether its members count as each other's kin, unless the user says otherwise."""
    whole: bool = False
    """Whether an object is given this name rather than that of one of its members."""
    common: bool = False
    """Whether its members are likelier than other names, before the object is seen."""


@dataclass(frozen=True)
class Tree:
    names: tuple[Name, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the format that `things.txt` describes."""
        names: list[Name] = []
        groups: list[int] = []
        for line in text.splitlines():
            if line.strip() and not line.startswith("#"):
                del groups[(len(line) - len(line.lstrip())) // 2 :]
                group, _, members = line.strip().partition(": ")
                names.append(replace(_name(group, groups[-1] if groups else NONE), phrase=""))
                groups.append(len(names) - 1)
                names += [_name(m, groups[-1]) for m in re.split(r", (?![^(]*\))", members) if m]
        return cls(tuple(names))

    def to_json(self) -> list[list[Any]]:
        return [[*vars(name).values()] for name in self.names]

    @classmethod
    def from_json(cls, stored: list[list[Any]]) -> Self:
        return cls(tuple(replace(Name(*row), synonyms=tuple(row[3])) for row in stored))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def leaves(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if name.phrase]

    @cached_property
    def groups(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if not name.phrase]

    @cached_property
    def under(self) -> Tensor:
        """[names, names]: whether the row's name is the column's, or lies under it."""
        under = torch.eye(len(self), dtype=torch.bool)
        for place, name in enumerate(self.names):
            if name.parent != NONE:
                under[place] |= under[name.parent]
        return under

    def above(self, place: int) -> Iterator[int]:
        """A name, and then each group that holds it, from the narrowest."""
        while place != NONE:
            yield place
            place = self.names[place].parent

    def holds(self, group: int, place: int) -> bool:
        return group in self.above(place)

    def root_of(self, place: int) -> int:
        return [*self.above(place)][-1]

    def kin_of(self, place: int) -> int:
        """The group of a name's usual kin. A name that is wider than that is its own."""
        return next((group for group in self.above(place) if self.names[group].kin), place)

    def find(self, text: str) -> int:
        """The name that `text` is, in any case or number and after any article, or else NONE."""
        words = _words(text)
        while words:
            for last in _singulars(words[-1]):
                if (place := self._places.get(" ".join([*words[:-1], last]))) is not None:
                    return place
            if words.pop(0) not in _LEADS:
                break
        return NONE

    def find_kind(self, text: str) -> int:
        """As `find`, or else the name that `text` ends in: an `iberian_lynx_2` is a lynx."""
        words = _words(text)
        places = (self.find(" ".join(words[start:])) for start in range(len(words)))
        return next((place for place in places if place != NONE), NONE)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {
            " ".join(_words(word)): place
            for place, name in enumerate(self.names)
            for word in (name.word, *name.synonyms)
        }


def with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def plural(word: str) -> str:
    head, joint, rest = re.split(r"( of |$)", word, maxsplit=1)
    if " or " in head:
        return " or ".join(map(plural, head.split(" or ")))
    if head.endswith(_NO_PLURAL) or head in _PLURALS:
        return _PLURALS.get(head, word)
    ending = re.sub(r"(?<![aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", head))
    return f"{ending}s{joint}{rest}"


@cache
def things() -> Tree:
    """The tree that comes with the package."""
    return Tree.parse(files(__package__).joinpath("things.txt").read_text(encoding="utf-8"))


@cache
def kind_of(name: str | None) -> str | None:
    """The top group of an object's name, such as animal or person, if the package's tree has it."""
    place = things().find(name or "")
    return None if place == NONE else things().names[things().root_of(place)].word


def _name(entry: str, parent: int) -> Name:
    match = _ENTRY.fullmatch(entry)
    assert match, entry
    word, *synonyms = match[2].split("/")
    return Name(
        word, parent, match[3] or word, tuple(synonyms), *(mark in match[1] for mark in "*!+")
    )


def _words(text: str) -> list[str]:
    """`RedFox`, `red_fox` and `02-red fox` are all the same two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", text))
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _singulars(word: str) -> list[str]:
    stems = [word.removesuffix(end) + new for end, new in _ENDINGS if word.endswith(end)]
    return [word, _IRREGULAR.get(word, word), *stems]
