"""`fit --detector`, which adds to a model."""

import shutil
from contextlib import closing

import pytest
import torch

from relevance_gpu import RelevanceDetector, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.review.session import Session


@pytest.fixture
def model(survey, encoder, tmp_path, monkeypatch):
    """A model of red and blue, with two answers. `more` holds other reds, and a new class."""
    monkeypatch.chdir(tmp_path)
    pipeline = RelevancePipeline(encoder, gpus=0).fit(survey / "examples", ["red"])
    run = pipeline.triage(survey / "today")
    run.answer(run.objects.to_pylist()[-2:], [True, False])
    pipeline.save("model")
    run.save("run")
    shutil.copytree(survey / "today/red", "more/Red")
    shutil.copytree(survey / "today/green", "more/green")
    return pipeline.detector


def add(*flags):
    main(["fit", "--detector", "model", "--out", "model", "--gpus", "0", *map(str, flags)])
    return RelevanceDetector.load("model")


def test_it_adds_examples_and_classes_and_keeps_every_answer(model, survey, tmp_path):
    added = add("--source", "more")
    assert (added.classes, added.relevant) == ([*model.classes, "green"], ["green", "red"])
    assert len(added.known) == len(model.known) + 12
    assert torch.equal(added.answered, model.answered) and len(added.answered) >= 2
    assert not list(tmp_path.glob("model.answered*"))
    with closing(Session(tmp_path / "run", gpus=0)) as session:
        rows = session.run.pictures.to_pylist()
    assert sum(row["answer"] is not None for row in rows) == len(added.answered)
    greens = [row for row in rows if row["id"].startswith("green") and not row["answer"]]
    assert {(row["bucket"], row["nearest_class"]) for row in greens} == {("ID_R", "green")}
    for source in ("more", survey / "examples"):
        assert len(add("--source", source).known) == len(added.known)


def test_a_list_of_relevant_classes_adds_to_those_that_matter(model):
    assert add("--source", "more", "--relevant", "blue").relevant == ["blue", "red"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "adds the examples in --source"),
        (["--source", "more", "--prompt", "a fox"], "fit again without it"),
        (["--source", "more", "--relevant", "grean"], "grean"),
    ],
)
def test_a_mistake_leaves_the_model_as_it_was(model, tmp_path, capsys, flags, words):
    before = (tmp_path / "model").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        add(*flags)
    assert words in capsys.readouterr().err and (tmp_path / "model").read_bytes() == before
