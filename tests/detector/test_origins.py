import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from relevance_gpu import InputError, RelevanceDetector
from relevance_gpu.detector.origins import SAME_BOX, Rows

corner, side = st.integers(0, 6), st.integers(1, 9)
origins = st.lists(st.tuples(st.integers(0, 2), corner, corner, side, side), min_size=1)


def as_origins(drawn):
    return torch.tensor([(key, x, y, x + w, y + h) for key, x, y, w, h in drawn])


@given(origins, origins)
def test_a_row_is_the_last_told_box_that_overlaps_it_in_its_picture(batch, told):
    batch, told = as_origins(batch), as_origins(told)
    same = box_iou(batch[:, 1:].double(), told[:, 1:].double()) >= SAME_BOX
    same &= (batch[:, :1] == told[:, 0]) & (batch[:, :1] != 0)
    found = Rows(torch.zeros(len(batch), 2), batch).last_in(Rows(torch.ones(len(told), 2), told))
    assert found.tolist() == ((same * torch.arange(1, len(told) + 1)).amax(1) - 1).tolist()


def test_answers_and_names_outlast_other_arithmetic(task, tmp_path):
    origins = torch.zeros(len(task.batch), 5, dtype=torch.int64)
    origins[:, 0] = torch.arange(len(origins)) + 1
    task.detector.add_feedback(task.batch[:2], [True, False], origins[:2])
    task.detector.add_class("new", task.batch[5:7], origins=origins[5:7]).save(tmp_path / "model")
    detector, again = RelevanceDetector.load(tmp_path / "model"), task.batch + 1e-4
    prepared = detector.prepare(again, origins)
    assert detector.answers(prepared)[:3].tolist() == [1, 0, -1]
    assert (detector.named_classes(prepared) >= 0).nonzero().tolist() == [[5], [6]]
    assert (detector.answers(again) == -1).all()

    detector.add_feedback(again[:1], [False], origins[:1])
    assert detector.knowledge().answers.tolist() == [False, False]
    assert detector.undo() and detector.undo() and (detector.named_classes(prepared) == -1).all()


def test_class_distances_are_the_transport_costs_of_unit_embeddings(world):
    known, labels = world.draw(["a0", "b0"], 12)
    detector = RelevanceDetector(clusters=3).fit(known, labels)
    prepared = detector.prepare(world.draw(["a1", "b1", "c0"], 12)[0])
    clusters = detector.triage(prepared).cluster
    points, known = (torch.nn.functional.normalize(x) for x in (prepared.points, known))
    exact = [
        [ot.solve_sample(points[clusters == c], part).value.sqrt() for part in known.split(12)]
        for c in range(3)
    ]
    found = detector.class_distances(prepared, clusters)
    torch.testing.assert_close(found, torch.tensor(exact), rtol=0.02, atol=0)


def test_a_scorer_is_chosen_by_name_or_by_naming_a_distance():
    assert RelevanceDetector(scorer="kin").settings == RelevanceDetector().settings
    assert RelevanceDetector(distance="kl").settings.scorer == "clusters"
    assert RelevanceDetector(scorer="clusters").settings.name == "wasserstein"
    with pytest.raises(InputError, match="Did you mean 'scene'"):
        RelevanceDetector(scorer="scenes")
