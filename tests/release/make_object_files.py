"""How `object_files/` was made, by the code of the second release (commit 7876260).

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/make_object_files.py

The files stand for what users have stored, so never make them again with later code. Every picture
is synthetic, and the release's own finder boxed them. After the release has written the files, the
project's folder in absolute paths becomes `HOME`.
"""

import json
import os
import shutil
from contextlib import chdir, closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
import support
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import ExifTags, Image, ImageDraw, ImageFilter
from support import CPU, ENCODER, FINDER, HOME, OBJECT_FILES, review, run, table

from relevance_gpu import RelevancePipeline
from relevance_gpu.pipeline.search import Search

SIZE = 224, 168
COATS = {"fox": "#d2600a", "crow": "#15151c", "lynx": "#dfa050", "jay": "#3060e0"}
VISITS = [None] * 4 + ["lynx"] * 3 + [None, "fox", "fox", None, "jay", "jay", None, "crow", None]


def frame(number, kind, place):
    """Rough ground, and on it an animal that is an oval with a head and spots."""
    rng = np.random.RandomState(0)
    image = Image.new("RGB", SIZE, (105, 120, 70))
    draw = ImageDraw.Draw(image)
    for x, y in rng.uniform(0, SIZE, (500, 2)):
        shade = tuple(np.array([105, 120, 70]) + rng.randint(-45, 45))
        draw.ellipse((x - 6, y - 4, x + 6, y + 4), shade)
    image = image.filter(ImageFilter.GaussianBlur(1)).point(lambda level: level + number % 5)
    if kind:
        (x, y), draw = place, ImageDraw.Draw(image)
        draw.ellipse((x, y + 12, x + 60, y + 48), COATS[kind], "black")
        draw.ellipse((x + 44, y, x + 70, y + 26), COATS[kind], "black")
        for spot in range(3):
            draw.ellipse((x + 10 + 14 * spot, y + 26, x + 16 + 14 * spot, y + 32), "white")
    return image


def save(image, path, minutes, seconds=0):
    exif = Image.Exif()
    taken = f"2024:05:06 {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken}
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (52.0, 30.0, 0.0), 3: "W", 4: (4.0, 15.0, 0.0)}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=70, exif=exif)


def make_sources():
    for offset, kind in enumerate(("fox", "crow")):
        for n in range(5):
            place = 10 + 34 * n, 10 + (47 * n + 50 * offset) % 105
            save(frame(n, kind, place), f"examples/{kind}/{n}.jpg", 60 * n + offset)
    minutes = 0
    for n, kind in enumerate(VISITS):
        minutes += 0 if kind and VISITS[n - 1] == kind else 45
        place = 10 + 12 * (n % 8) + 40 * (n > 10), {"lynx": 20, "fox": 100}.get(kind, 60)
        save(frame(n, kind, place), f"card/north/{n:02}.jpg", minutes, n)
    Path("card/north/broken.jpg").write_bytes(b"not a picture")
    shutil.make_archive(str(OBJECT_FILES / "sources"), "zip")


def make_reviewed_run():
    """Make each kind of change in a review. Returns objects.csv after each."""
    run(f"fit --source examples --relevant fox --encoder {ENCODER} --out fox.model {CPU}")
    run(f"triage --detector fox.model --source card --out run {CPU}")
    stored = Search(["run"])
    rows = {stored.item(0, row).id: row for row in reversed(range(len(stored)))}
    steps = [table("run/objects.csv")]
    with review(Path.cwd(), "run") as server:
        for route, body in [
            ("answer", {"rows": [rows["north/05.jpg"]], "relevant": True}),
            ("answer", {"rows": [rows["north/11.jpg"]], "relevant": False}),
            ("name", {"rows": [rows["north/04.jpg"]], "name": "lynx", "relevant": True}),
            ("draw", {"rows": [rows["north/14.jpg"]], "box": [4, 120, 44, 160]}),
            ("redraw", {"example": 0, "box": [8, 8, 90, 70]}),
            ("class", {"name": "crow", "relevant": True}),
        ]:
            server.post(route, **body)
            steps.append(table("run/objects.csv"))
        server.post("threshold", threshold=0.42)
        server.post("audit")
        audit = server.view("audit")
    return {"steps": steps, "audit": audit}


def make_watch():
    """Stopped in the middle of a visit. `killed` is the same folder before it was closed."""
    Path("inbox").mkdir()
    pipeline = RelevancePipeline.load("fox.model", gpus=0, precision=32)

    def arrivals():
        for n in range(6):  # the camera writes its last two pictures to one name
            name = "inbox/latest.jpg" if n > 3 else f"inbox/{n:02}.jpg"
            yield shutil.copy(f"card/north/{n:02}.jpg", name)

    shutil.copy("card/north/broken.jpg", "inbox")
    with closing(pipeline.watch("inbox", "watched", threshold=0.0)) as frames:
        for _ in arrivals():
            next(frames)
        shutil.copytree("watched", "killed")


def make_exports():
    Path("exported").mkdir()
    for format, out in {"counts": "counts.csv", "geojson": "finds.geojson"}.items():
        run(f"export run --format {format} --out exported/{out}")


if __name__ == "__main__":
    OBJECT_FILES.mkdir()
    with TemporaryDirectory() as scratch:
        (project := Path(scratch, "survey").resolve()).mkdir()
        os.environ["RELEVANCE_GPU_CACHE"] = str(Path(scratch, "cache"))
        Path(scratch, "hub").mkdir()
        Path(scratch, "hub", FINDER).symlink_to(Path(HF_HUB_CACHE, FINDER))
        with support.tiny_encoder(Path(scratch, "hub")), chdir(project):
            make_sources()
            run(f"embed --source card --objects auto --encoder {ENCODER} --out card.npz {CPU}")
            seen = make_reviewed_run()
            make_watch()
            make_exports()
            support.relocate(project, str(project), HOME)
            seen["hits"] = [asdict(hit) for hit in Search(["run"]).like_row(4, 5)]
            Path("reviewed.json").write_text(json.dumps(seen))
            with ZipFile(OBJECT_FILES / "ledgers.zip", "w", ZIP_LZMA) as archive:
                for path in Path().glob("*/watch.sqlite*"):
                    archive.write(path)
        zipped = "examples", "card", "watch.sqlite*"
        left_out = shutil.ignore_patterns(*zipped, "report.html", "*.lock", "*.examples.jpg")
        shutil.copytree(project, OBJECT_FILES, ignore=left_out, dirs_exist_ok=True)
