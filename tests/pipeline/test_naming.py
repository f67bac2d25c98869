"""Names through the pipeline, with a small encoder for which each colour is an animal."""

import csv
import json
import logging
import shutil

import numpy as np
import pytest
import timm
import torch
from timm.models._hub import save_for_hf

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.encoders.base import Encoder
from relevance_gpu.pipeline.naming import read_checklist
from relevance_gpu.pipeline.search import Search

ANIMALS = {"red": "fox", "orangered": "lynx", "green": "moose", "blue": "owl"}


@pytest.fixture
def namer(survey, tmp_path, monkeypatch):
    """A second encoder, which reads text. It knows the four animals, and no other word."""
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(1)
    save_for_hf(
        timm.create_model("test_vit"), folder := tmp_path / "namer", safe_serialization=True
    )
    rows = RelevancePipeline(folder).embed(survey / "today")
    colours = np.array([item.id.split("/")[0] for item in rows.items])
    means = torch.stack([rows.looks[colours == colour].mean(0) for colour in ANIMALS])
    texts = dict(zip(ANIMALS.values(), torch.linalg.pinv(means).T, strict=True))

    def embed_text(_, phrases):
        found = (next((texts[w] for w in texts if f" {w}" in p), -means[0]) for p in phrases)
        return torch.stack([*found])

    monkeypatch.setattr(Encoder, "embed_text", embed_text)
    monkeypatch.setattr(Encoder, "reads_text", property(lambda self: self.name == str(folder)))
    return str(folder)


@pytest.fixture
def foxes(survey, tmp_path):
    return shutil.copytree(survey / "examples" / "red", tmp_path / "examples" / "fox").parent


@pytest.fixture
def pipeline(encoder, namer, foxes):
    return RelevancePipeline(encoder, namer=namer).fit(foxes)


