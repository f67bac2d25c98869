"""The exported program gives the pipeline's verdicts."""

import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from relevance_gpu import InputError, RelevanceModule, RelevancePipeline
from relevance_gpu.buckets import BUCKETS
from relevance_gpu.encoders.base import Encoder


@pytest.fixture
def small():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 24, 8, 8), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten())
    return {"encoder": network, "image_size": 32, "gpus": 0, "precision": 32}


@pytest.fixture
def namer(encoder, monkeypatch, tmp_path):
    def embed_text(encoder, phrases):
        rngs = (np.random.default_rng(zlib.crc32(phrase.encode())) for phrase in phrases)
        return torch.tensor(np.array([r.standard_normal(encoder.dimension) for r in rngs])).float()

    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Encoder, "embed_text", embed_text)
    monkeypatch.setattr(Encoder, "reads_text", True)
    return encoder


def crops_of(folder, side=64):
    pictures = [Image.open(path).resize((side, side)) for path in sorted(folder.rglob("[01].png"))]
    return pictures, torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def assert_same(found, pipeline, pictures, tolerance):
    run = pipeline.triage(pictures, objects="off", independent=True)
    rows = sorted(run.objects.to_pylist(), key=lambda row: int(row["id"]))
    for name in ("relevance", "novelty"):
        np.testing.assert_allclose(found[name], [row[name] for row in rows], atol=tolerance)
    assert [BUCKETS[n] for n in found["bucket"]] == [row["bucket"] for row in rows]
    classes = [pipeline.detector.classes[n] for n in found["nearest_class"]]
    assert classes == [row["nearest_class"] for row in rows]
    assert len(set(found["bucket"].tolist())) > 1


def test_with_names_prompts_and_answers(small, namer, survey, tmp_path):
    for colour, name in (("red", "fox"), ("blue", "owl")):
        shutil.copytree(survey / "examples" / colour, tmp_path / "examples" / name)
    pipeline = RelevancePipeline(**small, namer=namer, objects="off")
    pipeline.fit(tmp_path / "examples", "fox", "a wild cat", negative_prompts="a dog")
    run = pipeline.triage(sorted((survey / "today").rglob("[45].png")))
    run.answer(run.suggest(3), [True, False, False])
    pictures, crops = crops_of(survey / "today")
    program = pipeline.torch_export(len(crops), side=64)
    assert_same(program.module()(crops), pipeline, pictures, 5e-3)  # it resizes the crops itself


@pytest.mark.parametrize("scorer", ["kin", "scene"])
def test_with_no_names_and_an_added_class(small, survey, scorer):
    pipeline = RelevancePipeline(**small, objects="off", detector={"scorer": scorer, "views": 2})
    pipeline.fit(survey / "examples", "red", background=sorted(survey.rglob("today/*/[23].png")))
    run = pipeline.triage(sorted((survey / "today/green").glob("[45].png")))
    run.name_class("green", run.objects, relevant=False)
    pictures, crops = crops_of(survey / "today", side=32)
    assert_same(pipeline.torch_export(len(crops)).module()(crops), pipeline, pictures, 1e-4)


def test_the_saved_program_needs_only_torch(small, survey, tmp_path):
    program = RelevancePipeline(**small, objects="off").fit(survey / "examples").torch_export()
    torch.export.save(program, tmp_path / "model.pt2")
    script = """
import sys, torch
print(torch.export.load("model.pt2").module()(torch.ones(1, 3, 32, 32))["novelty"].item())
assert "relevance_gpu" not in sys.modules"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(program.module()(torch.ones(1, 3, 32, 32))["novelty"])


def test_what_cannot_be_exported_says_so(small, survey):
    pipeline = RelevancePipeline(**small, objects="off", detector={"distance": "euclidean"})
    with pytest.raises(InputError, match="kin and scene"):
        pipeline.fit(survey / "examples").torch_export()
    with pytest.raises(InputError, match="torch_export"):
        torch.export.export(RelevanceModule(), (torch.ones(1, 3, 32, 32),), strict=False)
