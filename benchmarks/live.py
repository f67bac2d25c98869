"""`watch`: its ranking beside that of `triage`, and its memory over a day.

    python benchmarks/live.py accuracy SET [--encoder NAME] [--repeats 2]
    python benchmarks/live.py memory [--frames 86400]

A SET and its tasks are those of field.py.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from itertools import count, groupby
from pathlib import Path
from unittest.mock import patch

import field
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.images import open_picture
from relevance_gpu.data.records import Item, Objects, concatenated
from relevance_gpu.data.sequences import by_number
from relevance_gpu.encoders import Encoder
from relevance_gpu.finders.networks.patches import PATCH, Patches
from relevance_gpu.finders.zones import Zones
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.finding import Finding
from relevance_gpu.pipeline.live.camera import Camera
from relevance_gpu.pipeline.live.files import Frame
from relevance_gpu.pipeline.live.scene import LiveScene
from relevance_gpu.pipeline.steps import Searches
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.tables import Tables

WARM_UP = 200


def seen_live(pipeline: RelevancePipeline, paths: list[str]) -> Objects:
    """The rows that a watch makes of the frames. They do not depend on the task."""
    pipeline.fit(paths[:2], objects="fixed")
    finding, frames = Finding("auto", cropped=True), []
    camera = Camera(
        pipeline.embedder, pipeline.detector, finding, pipeline.options, Zones(), count()
    )
    for path in paths:
        with open_picture(item := Item(path, path=path)) as picture:
            frames.append(
                camera.see(Frame(item, picture.read(), path), Searches())[0].with_setting(True)
            )
    return concatenated(frames)


def judged_live(pipeline: RelevancePipeline, rows: Objects) -> Iterator[dict]:
    """Each frame's row of results.csv, from the frames up to it alone."""
    scene, rows = (
        LiveScene(pipeline.detector),
        rows.with_setting(pipeline.detector.settings.views > 1),
    )
    for _, numbers in groupby(range(len(rows.items)), lambda row: rows.items[row].id):
        frame = StoredRun.of(rows.take(list(numbers)), None, {})
        yield from Tables(frame).pictures(scene.judge(frame)).to_pylist()


def compared(
    pipeline: RelevancePipeline, task: field.Task, batch: Objects, live: Objects
) -> list[list[float]]:
    """AP, found and false, for `triage` and then `watch`, on the frames after the warm-up."""
    batch, live = (
        rows.take([n for n, item in enumerate(rows.items) if item.id not in task.examples])
        for rows in (batch, live)
    )
    watched = list(judged_live(pipeline, live))[WARM_UP:]
    later = {row["id"] for row in watched}
    triaged = [row for row in pipeline.triage(batch).pictures.to_pylist() if row["id"] in later]
    return [
        [task.measures(rows)[k] for k in ("AP", "found", "false")] for rows in (triaged, watched)
    ]


def line(name: str, measures: np.ndarray) -> str:
    cells = (f"AP {ap:.3f} found {found:5.1%} false {false:5.1%}" for ap, found, false in measures)
    return f"{name:20}" + " | ".join(cells) + f" | kept {measures[1, 0] / measures[0, 0]:.1%}"


def accuracy(args: argparse.Namespace) -> None:
    truth, pipeline = field.read_truth(args.set, 1), RelevancePipeline(args.encoder)
    paths = sorted(truth, key=by_number)
    batch, live = pipeline.embed(paths, objects="auto"), seen_live(pipeline, paths)
    print(f"{len(paths)} frames: triage | watch")
    results = []
    for task in field.tasks(args.set, truth, args.repeats):
        field.fit(pipeline, task)
        results.append(np.array(compared(pipeline, task, batch, live)))
        print(line(task.known, results[-1]), flush=True)
    print(line("mean", np.mean(results, 0)))


def drawn(frames: int) -> Iterator[Image.Image]:
    """A meadow of 252 pixels, which a square of a new colour crosses in half of the frames."""
    rng = np.random.default_rng(0)
    ground = (np.array([60, 140, 60]) + rng.integers(-12, 12, (252, 252, 1))).astype(np.uint8)
    for number in range(frames):
        if number % 20 == 0:
            colour, top = rng.integers(0, 256, 3), rng.integers(196)
        frame = ground.copy()
        if (step := number % 20) >= 10:
            frame[top : top + 56, 20 * (step - 10) :][:, :56] = colour
        yield Image.fromarray(frame)


class ByColour(torch.nn.Module):
    """Stands in for the finder's network, so that a day's frames take minutes and not hours."""

    def __init__(self) -> None:
        super().__init__()
        self.waves = 2 * torch.randn(3, 384, generator=torch.Generator().manual_seed(0))

    def forward(self, inputs: Tensor) -> Patches:
        tokens = (inputs[:, ::PATCH, ::PATCH].flatten(1, 2) / 255 @ self.waves).sin().float()
        return Patches(tokens, tokens, torch.ones(len(tokens), 6, tokens.shape[1]))


class ByPixels(Encoder):
    """Stands in for the encoder, with embeddings as long as those of dinov2-small."""

    dimension = 384

    def __init__(self) -> None:
        super().__init__("pixels", torch.nn.Linear(8 * 8 * 3, self.dimension), 8)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.flatten(1) / 255 - 0.5)


def memory(args: argparse.Namespace) -> None:
    """The peak at each tenth of a watch. Every object is relevant, so that alerts pile up too."""
    torch.manual_seed(0)
    encoder = ByPixels()
    with (
        tempfile.TemporaryDirectory() as out,
        patch.dict(os.environ, RELEVANCE_GPU_CACHE=f"{out}/cache"),
        patch("relevance_gpu.finders.networks.patches.load_network", ByColour),
        patch.object(Embedder, "encoder_for", lambda *_: encoder),
    ):
        pipeline = RelevancePipeline(gpus=0, precision=32, objects="fixed")
        frames = pipeline.fit(list(drawn(20))[10:]).watch(drawn(args.frames), out, threshold=0)
        alerts, step, started = 0, args.frames // 10, time.process_time()
        for number, raised in enumerate(frames, 1):
            alerts += len(raised)
            if number % step == 0:
                each, started = (time.process_time() - started) / step, time.process_time()
                disk = sum(path.stat().st_size for path in Path(out).iterdir()) / 1e6
                cost = f"{1e3 * each:.1f} ms a frame, {disk:.0f} MB on disk beside the pictures"
                print(f"{number:6} frames, {alerts:5} alerts: {_peak()}, {cost}", flush=True)
        print(f"After the last ranking: {_peak()}, {time.process_time() - started:.1f} s")


def _peak() -> str:
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("accuracy")
    job.add_argument("set", type=Path)
    job.add_argument("--encoder", help="left out: the default")
    job.add_argument("--repeats", type=int, default=2, help="draws of examples for each class")
    job.set_defaults(run=accuracy)
    job = jobs.add_parser("memory")
    job.add_argument("--frames", type=int, default=86_400, help="a day at one frame a second")
    job.set_defaults(run=memory)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
