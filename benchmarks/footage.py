"""What --group-by, --tile and events gain, on photographs pasted into fixed scenes.

    python benchmarks/footage.py cameras --objects PHOTOS --relevant a,b,c --work DIR SCENE...
    python benchmarks/footage.py tiles   --objects PHOTOS --relevant a,b,c --work DIR SCENE...

PHOTOS has train/CLASS and test/CLASS. A model is fitted on the plain training photographs of
three relevant classes, and must find the test photographs of the *other* relevant classes.
Every figure comes from the results.csv of the real commands.
"""

import argparse
import contextlib
import csv
import io
import random
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean

from PIL import Image, ImageEnhance, ImageOps
from PIL.ExifTags import Base
from sklearn.metrics import average_precision_score, roc_auc_score

from relevance_gpu.app.cli import main as relevance_gpu

MODELS, KNOWN_CLASSES = 5, 3
VISITS, BURST = 40, 3


def shoot(scene: Image.Image, thing: Path | None, side: int, rng: random.Random) -> tuple:
    """A frame of `scene`, with camera shake and a change of light, and where `thing` is in it."""
    frame = scene.rotate(0, translate=(rng.randint(-2, 2), rng.randint(-2, 2)))
    x, y = rng.randrange(frame.width - side), rng.randrange(frame.height - side)
    if thing is not None:
        frame.paste(Image.open(thing).convert("RGB").resize((side, side)), (x, y))
    return ImageEnhance.Brightness(frame).enhance(rng.uniform(0.7, 1.2)), (x, y, x + side, y + side)


def draw(args: argparse.Namespace, kind: str, rng: random.Random) -> Path | None:
    """A test photograph of a "relevant" class or an "other" one; None for "empty"."""
    if kind == "empty":
        return None
    folders = sorted((args.objects / "test").iterdir())
    folders = [f for f in folders if (f.name in args.relevant) == (kind == "relevant")]
    return rng.choice(sorted(rng.choice(folders).iterdir()))


def run(*args: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        relevance_gpu([str(arg) for arg in args])


def triaged(args: argparse.Namespace, source: Path, truth: dict, *flags: str) -> list[list[dict]]:
    """For each model, the results of the frames that show no class that it knows."""
    runs = []
    for number in range(MODELS):
        known = random.Random(number).sample(sorted(args.relevant), KNOWN_CLASSES)
        manifest, model = args.work / "known.csv", args.work / f"model-{number}"
        photos = [(p.absolute(), c) for c in known for p in (args.objects / "train" / c).iterdir()]
        with manifest.open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *sorted(photos)])
        run("fit", "--source", manifest, "--encoder", args.encoder, "--out", model)
        run("triage", "--detector", model, "--source", source, "--out", args.work / "run", *flags)
        with (args.work / "run" / "results.csv").open(newline="") as file:
            rows = [row | truth[row["id"]] for row in csv.DictReader(file)]
        runs.append([row for row in rows if row["class"] not in known])
    return runs


def report(name: str, runs: list[list[dict]], relevant: set[str]) -> None:
    pairs = [
        ([r["class"] in relevant for r in rows], [float(r["relevance"]) for r in rows])
        for rows in runs
    ]
    auroc, precision = (
        mean(metric(*pair) for pair in pairs) for metric in (roc_auc_score, average_precision_score)
    )
    rows = [row for rows in runs for row in rows]
    found, false = (
        mean(r["bucket"].endswith("_R") for r in rows if (r["class"] in relevant) == truth)
        for truth in (True, False)
    )
    print(f"{name:22} AUROC {auroc:.3f}  AP {precision:.3f}  found {found:.0%}  false {false:.0%}")