def by_colour(rows, column):
    found = {colour: set() for colour in ANIMALS}
    for row in rows:
        found[row["id"].split("/")[0]].add(row[column])
    return {
        colour: values.pop() if len(values) == 1 else values for colour, values in found.items()
    }


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_fit_says_what_it_looks_for_and_triage_names_each_object(
    encoder, namer, foxes, survey, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    model, out = str(tmp_path / "model"), tmp_path / "run"
    main(["fit", "--source", str(foxes), "--encoder", encoder, "--namer", namer, "--out", model])
    assert "Looking for carnivores. Say otherwise with --prompt." in caplog.text
    main(["triage", "--detector", model, "--source", str(survey / "today"), "--out", str(out)])
    for rows in map(table, (out / "results.csv", out / "objects.csv")):
        assert by_colour(rows, "name") == ANIMALS
        assert all(0.5 < float(row["name_confidence"]) <= 1 for row in rows)
    buckets = by_colour(rows, "bucket")
    assert [buckets[colour] for colour in ("orangered", "green", "blue")] == [
        "OOD_R",
        *["OOD_I"] * 2,
    ]
    hits = Search([out]).like_words("a moose", 6)
    assert {hit.item.id.split("/")[0] for hit in hits} == {"green"}


def test_words_alone_find_a_batch_that_holds_nothing_else(encoder, namer, survey, tmp_path):
    pipeline = RelevancePipeline(encoder, namer=namer).fit(None, prompts=["a bird"])
    assert set(pipeline.triage(survey / "today" / "blue").pictures["bucket"].to_pylist()) == {
        "OOD_R"
    }
    assert not pipeline.triage(survey / "today" / "green").results.alert.any()
    frames = [survey / "today" / colour / "0.png" for colour in ("blue", "green")]
    first, second = pipeline.watch(frames, tmp_path / "live")
    assert [alert["name"] for alert in first] == ["owl"] and not second
    assert json.loads((tmp_path / "live" / "alerts.jsonl").read_text())["name_confidence"] > 0.5


def test_a_checklist_changes_the_names_and_no_verdict(pipeline, survey, tmp_path):
    (listed := tmp_path / "region.txt").write_text("Lynx\nOwl\nmoose\nbadger\n")
    every, few = (pipeline.triage(survey / "today", names=n).pictures for n in (None, listed))
    assert set(few["name"].to_pylist()) <= {
        "lynx",
        "owl",
        "moose",
        "badger",
        "carnivore",
        "animal",
        "mammal",
    }
    assert "fox" in every["name"].to_pylist() and few["bucket"] == every["bucket"]


@pytest.mark.parametrize(
    "text",
    [
        "red fox\nlynx\n",
        "\ufeffred fox\r\n\r\nlynx",
        "red fox, lynx\n",
        "# the valley\nSpecies,Latin\nred fox,Vulpes vulpes\nlynx,Lynx lynx\n",
    ],
)
def test_a_checklist_as_people_save_it(tmp_path, text):
    (path := tmp_path / "list.csv").write_bytes(text.encode())
    assert read_checklist(str(path)) == read_checklist("red fox,lynx") == ["red fox", "lynx"]


@pytest.mark.parametrize(("given", "message"), [("gone.txt", "no file"), (" , ", "at least one")])
def test_a_checklist_that_is_none(given, message):
    with pytest.raises(InputError, match=message):
        read_checklist(given)


def test_a_file_of_embeddings_carries_the_names(pipeline, encoder, namer, foxes, survey, tmp_path):
    for source in (foxes, survey / "today"):
        out = str(tmp_path / f"{source.name}.npz")
        main(
            ["embed", "--source", str(source), "--encoder", encoder, "--namer", namer, "--out", out]
        )
    expected = pipeline.triage(survey / "today").pictures.select(["id", "bucket", "name"])
    plain = RelevancePipeline(encoder).embed(survey / "today")
    shutil.rmtree(namer)  # no model is loaded
    offline = RelevancePipeline().fit(tmp_path / "examples.npz")
    assert offline.triage(tmp_path / "today.npz").pictures.select(expected.column_names) == expected
    with pytest.raises(InputError, match="lack its part"):
        offline.triage(plain)


def test_fitting_again_gives_a_model_names_and_keeps_its_answers(
    encoder, namer, foxes, survey, tmp_path
):
    model, before = tmp_path / "model", RelevancePipeline(encoder).fit(foxes)
    run = before.triage(survey / "today")
    asked = [row for row in run.objects.to_pylist() if row["id"] == "green/0.png"]
    assert asked[0]["name"] is None
    run.answer(asked, True)
    before.save(model)
    main(
        ["fit", "--source", str(foxes), "--encoder", encoder, "--namer", namer, "--out", str(model)]
    )
    rows = RelevancePipeline.load(model).triage(survey / "today").objects.to_pylist()
    assert [(r["id"], r["name"]) for r in rows if r["answer"] == "yes"] == [
        ("green/0.png", "moose")
    ]


def test_the_vocabulary_is_embedded_once(pipeline, encoder, namer, foxes, monkeypatch):
    monkeypatch.setattr(Encoder, "embed_text", None)
    again = RelevancePipeline(encoder, namer=namer).fit(foxes)
    assert again.detector.texts.equal(pipeline.detector.texts)


def test_each_new_group_is_offered_its_own_name_first(pipeline, survey):
    run = pipeline.triage(survey / "today")
    names = pipeline.likely_names(run, "fox,owl,moose,lynx")
    greens = [row for row in run.objects.to_pylist() if row["id"].startswith("green")]
    assert {names[row["cluster"]][0] for row in greens} == {"moose"}
    assert all(len(offered) == 3 for offered in names.values())
    with pytest.raises(InputError, match="independent"):
        pipeline.likely_names(pipeline.triage(survey / "today", independent=True))


def test_what_cannot_read_text_says_so(encoder, foxes, world):
    with pytest.raises(InputError, match="--namer clip"):
        RelevancePipeline(encoder).fit(foxes, prompts="a cat")
    with pytest.raises(InputError, match="cannot read text"):
        RelevancePipeline(encoder, namer=encoder).fit(foxes)
    pipeline = RelevancePipeline().fit(world.draw(["a0"], 10)[0])
    with pytest.raises(InputError, match="do not name their encoder"):
        pipeline.likely_names(pipeline.triage(world.draw(world.names(), 2)[0]))
