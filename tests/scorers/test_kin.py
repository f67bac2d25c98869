"""The default scorer. A verdict is the model's own, whatever else is on the card."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from relevance_gpu import InputError, RelevanceDetector, RelevancePipeline
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.stages.metrics import average_precision
from relevance_gpu.vocabulary.phrases import Words
from relevance_gpu.vocabulary.tree import things
from relevance_gpu.vocabulary.vocabulary import Vocabulary

LOOKS, MEANING = 128, 256
KIN = ["lynx", "badger", "wolf", "brown bear"]
OTHERS = ["roe deer", "wild boar", "hare", "crow", "hiker", "tractor", "bush"]
seeds = given(seed=st.integers(0, 1000))
quick = settings(max_examples=6)


@cache
def vectors(width):
    """One for each name: the sum of a step for each group above it."""
    steps = torch.randn(len(things()), width, generator=torch.Generator().manual_seed(width))
    return normalize(things().under.float() @ steps)


VOCABULARY = Vocabulary(things(), vectors(MEANING)[things().leaves])


class Card:
    """Rows as the default models give them: all animals look alike, and names are noisy."""

    def __init__(self, seed=0, names=True, blur=0.2):
        self.generator, self.names, self.blur = torch.Generator().manual_seed(seed), names, blur
        self.examples = self.draw(["red fox"], 10)[0]
        self.batch, self.labels = self.draw(["red fox", *KIN, *OTHERS], 12)
        self.kin = torch.from_numpy(np.isin(self.labels, KIN))

    def draw(self, words, count):
        places = np.repeat([things().find(word) for word in words], count)
        noise = torch.randn(len(places), LOOKS + MEANING, generator=self.generator)
        looks = vectors(LOOKS)[places] + 0.05 * noise[:, :LOOKS]
        meaning = vectors(MEANING)[places] + self.blur * noise[:, LOOKS:]
        return torch.cat([looks, meaning][: 1 + self.names], 1), np.repeat(words, count)

    def fit(self, label="fox", prompts=(), unwanted=(), encode=None, **settings):
        words = Words.of(VOCABULARY, encode, prompts, unwanted) if self.names else None
        return RelevanceDetector(**settings).fit(self.examples, [label] * 10, words=words)

    def found(self, detector):
        """The share of each kind that is relevant."""
        relevant = detector.triage(self.batch).relevant.numpy()
        return {word: relevant[self.labels == word].mean() for word in self.labels}


def alerts(detector, batch):
    return np.array(detector.triage(batch).bucket) == "OOD_R"


@quick
@seeds
@pytest.mark.parametrize("names", [True, False])
def test_company(names, seed):
    card = Card(seed, names)
    detector, kin = card.fit(), card.batch[card.kin]
    whole, alone = alerts(detector, card.batch)[card.kin], alerts(detector, kin)
    single = np.concatenate([alerts(detector, row[None]) for row in kin[::4]])
    assert whole.mean() > 0.8 and abs(whole.mean() - alone.mean()) <= 0.1 * (not names)
    assert (single != whole[::4]).mean() <= 0.1 * (not names)


def test_the_scene_scorer_lacks_that():
    card = Card(names=False)
    assert alerts(card.fit(scorer="scene"), card.batch[card.kin]).mean() < 0.6


@quick
@seeds
@pytest.mark.parametrize("names", [True, False])
def test_one_more_picture_a_split_card_and_a_watch(names, seed):
    card = Card(seed, names)
    detector, half = card.fit(), torch.rand(len(card.batch), generator=card.generator) < 0.5
    whole = detector.triage(card.batch)
    buckets, split = np.array(whole.bucket), np.empty(len(half), object)
    for part in (half, ~half):
        split[part] = detector.triage(card.batch[part]).bucket
    more = detector.triage(torch.cat([card.batch, card.draw(["tiger"], 1)[0]])).bucket[:-1]
    live = detector.triage(detector.prepare(card.batch, scene=detector.prepare(card.batch[half])))
    for other in (split, more, live.bucket):
        assert (buckets != other).mean() <= 0.02 * (not names)
    new = card.labels != "red fox"
    ranked = [average_precision(each.relevance[new], card.kin[new]) for each in (live, whole)]
    assert ranked[0] >= 0.97 * ranked[1]


@quick
@seeds
def test_order_and_copies(seed):
    card = Card(seed)
    detector, count = card.fit(), len(card.batch)
    rows = torch.cat([torch.randperm(count, generator=card.generator), torch.full((50,), 70)])
    plain, muddled = detector.triage(card.batch), detector.triage(card.batch[rows])
    assert muddled.bucket == [plain.bucket[row] for row in rows]
    torch.testing.assert_close(muddled.relevance, plain.relevance[rows], atol=1e-4, rtol=0)


@quick
@given(seed=st.integers(0, 1000), asked=st.sampled_from([*KIN, *OTHERS]), frames=st.integers(1, 9))
@pytest.mark.parametrize("names", [True, False])
def test_one_right_answer(names, seed, asked, frames):
    card = Card(seed, names)
    detector, row = card.fit(), card.draw([asked], 1)[0]
    before = alerts(detector, card.batch)[card.kin].mean()
    event = row + 0.02 * torch.randn(frames, row.shape[1], generator=card.generator)
    detector.add_feedback(event, [asked in KIN] * frames)
    assert alerts(detector, card.batch)[card.kin].mean() >= before - 0.05


def test_a_no_is_local_until_others_agree(monkeypatch):
    card = Card()
    wolf = card.draw(["wolf"], 1)[0]
    like = wolf + 0.01 * torch.randn(wolf.shape, generator=card.generator)
    detector = card.fit().add_feedback(wolf, [False])
    assert not detector.triage(like).relevant and card.found(detector)["lynx"] > 0.9
    agreed = card.fit().add_feedback(card.draw(["wolf", "coyote", "jackal"], 2)[0], [False] * 6)
    assert card.found(agreed)["wolf"] < 0.1
    monkeypatch.setattr(tuned, "LONE", -9)
    assert (
        sum(card.found(card.fit().add_feedback(wolf, [False])).values())
        < sum(card.found(detector).values()) - 0.5
    )


def test_answers_widen_the_kin():
    card = Card()
    detector = card.fit().add_feedback(
        card.draw(["moose", "zebra", "cow", "goat"], 1)[0], [True] * 4
    )
    found = card.found(detector)
    assert found["roe deer"] > 0.8 and found["tractor"] == 0


@quick
@given(seed=st.integers(0, 1000), unwanted=st.sampled_from(["a wolf", "canids", "a badger"]))
@pytest.mark.parametrize("prompts", [[], ["an animal"]])
def test_a_negative_prompt_never_raises_anything(prompts, seed, unwanted):
    card = Card(seed, blur=0.1)
    before, after = (card.fit("fox", prompts, said).triage(card.batch) for said in ([], [unwanted]))
    assert (after.relevance <= before.relevance + 1e-6).all()
    assert after.relevant[card.labels == ("badger" if "badger" in unwanted else "wolf")].sum() <= 3


@pytest.mark.parametrize(
    ("label", "prompts", "sought", "relevant"),
    [
        ("fox", [], ["carnivores"], KIN),
        ("class_3", [], ["carnivores"], KIN),
        ("fox", ["canids"], ["canids"], ["wolf"]),
        ("fox", ["a mammal"], ["mammals"], [*KIN, "roe deer", "wild boar", "hare"]),
        ("fox", ["a vehicle"], ["carnivores", "vehicles"], [*KIN, "tractor"]),
    ],
)
def test_the_width_is_said(label, prompts, sought, relevant):
    card = Card(blur=0.1)
    detector = card.fit(label, prompts)
    assert detector.looking_for() == sought
    assert {word for word, share in card.found(detector).items() if share > 0.5} == {
        "red fox",
        *relevant,
    }


def test_a_prompt_with_a_condition_and_one_with_no_name():
    card, generator = Card(blur=0.05), torch.Generator().manual_seed(1)
    red, cairn = normalize(torch.randn(2, MEANING, generator=generator))
    tractor = vectors(MEANING)[things().find("tractor")]

    def encode(captions):
        return torch.stack(
            [cairn if "cairn" in c else tractor + 0.5 * red * ("red" in c) for c in captions]
        )

    rows = card.draw(["tractor", "tractor", "hiker", "bush"], 5)[0]
    rows[:5, LOOKS:] += 0.5 * red
    rows[10:15, LOOKS:] += 0.5 * red
    rows[15:, LOOKS:] += 1.2 * cairn
    detector = card.fit(prompts=["a red tractor", "a cairn"], encode=encode)
    assert detector.triage(rows).relevant.tolist() == [True] * 5 + [False] * 10 + [True] * 5


def test_an_irrelevant_class_stays_so_under_a_wider_prompt():
    card = Card(blur=0.1)
    known, labels = card.draw(["red fox", "wild boar"], 10)
    words = Words.of(VOCABULARY, None, ["an animal"])
    found = card.found(RelevanceDetector(keep=0.3).fit(known, labels, ["red fox"], words=words))
    assert found["wild boar"] == 0 and found["roe deer"] == 1


def test_where_names_fail_looks_decide():
    card = Card(blur=30)  # as in thermal pictures
    detector = card.fit()
    assert detector.looking_for() == ["whatever looks like 'fox'"]
    found = card.found(detector)
    assert found["wolf"] == 1 and found["tractor"] == found["hiker"] == 0


def test_names_tell_a_known_class_from_kin_that_look_the_same():
    card = Card(blur=0.1)
    foxes, wolves, people = (card.draw([word], 40)[0] for word in ("red fox", "wolf", "hiker"))
    wolves[:, :LOOKS] = people[:, :LOOKS] = foxes[:, :LOOKS]
    assert card.fit().triage(foxes).unknown.float().mean() < 0.3
    assert card.fit().triage(wolves).unknown.float().mean() > 0.9
    assert card.fit(keep=1 - 1e-12).triage(people).unknown.all()  # never an animal class


def test_a_few_examples_do_not_take_in_their_kin(monkeypatch):
    def kin_called_known():
        shares = []
        for card in map(Card, range(12)):
            words, few = Words(VOCABULARY), card.draw(["red fox", "badger", "lynx"], 1)[0]
            found = RelevanceDetector().fit(few, ["animal"] * 3, words=words).triage(card.batch)
            shares.append(1 - found.unknown[card.kin].float().mean())
        return np.mean(shares)

    strict = kin_called_known()
    monkeypatch.setattr(tuned, "ENOUGH", 1e-3)
    assert strict < kin_called_known()


def test_a_namesake_in_the_same_picture_as_its_class_is_known():
    card = Card(blur=0.05)
    fox, wolf = card.examples[0], card.draw(["wolf"], 1)[0][0]
    odd = torch.cat([wolf[:LOOKS], fox[LOOKS:]])  # named a fox, but it does not look like one

    def objects(rows, ids):
        looks, meaning = rows.split([LOOKS, MEANING], 1)
        items = [Item(id_, "fox", box=(n, 0, n + 1, 1)) for n, id_ in enumerate(ids)]
        return Objects(looks, items, setting=looks, meaning=meaning, vocabulary=VOCABULARY)

    pipeline = RelevancePipeline(detector={"keep": 0.6}).fit(objects(card.examples, "abcdefghij"))
    rows = pipeline.triage(objects(torch.stack([fox, odd, wolf, odd]), "xxxy")).objects.sort_by(
        "left"
    )
    assert rows["bucket"].to_pylist() == ["ID_R", "ID_R", "OOD_R", "OOD_R"]


def test_like_objects_pool_their_evidence():
    card = Card(blur=0.5)
    detector, new = card.fit(), card.labels != "red fox"
    together, alone = (detector.triage(card.batch, independent=each) for each in (False, True))
    gain = [average_precision(each.relevance[new], card.kin[new]) for each in (together, alone)]
    assert gain[0] > gain[1] + 0.02 and together.bucket == alone.bucket


def test_a_model_with_names_is_saved_whole(tmp_path):
    card = Card()
    detector = card.fit("fox", ["a bird"], ["a wolf"]).add_feedback(card.batch[20:21], [False])
    detector.add_class("tractor", card.draw(["tractor"], 4)[0]).save(tmp_path / "model")
    loaded = RelevanceDetector.load(tmp_path / "model")
    assert loaded.triage(card.batch).relevance.equal(detector.triage(card.batch).relevance)
    assert loaded.looking_for() == ["carnivores", "land vehicles", "birds"]
    with pytest.raises(InputError, match="need the default scorer"):
        card.fit(scorer="scene")


@pytest.mark.parametrize(
    ("encoder", "count", "settings", "lenient"),
    [
        ("dinov2-small", 10, {}, True),
        ("clip", 10, {}, False),
        ("dinov2-small", 3, {}, False),
        ("dinov2-small", 10, {"keep": 0.8}, False),
    ],
)
def test_one_burst_of_examples_does_not_make_its_class_new(encoder, count, settings, lenient):
    card = Card()

    def frames(count, noise):
        return card.examples[0] + noise * torch.randn(
            count, LOOKS + MEANING, generator=card.generator
        )

    looks, meaning = frames(count, 0.002).split([LOOKS, MEANING], 1)
    items, named = [Item(str(n), "fox") for n in range(count)], {"name": encoder}
    burst = Objects(looks, items, encoder=named, meaning=meaning, vocabulary=VOCABULARY)
    detector = RelevancePipeline(detector=settings).fit(burst).detector
    new = detector.triage(frames(30, 0.01)).unknown.float().mean()
    assert new == 0 if lenient else new > 0.3
    assert detector.triage(card.batch).unknown[card.kin].all()


def test_a_class_that_is_called_by_its_kins_name_is_recognised_like_any_other():
    card, words = Card(blur=0.03), ["red fox", "wild boar", "crow", "tractor", "hiker"]
    (examples, labels), (batch, truth) = card.draw(words, 20), card.draw(words, 40)
    labels = np.where(labels == "red fox", "wolf", labels)
    detector = RelevanceDetector().fit(examples, labels, words=Words.of(VOCABULARY, None, (), ()))
    assert detector.triage(batch).unknown[truth == "red fox"].float().mean() < 0.4