def cameras(args: argparse.Namespace, rng: random.Random) -> None:
    """Camera traps: each visit is a burst of stills, and some cameras see more traffic."""
    source, truth = args.work / "cameras", {}
    for camera, path in enumerate(args.scenes):
        scene = ImageOps.fit(Image.open(path).convert("RGB"), (640, 480))
        (source / str(camera)).mkdir(parents=True, exist_ok=True)
        time = datetime(2025, 1, 1)
        for visit in range(VISITS):
            kind = rng.choices(["empty", "other", "relevant"], [2 + 2 * (camera % 3), 3, 1.5])[0]
            thing, side = draw(args, kind, rng), rng.randint(120, 240)
            # A quarter of the visits follow the last at once: only their looks can part them.
            time += timedelta(seconds=rng.choice([2, 600, 600, 600]))
            for shot in range(BURST):
                name, exif = f"{camera}/{visit:02}-{shot}.jpg", Image.Exif()
                exif[Base.DateTime] = f"{(time := time + timedelta(seconds=1)):%Y:%m:%d %H:%M:%S}"
                shoot(scene, thing, side, rng)[0].save(source / name, exif=exif, quality=90)
                truth[name] = {"class": thing and thing.parent.name, "visit": (camera, visit)}
    print(f"{len(truth)} frames from {len(args.scenes)} cameras")
    for flags in ([], ["--group-by", "1"]):
        runs = triaged(args, source, truth, *flags)
        report(" ".join(flags) or "as they are", runs, args.relevant)
        occupied = [[row for row in rows if row["class"]] for rows in runs]
        report("  without empty frames", occupied, args.relevant)
        things = [row for row in runs[0] if row["class"]]
        visits, events = ({row[key] for row in things} for key in ("visit", "event"))
        merged = len({(row["visit"], row["event"]) for row in things}) - len(events)
        print(f"{'':22} {len(visits)} visits made {len(events)} events; {merged} joined another")


def tiles(args: argparse.Namespace, rng: random.Random) -> None:
    """4K frames, each with at most one small object."""
    source, truth = args.work / f"4k-{args.side}", {}
    source.mkdir(parents=True, exist_ok=True)
    for camera, path in enumerate(args.scenes):
        scene = ImageOps.fit(Image.open(path).convert("RGB"), (3840, 2160))
        for number, kind in enumerate(["relevant", "relevant", "other", "other", "empty"]):
            thing, name = draw(args, kind, rng), f"{camera}-{number}.jpg"
            frame, box = shoot(scene, thing, args.side, rng)
            frame.save(source / name, quality=90)
            truth[name] = {"class": thing and thing.parent.name, "place": box}
    print(f"{len(truth)} frames of 3840×2160")
    report("whole frames", triaged(args, source, truth), args.relevant)
    runs = triaged(args, source, truth, "--tile", str(args.tile))
    report(f"--tile {args.tile}", runs, args.relevant)
    hits = [holds_object(row) for rows in runs for row in rows if row["class"] in args.relevant]
    print(f"The reported box holds the object's centre in {sum(hits)} of {len(hits)} cases.")


def holds_object(row: dict) -> bool:
    if not row["left"]:
        return False
    left, top, right, bottom = (float(row[edge]) for edge in ("left", "top", "right", "bottom"))
    x, y = mean(row["place"][::2]), mean(row["place"][1::2])
    return left <= x <= right and top <= y <= bottom


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("task", choices=["cameras", "tiles"])
    parser.add_argument("scenes", nargs="+", type=Path, help="a photograph for each camera")
    parser.add_argument("--objects", type=Path, required=True)
    parser.add_argument("--relevant", type=lambda text: set(text.split(",")), required=True)
    parser.add_argument("--work", type=Path, required=True, help="a folder for frames and runs")
    parser.add_argument("--side", type=int, default=256, help="of an object in a 4K frame")
    parser.add_argument("--tile", type=int, default=384)
    parser.add_argument("--encoder", default="dinov2-small")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    {"cameras": cameras, "tiles": tiles}[arguments.task](arguments, random.Random(arguments.seed))
