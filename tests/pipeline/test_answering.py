"""A run that is answered step by step keeps work between the steps, and must not show it."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from relevance_gpu import RelevanceDetector
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector.origins import SAME_BOX, Rows
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline.answered import with_answered
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.ranking import _by_relevance
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.scorers.relevance import answers
from relevance_gpu.store.results import NO
from relevance_gpu.store.run import StoredRun
from relevance_gpu.vocabulary.phrases import Words
from relevance_gpu.vocabulary.tree import things
from relevance_gpu.vocabulary.vocabulary import Vocabulary

ROWS = 120
seeds = given(seed=st.integers(0, 1000))


def season(generator):
    """Bursts of three pictures with two objects each, and a model that knows foxes."""
    tree = things()
    words = Vocabulary(tree, normalize(torch.randn(len(tree.leaves), 64, generator=generator)))
    names = [tree.leaves.index(tree.find(word)) for word in ("red fox", "wolf", "crow", "tractor")]
    events = torch.arange(ROWS) // 6 * 2 + torch.arange(ROWS) % 2
    kinds = torch.cat([torch.zeros(10, dtype=torch.int64), events % len(names)])
    rows = words.texts[names][kinds].repeat(1, 3)
    rows += 0.1 * torch.randn(rows.shape, generator=generator)
    detector = RelevanceDetector(views=2)
    detector.fit(rows[:10], ["fox"] * 10, words=Words.of(words, None, (), ()))
    items = [
        Item(str(n // 2), box=(n % 2 * 9, 0, n % 2 * 9 + 9, 9), content=f"{1 + n // 2:016x}")
        for n in range(ROWS)
    ]
    looks, setting, meaning = rows[10:].chunk(3, 1)
    batch = Objects(looks, items, setting=setting, meaning=meaning, vocabulary=words)
    return StoredRun.of(batch, events, {}), detector


def test_any_answers_names_and_undos_give_what_a_fresh_start_gives(monkeypatch):
    monkeypatch.setattr(answers, "_LANDMARKS", 24)  # so that landmarks also come and go

    @settings(max_examples=4)
    @seeds
    def check(seed):
        stored, detector = season(torch.Generator().manual_seed(seed))
        run, random = ScoredRun(stored, ModelFiles(detector)), np.random.default_rng(seed)
        for step in random.choice(["yes", "no", "undo", "name"], 10, p=[0.35, 0.35, 0.2, 0.1]):
            rows = random.choice(ROWS, random.integers(1, 4), replace=False)
            if step == "undo":
                detector.undo()
            elif step == "name":
                detector.add_class("wolf", stored.embeddings[rows], True, stored.origins[rows])
            else:
                run.answer_rows(rows, step == "yes")
            monkeypatch.setattr(answers, "_WORTH_KEEPING", 0)
            kept = run.results
            monkeypatch.setattr(answers, "_WORTH_KEEPING", ROWS + 1)
            fresh = ScoredRun(stored, ModelFiles.of_state(detector.get_extra_state())).results
            for name in ("relevance", "bucket", "answer", "answer_class", "nearest_class"):
                ours, theirs = (getattr(r, name)[r.entry_of] for r in (kept, fresh))
                np.testing.assert_allclose(ours, theirs, atol=2e-5, err_msg=name)
            assert sorted(stored.event[kept.row[kept.alert]]) == sorted(
                stored.event[fresh.row[fresh.alert]]
            )

    check()


def test_an_answer_reads_the_batch_only_for_what_is_new(monkeypatch):
    monkeypatch.setattr(answers, "_WORTH_KEEPING", 0)
    stored, detector = season(torch.Generator().manual_seed(0))
    run, read, local = ScoredRun(stored, ModelFiles(detector)), [], answers._local
    run.answer_rows(np.arange(0, 60, 7), True)
    before = run.results.relevance
    monkeypatch.setattr(answers, "_local", lambda a, b, w: read.append((a, b)) or local(a, b, w))
    run.answer_rows(np.array([99]), True)
    assert not np.array_equal(run.results.relevance, before)
    assert [len(b) for a, b in read if len(a) == ROWS] == [1]


@seeds
def test_the_order_is_that_of_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    relevance = random.choice(np.float32([0, -0.0, 1, 1e-30, *random.random(5)]), 50)
    told = random.integers(-9, 9, 50).clip(-1)
    expected = sorted(range(50), key=lambda row: (-relevance[row], -told[row]))
    assert _by_relevance(relevance, told).tolist() == expected


@seeds
def test_the_last_word_on_a_row_is_that_of_a_search_through_every_pair(seed):
    generator = torch.Generator().manual_seed(seed)

    def some(count):
        points = torch.randint(30, (count, 1), generator=generator).float()
        picture, left = torch.randint(-2, 3, (2, count), generator=generator)
        return Rows(points, torch.stack([picture, left, 0 * left, left + 9, 0 * left + 9], 1))

    rows, told = some(20), some(8)
    same = (rows.origins[:, :1] == told.origins[:, 0]) & (rows.origins[:, :1] != 0)
    same &= iou(rows.origins[:, 1:].tolist(), told.origins[:, 1:].tolist()) >= SAME_BOX
    same |= rows.points == told.points.T
    assert torch.equal(rows.last_in(told), (same * torch.arange(1, 9)).amax(1) - 1)


def test_an_answer_with_no_origin_survives_another_processors_rounding():
    stored, detector = season(torch.Generator().manual_seed(0))
    rounded, alike = stored.embeddings[3] * (1 + 3e-7), stored.embeddings[4] + 1e-3
    detector.add_feedback(torch.stack([rounded, alike]), [False, False])
    run = ScoredRun(with_answered(stored, detector), ModelFiles(detector))
    assert np.flatnonzero(run.answers == NO).tolist() == [1, 3, 5]  # its event
