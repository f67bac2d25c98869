"""One name for each object: the narrowest that is likely enough."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from relevance_gpu.vocabulary.tree import NONE, Name, Tree, with_article
from relevance_gpu.vocabulary.vocabulary import TextEncoder, Vocabulary, embed_phrases

LIKELY = 0.35
"""A name needs more than this probability, or else its group's is given."""
CAUTION = 0.85
"""The logits are scaled by this, since a crop is less clear than the encoder's photographs."""
_ROWS_AT_ONCE = 8192


def name_objects(words: Vocabulary, meaning: Tensor) -> tuple[list[str], Tensor]:
    """Each object's name, and its probability [N]. If no name is likely, the likeliest root."""
    tree, device = words.tree, words.texts.device
    lines = [list(tree.above(place)) for place in range(len(tree))]
    offered = [not any(tree.names[group].whole for group in line[1:]) for line in lines]
    depth = torch.tensor([len(line) for line in lines], device=device)
    depth = depth * torch.tensor(offered, device=device)
    parents = torch.tensor([name.parent for name in tree.names], device=device)
    places, chances = [], []
    for tile in meaning.split(_ROWS_AT_ONCE):
        chance = (CAUTION * words.logits(tile.to(device))).softmax(1) @ words.members
        best = _narrowest(chance, depth, parents)
        places += best[:, 0].tolist()
        chances.append(chance.gather(1, best)[:, 0].clamp_max(1))
    return [tree.names[place].word for place in places], torch.cat(chances)


def _narrowest(chance: Tensor, depth: Tensor, parents: Tensor) -> Tensor:
    """From the likeliest root, go down to the likeliest member for as long as it is likely."""
    best = (chance * (depth == 1)).argmax(1, keepdim=True)
    for level in range(2, int(depth.max()) + 1):
        likeliest, member = (chance * ((parents == best) & (depth == level))).max(1, keepdim=True)
        best = torch.where(likeliest > LIKELY, member, best)
    return best


@dataclass(frozen=True, eq=False, kw_only=True)
class _Narrowed(Vocabulary):
    """Each root keeps its probability in the `whole`, so an unlisted animal is still no person."""

    whole: Vocabulary

    def logits(self, meaning: Tensor) -> Tensor:
        own, roots = super().logits(meaning), _roots(self)
        whole = _by_root(self.whole.logits(meaning), _roots(self.whole))
        return own + (whole - _by_root(own, roots)) @ roots.T


def _roots(words: Vocabulary) -> Tensor:
    """[leaves, roots]: 1 at each leaf's root."""
    return words.members[:, [name.parent == NONE for name in words.tree.names]]


def _by_root(logits: Tensor, roots: Tensor) -> Tensor:
    return torch.stack([(logits + root.log()).logsumexp(1) for root in roots.T], 1)


def with_checklist(words: Vocabulary, listed: Sequence[str], encode: TextEncoder) -> Vocabulary:
    """The vocabulary in which, under each root that the list touches, only its names are left.

    So a list of a region's animals leaves people and vehicles as they were. A listed name keeps
    the user's spelling, in lower case. One that the tree lacks joins its nearest leaf's group.
    """
    tree, texts = words.tree, dict(zip(words.tree.leaves, words.texts, strict=True))
    names, chosen = list(tree.names), set()
    for word in dict.fromkeys(" ".join(w.replace("_", " ").lower().split()) for w in listed):
        if (place := tree.find(word)) == NONE:
            text = embed_phrases([with_article(word)], encode)[0].to(words.texts)
            if (kind := tree.find_kind(word)) == NONE:
                kind = tree.leaves[int((words.texts @ text).argmax())]
            place, texts[len(names)] = len(names), text
            names.append(Name(word, names[kind].parent if names[kind].phrase else kind, word))
        names[place] = replace(names[place], word=word)
        chosen.add(place)

    tree = Tree(tuple(names))
    holding = {group for place in chosen for group in [*tree.above(place)][1:]}
    touched, new_places = {tree.root_of(place) for place in chosen}, {NONE: NONE}
    kept: list[Name] = []
    for place, name in enumerate(names):
        listed_above = not chosen.isdisjoint(tree.above(place))
        if listed_above or place in holding or tree.root_of(place) not in touched:
            whole = place not in holding and (name.whole or place in chosen)
            new_places[place] = len(kept)
            kept.append(replace(name, parent=new_places[name.parent], whole=whole))
    left = torch.stack([texts[leaf] for leaf in tree.leaves if leaf in new_places])
    return _Narrowed(Tree(tuple(kept)), left, words.encoder, whole=words)
