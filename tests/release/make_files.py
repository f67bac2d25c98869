"""How `files/` was made, by the code of the first release (commit ec3fe2a).

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/make_files.py

The files stand for what users have stored, so never make them again with later code. Every picture
and sound is synthetic. Two things are changed after the release has written them. The project's
folder in absolute paths becomes `HOME`, and the tests put their own folder in its place. And the
CNN's weights are rounded, so that its file can be stored zipped in a tenth of the space.
"""

import io
import json
import os
import shutil
import wave
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

import av
import numpy as np
import support
from PIL import ExifTags, Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import CPU, ENCODER, FILES, HOME, SAVED, facts, review, run, seeded

RELATIVES = {"bus": "car", "van": "car", "tractor": "car"}
NETWORK = """from torch import nn


def build():
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 3))
"""


def picture(kind, name):
    """Twelve blocks of colour. The vehicles share most of theirs."""
    blocks = seeded(RELATIVES.get(kind, kind), 3, 4, 3) + 0.6 * seeded(f"a {kind}", 3, 4, 3)
    blocks = 128 + 42 * (blocks + 0.3 * seeded(name, 3, 4, 3))
    small = Image.fromarray(blocks.clamp(0, 255).byte().numpy())
    return small.resize((64, 48), Image.Resampling.NEAREST)


def draw(pattern, kinds, count):
    for kind in kinds.split():
        for number in range(count):
            path = Path(pattern.format(kind=kind, number=number))
            path.parent.mkdir(parents=True, exist_ok=True)
            picture(kind, str(path)).save(path)


def make_sources():
    draw("examples/{kind}/{number}.png", "car bus bird", 10)
    draw("yesterday/{kind}-{number}.png", "tree rock pond bird", 6)
    draw("empty/{kind}-{number}.png", "tree rock pond", 4)
    draw("today/north/{kind}-{number}.png", "van tree rock car", 6)
    draw("today/south/{kind}-{number}.png", "tractor pond fox bird", 6)
    Path("today/south/broken.jpg").write_bytes(b"not a picture")
    for second in (0, 1):
        exif = Image.Exif()
        taken = {ExifTags.Base.DateTimeOriginal: f"2024:05:06 07:08:0{second}"}
        exif[ExifTags.IFD.Exif] = taken
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (52.0, 30.0, 0.0), 3: "W", 4: (4.0, 15.0, 0.0)}
        picture("deer", "burst").save(f"today/south/burst-{second}.jpg", exif=exif)
    with av.open("today/north/clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=2, width=64, height=48)
        for kind in ["boat"] * 4 + ["tree"] * 2:
            video.mux(stream.encode(av.VideoFrame.from_image(picture(kind, "clip"))))
        video.mux(stream.encode())
    for name, pitch in {"low": 300, "high": 2000}.items():
        Path("sounds", name).mkdir(parents=True)
        for number in range(4):
            with wave.open(f"sounds/{name}/{number}.wav", "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                tone = np.sin(2 * np.pi * (pitch + 10 * number) * np.arange(800) / 8000)
                file.writeframes((9000 * tone).astype("<i2").tobytes())
    Path("mine.py").write_text(NETWORK)
    shutil.make_archive(str(FILES / "sources"), "zip")


def make_reviewed_run():
    """Teach the default model in a review. Returns what that review showed."""
    run(
        "fit --source examples --relevant car,bus --background yesterday --negatives empty "
        f"--prompt vehicle --encoder {ENCODER} --model.detector.threshold 0.6 "
        f"--out vehicles.model {CPU}"
    )
    run(f"triage --detector vehicles.model --source today --top 3 --out run {CPU}")
    ids = np.load("today.npz")["ids"].tolist()
    steps = []  # the answers and named classes after each change

    def note():
        rows = facts("run").items()
        columns = ("answer", "answer_class")
        steps.append({c: {id_: row[c] for id_, row in rows if row[c]} for c in columns})

    with review(Path.cwd(), "run") as server:
        note()
        server.post("answer", rows=[ids.index("north/van-0.png")], relevant=True)
        note()
        server.post("answer", rows=[ids.index("south/burst-0.jpg")], relevant=False)
        note()
        foxes = next(key for group, key in server.groups() if "fox" in group["images"][0]["id"])
        server.post("group", **foxes, relevant=True, name="fox")
        note()
        server.post("threshold", threshold=0.42)
        server.post("audit")
        sample = server.view("audit")["groups"][0]["images"]
        for images, relevant in ((sample[:1], True), (sample[1:4], False)):
            server.post("answer", rows=[image["row"] for image in images], relevant=relevant)
            note()
        views = {tab: server.view(tab) for tab in ("OOD_I", "ask", "audit", "answered")}
    return {"steps": steps, "views": views}


def round_weights(path):
    with safe_open(path, "pt") as file:
        header = file.metadata()
    weights = {
        name: (value / value.std()).round() * value.std() if value.ndim > 1 else value.clone()
        for name, value in load_file(path).items()
    }
    save_file(weights, path, header)


def make_files():
    make_sources()
    for source in ("examples", "yesterday", "today"):
        run(f"embed --source {source} --encoder {ENCODER} --out {source}.npz {CPU}")
    run(f"embed --source today --tile 48 --group-by 1 --encoder {ENCODER} --out tiles.npz {CPU}")
    Path("reviewed.json").write_text(json.dumps(make_reviewed_run()))

    distance = "--model.detector.distance euclidean --model.detector.novelty knn"
    run(
        f"fit --source examples.npz --relevant car,bus {distance} --model.detector.keep 0.9 "
        "--model.detector.unit point --model.detector.combine nearest_cluster "
        f"--model.detector.clusters 9 --seed 5 --out distance.model {CPU}"
    )
    run(f"triage --detector distance.model --source tiles.npz --group-by 1 --out cameras {CPU}")
    run(f"fit --source sounds --relevant high --encoder log-mel --out sounds.model {CPU}")
    run(f"triage --detector sounds.model --source sounds --out heard {CPU}")

    for name, inputs, source in (
        ("head", "examples.npz --outliers yesterday.npz", "today.npz"),
        ("cnn", "examples --outliers yesterday --method augmented", "today"),
    ):
        run(f"protect train --known {inputs} --out {name}.safetensors {CPU}")
        if name == "cnn":
            round_weights("cnn.safetensors")
            with ZipFile(FILES / "cnn.zip", "w", ZIP_LZMA) as archive:
                archive.write("cnn.safetensors")
        run(f"protect apply --classifier {name}.safetensors --source {source} --out {name} {CPU}")

    Path("configs").mkdir()
    for command, flags in SAVED.items():
        with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
            run(f"{command} {flags} --print_config")
        Path(support.saved_config(command)).write_text(printed.getvalue())


if __name__ == "__main__":
    FILES.mkdir()
    with TemporaryDirectory() as scratch, support.tiny_encoder(Path(scratch, "hub")):
        (project := Path(scratch, "survey").resolve()).mkdir()
        os.environ["RELEVANCE_GPU_CACHE"] = str(Path(scratch, "cache"))
        with chdir(project):
            make_files()
        support.relocate(project, str(project), HOME)
        sources = "examples", "yesterday", "empty", "today", "sounds", "mine.py"
        left_out = shutil.ignore_patterns(*sources, "cnn.safetensors", "report.html", "*.lock")
        shutil.copytree(project, FILES, ignore=left_out, dirs_exist_ok=True)
