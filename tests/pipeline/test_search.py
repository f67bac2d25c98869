import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from relevance_gpu import RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.encoders.base import Encoder, ImageEncoder
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.search import Search
from relevance_gpu.store.run import StoredRun

RELEASED = Path(__file__).parents[1] / "release" / "files"


@pytest.fixture(scope="module")
def runs(survey, encoder, tmp_path_factory):
    """`spring` holds the examples, and `autumn` today's pictures."""
    folder = tmp_path_factory.mktemp("runs")
    pipeline = RelevancePipeline(encoder, gpus=0).fit(survey / "examples", ["red"])
    pipeline.triage(survey / "examples").save(folder / "spring")
    pipeline.triage(survey / "today").save(folder / "autumn")
    return folder / "spring", folder / "autumn"


def search(out, *args):
    main(["search", *map(str, args), "--out", str(out)])
    with (out / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_picture_finds_itself_and_its_kind_in_every_run(runs, survey, tmp_path):
    rows = search(tmp_path, *runs, "--like", survey / "today/blue/2.png", "--top", "12")
    assert (rows[0]["run"], rows[0]["id"], rows[0]["object"]) == (str(runs[1]), "blue/2.png", "0")
    similarity = [float(row["similarity"]) for row in rows]
    assert similarity[0] == pytest.approx(1, abs=1e-4)
    assert similarity == sorted(similarity, reverse=True)
    assert {(row["run"], row["id"]) for row in rows} == {
        (str(run), f"blue/{number}.png") for run in runs for number in range(6)
    }
    assert (tmp_path / "search.html").read_text("utf-8").count("data:image/webp") == 13


def test_only_the_query_is_embedded(runs, survey, tmp_path, monkeypatch):
    engine, shown, forward = Search(runs), [], ImageEncoder.forward
    engine.like_picture(survey / "today/red/0.png")
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(ImageEncoder, "forward", lambda e, x: shown.append(x) or forward(e, x))
    assert len(engine.like_row(0)) == 35
    assert not shown
    assert len(engine.like_picture(survey / "today/red/0.png")) == 36
    assert len(shown) == 1


def test_a_stored_row_ranks_the_others_by_cosine(runs):
    points = torch.cat([StoredRun.read(run).embeddings for run in runs])
    exact = torch.cosine_similarity(points, points[12 + 5][None]).sort(descending=True)
    hits = Search([*runs, runs[0] / ".." / "spring"]).like_row(5, top=8, run=1)
    assert [12 * hit.run + hit.row for hit in hits] == exact.indices[1:9].tolist()
    assert [hit.similarity for hit in hits] == pytest.approx(exact.values[1:9].tolist(), abs=1e-5)


def test_words_find_what_they_describe_and_stay_text(runs, tmp_path, monkeypatch):
    run = StoredRun.read(runs[1])
    green = run.embeddings[run.rows["id"].to_pylist().index("green/0.png")]
    monkeypatch.setattr(Encoder, "embed_text", lambda self, prompts: green[None])
    rows = search(tmp_path, *runs, "--prompt", "<b>green</b>", "--top", "6")
    assert {row["id"].split("/")[0] for row in rows} == {"green"}
    assert "&lt;b&gt;green" in (tmp_path / "search.html").read_text("utf-8")


def test_it_follows_a_run_that_is_made_again(runs, tmp_path):
    engine = Search([shutil.copytree(runs[0], tmp_path / "run")])
    assert len(engine.like_row(0)) == 11
    Path(shutil.copy(runs[1] / "run.arrow", tmp_path)).replace(tmp_path / "run/run.arrow")
    assert len(engine.like_row(0)) == 23


def test_runs_of_different_encoders_are_refused(runs, tmp_path):
    run = StoredRun.read(runs[0])
    run.encoder["weights"] = "0" * 16
    run.write(tmp_path / "run.arrow")
    with pytest.raises(InputError, match=r"different encoders: .*weights 0000"):
        Search([runs[1], tmp_path])


def test_a_run_of_the_first_release_is_searched(runs, tmp_path):
    old = shutil.copytree(RELEASED, tmp_path / "old")
    points = StoredRun.read(old / "run").embeddings
    exact = torch.cosine_similarity(points, points[:1]).sort(descending=True).values
    hits = Search([old / "run"]).like_row(0, top=5)
    assert [hit.similarity for hit in hits] == pytest.approx(exact[1:6].tolist(), abs=1e-5)
    with pytest.raises(InputError, match=r"different encoders: .* and log-mel"):
        Search([old / "run", old / "heard"])  # their models name the encoders


def test_a_run_of_bare_embeddings_needs_its_encoder_named(survey, encoder, tmp_path, refused):
    embedded = RelevancePipeline(encoder, gpus=0).embed(survey / "today")
    points = embedded.embeddings.numpy()
    pipeline = RelevancePipeline(gpus=0).fit(points[:12], labels=np.repeat(["a", "b"], 6))
    pipeline.triage(points).save(tmp_path / "run")
    args = tmp_path / "out", tmp_path / "run", "--like", embedded.items[20].path
    assert "--encoder" in refused(search, *args)
    assert search(*args, "--encoder", encoder)[0]["id"] == "20"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "one of --like"),
        (["--like", "a.png", "--prompt", "a fox"], "one of --like"),
        (["--like", "missing.png"], "no file missing.png"),
        (["--like", __file__], "can be read"),
        (["--prompt", " "], "empty"),
        (["--prompt", "a fox"], "cannot read text"),
        (["--prompt", "a fox", "--top", "0"], "--top is 0"),
        (["nowhere", "--prompt", "a fox"], "holds no run.arrow"),
    ],
)
def test_mistakes_are_named(runs, tmp_path, refused, flags, cause):
    assert cause in refused(search, tmp_path / "out", runs[0], *flags)
    assert not (tmp_path / "out").exists()


def test_a_runs_own_results_are_not_overwritten(runs, refused):
    assert "holds a run" in refused(search, runs[0], runs[0], "--prompt", "a fox")


def test_a_folder_of_runs_is_searched_with_each_picture_once(runs, survey, tmp_path):
    for name, run in {"1": runs[1], "2": runs[1], "3": runs[0]}.items():
        shutil.copytree(run, tmp_path / "season" / name)
    rows = search(tmp_path / "out", tmp_path / "season", "--like", survey / "today/blue/2.png")
    assert [Path(row["run"]).name for row in rows].count("1") == 24 and len(rows) == 36
    assert "of 36" in (tmp_path / "out/search.html").read_text("utf-8")
