"""The README's commands on the practice card, with the real default models."""

import csv
import re
import shlex
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.data.demo_card import draw_card
from relevance_gpu.encoders import DEFAULT, NAMER, load_encoder
from relevance_gpu.finders.networks import owl

README = Path(__file__).parents[1] / "README.md"


@pytest.fixture
def card(tmp_path, monkeypatch, word_boxes):
    """What each picture of the card shows."""
    try:
        load_encoder(DEFAULT), load_encoder(NAMER), owl.load_detector()
    except InputError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(owl, "WordBoxes", word_boxes)  # the real one cuts the examples out
    draw_card(tmp_path)
    monkeypatch.chdir(tmp_path)
    return {path.name: path.parent.name for path in tmp_path.glob("labelled/*/*")}


@pytest.mark.filterwarnings("ignore")
def test_knowing_foxes_it_finds_and_names_their_kin(card, caplog):
    for line in re.findall(r"^relevance-gpu ((?:fit|triage) .*)", README.read_text("utf-8"), re.M):
        assert "--encoder" not in line and not main(shlex.split(line))
    assert "Looking for carnivores" in caplog.text
    buckets, names = defaultdict(Counter), defaultdict(Counter)
    with Path("run/results.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            buckets[card[row["id"]]][row["bucket"]] += 1
            names[card[row["id"]]][row["name"]] += 1
    assert set(buckets["wolf"]) == set(buckets["raccoon"]) == {"OOD_R"}
    assert all("OOD_R" not in buckets[kind] for kind in ("duck", "snail", "butterfly", "empty"))
    for kind in ("duck", "butterfly", "snail"):
        assert names[kind].most_common(1)[0][0] == kind

    wolf = next(name for name, kind in sorted(card.items()) if kind == "wolf")
    Path("one").mkdir()
    shutil.copy(Path("card", wolf), "one")
    assert RelevancePipeline.load("fox.model").triage("one").results.alert.any()
