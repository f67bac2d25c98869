"""The code in the docs runs, and their links lead somewhere."""

import csv
import re
import shlex
from pathlib import Path

import pytest

from relevance_gpu.cli.main import main
from relevance_gpu.data.demo_card import draw_card
from relevance_gpu.finders.networks import patches

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _stand_in_finder(monkeypatch, stand_ins):
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)


def blocks(page, language, encoder):
    """A page's code, with a very small encoder in place of the real one."""
    text = (ROOT / "docs" / page).read_text("utf-8").replace("dinov2-small", encoder)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore")
def test_the_python_page(encoder, tmp_path, monkeypatch):
    draw_card(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("python.md", "python", encoder):
        exec(block, names)
    assert set(names["metrics"]) == {"auroc", "average_precision"}
    assert len(names["scores"]["id"]) == len(list(tmp_path.glob("card/*")))
    assert len(names["relevance"]) == 20 == len(names["run"].pictures)
    assert len(names["own"].pictures) == 20 and names["verdicts"]["relevance"].shape == (4,)
    assert names["result"].bucket[:4] == ["ID_R", "OOD_R", "ID_I", "OOD_I"]


@pytest.mark.filterwarnings("ignore")
def test_the_tutorials_commands(encoder, tmp_path, monkeypatch):
    draw_card(tmp_path)
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("tutorial.md", "sh", encoder)).splitlines():
        program, *args = shlex.split(line)
        if program == "relevance-gpu" and args[0] != "review":  # which would wait for a person
            assert not main([*args, "--encoder", encoder] if args[0] == "fit" else args)
    with Path("finds/finds.csv").open(encoding="utf-8") as file:
        finds = list(csv.DictReader(file))
    assert finds
    assert all(Path("finds", find["file"]).is_file() for find in finds)
    assert Path("counts.csv").read_text("utf-8").startswith("camera,day,class,events")
    assert Path("fox.model.examples.jpg").is_file()


def test_every_link_between_pages_has_its_target():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings}

    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
