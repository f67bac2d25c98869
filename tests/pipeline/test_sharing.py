"""Two processes share the search by camera, picture and window, and find what one does."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
scene = runpy.run_path(str(HERE.parent / "finders/conftest.py"))["Scene"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What one process recorded, and then each of two."""
    folder = tmp_path_factory.mktemp("sharing")
    for number, width in enumerate((400, 416, 400)):
        (camera := folder / f"cameras/{number}").mkdir(parents=True)
        ground = scene(number, (width, 300))
        for n in range(12 - (number == 2)):
            fox = "🦊", (20 + 22 * n, 60, 120 + 22 * n, 160)
            ground.frame(*[fox] * (n % 2)).save(camera / f"{n:02}.jpg", quality=90)
    (folder / "cameras/2/broken.jpg").write_text("no picture")
    (folder / "mosaic").mkdir()
    scene(5, (640, 400)).frame().save(folder / "mosaic/map.png")
    names = [("0", "1"), ("0", "2"), ("1", "2")]
    jobs = [
        subprocess.Popen([sys.executable, HERE / "sharing_job.py", *n], cwd=folder) for n in names
    ]
    try:
        assert [job.wait(600) for job in jobs] == [0, 0, 0]
    finally:
        for job in jobs:
            job.kill()
    return [json.loads((folder / "{}-of-{}.json".format(*n)).read_text()) for n in names]


@pytest.mark.parametrize(
    ("case", "work"),
    [("cameras", "compared"), ("one camera", "compared"), ("mosaic", "rows"), ("own", "own")],
)
def test_each_does_half_and_finds_the_same(runs, case, work):
    one, *two = (run[case] for run in runs)
    assert any(box for _, box, _ in one["found"][0])
    assert [each["found"] for each in two] == [one["found"]] * 2
    shares = [each["done"][work] for each in two]
    assert sum(shares) == one["done"][work] and min(shares) >= 0.4 * sum(shares)


def test_a_process_learns_only_its_own_cameras_usual_view(runs):
    one, *two = (run["cameras"]["done"]["remembered"] for run in runs)
    assert max(two) < 0.7 * one


def test_one_processs_fault_stops_them_all_with_its_message(runs):
    [message] = {run["fault"]["found"] for run in runs}
    assert "1/00.jpg cannot be used" in message
