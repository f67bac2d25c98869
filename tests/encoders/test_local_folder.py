"""A model whose encoder is a local folder can be passed on."""

import shutil

import pytest

from relevance_gpu import InputError, RelevanceDetector, RelevancePipeline
from relevance_gpu.cli.main import main


@pytest.fixture
def home(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(home := tmp_path / "first-user"))
    shutil.copytree(encoder, home / "networks/small")
    return home


def test_the_model_does_not_name_the_users_home(home, survey, tmp_path, monkeypatch):
    pipeline = RelevancePipeline(home / "networks/small", objects="off").fit(survey / "examples")
    expected = pipeline.triage(survey / "today").pictures
    pipeline.save("model")
    assert b"first-user" not in (tmp_path / "model").read_bytes()
    monkeypatch.setenv("HOME", str(home := home.rename("second-user").resolve()))
    assert RelevancePipeline.load("model").triage(survey / "today").pictures == expected
    moved = (home / "networks/small").rename("elsewhere")
    with pytest.raises(InputError, match="its new place with --encoder"):
        RelevancePipeline.load("model").triage(survey / "today")
    assert (
        RelevancePipeline.load("model", encoder=moved).triage(survey / "today").pictures == expected
    )


def test_a_new_fit_keeps_the_answers_after_the_folder_has_moved(home, survey):
    fit = ["fit", "--source", str(survey / "examples"), "--objects=off", "--out=model", "--encoder"]
    main([*fit, str(home / "networks/small")])
    detector = RelevanceDetector.load("model")
    detector.add_feedback(detector.known[:1] + 1, [False]).save("model")
    main([*fit, str((home / "networks/small").rename("elsewhere"))])
    assert len(RelevanceDetector.load("model").answered) == 1
