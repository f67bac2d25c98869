"""Our tracker beside those of the `trackers` package, on the same boxes from moving cameras.

    pip install trackers
    python benchmarks/tracks.py SET [--clips 16] [--steps 1 3 8]

SET is laid out as for field.py. Its pictures are named CLIP_NUMBER, at 8 frames a second, and each
has one box, on its clip's subject. A step of 8 is what `--fps 1` takes.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import field
import numpy as np
import supervision
import trackers
from PIL import Image

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.records import Objects
from relevance_gpu.finders.base import spread
from relevance_gpu.finders.events import find_events
from relevance_gpu.ops.overlaps import iou

RATE = 8
PEERS = {"ByteTrack": trackers.ByteTrackTracker, "OC-SORT": trackers.OCSORTTracker}
PEERS["BoT-SORT"] = trackers.BoTSORTTracker


def ours(clip: Objects, rate: float) -> list[int]:
    numbers = {id_: n for n, id_ in enumerate(dict.fromkeys(item.id for item in clip.items))}
    items = [replace(item, path="clip", seconds=numbers[item.id] / rate) for item in clip.items]
    return find_events(replace(clip, items=items)).tolist()


def peer(kind: type) -> Callable[[Objects, float], list[int]]:
    """It is told the frame rate, starts a track at once, and may use the pixels."""

    def follow(clip: Objects, rate: float) -> list[int]:
        tracker = kind(lost_track_buffer=90, frame_rate=rate, minimum_consecutive_frames=1)
        events: list[int] = []
        for path, items in groupby(clip.items, lambda item: item.id):
            boxes = np.array([item.box for item in items], float)
            seen = supervision.Detections(boxes, confidence=np.ones(len(boxes)))
            seen["row"] = np.arange(len(boxes))
            pixels = np.asarray(Image.open(path))[..., ::-1].copy()
            seen = tracker.update(seen, pixels if kind is trackers.BoTSORTTracker else None)
            numbers = dict(zip(seen["row"] if len(seen) else [], seen.tracker_id, strict=True))
            events += [numbers.get(row, -1) for row in range(len(boxes))]
        return events

    return follow


def pieces(clip: Objects, events: list[int], truth: field.Truth) -> tuple[int, int] | None:
    """Into how many events the subject falls, and how many of their boxes are on something else.

    A peer numbers a track only from its second box, so a box with no number is forgiven if the next
    has one.
    """
    overlaps = np.array([float(iou(item.box, truth[item.id][0][1])) for item in clip.items])
    frames = [list(rows) for _, rows in groupby(range(len(events)), lambda r: clip.items[r].id)]
    best = [rows[overlaps[rows].argmax()] for rows in frames]
    if len(own := [events[row] for row in best if overlaps[row] >= 0.5]) < 2:
        return None
    lone = sum(a < 0 and b < 0 for a, b in zip(own, [*own[1:], -1], strict=True))
    numbered = list({event for event in own if event >= 0})
    return len(numbered) + lone, int((np.isin(events, numbered) & (overlaps < 0.1)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", type=Path)
    parser.add_argument("--clips", type=int, default=16)
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 3, 8])
    args = parser.parse_args()
    truth, clips = field.read_truth(args.set, 1), defaultdict(list)
    for path in truth:
        clips[path.rpartition("_")[0]].append(path)
    pipeline = RelevancePipeline("dinov2-small", objects="moving")
    for step in args.steps:
        chosen = [paths[::step] for paths in spread(list(clips.values()), args.clips)]
        found = [pipeline.embed(paths) for paths in chosen]
        for name, follow in {
            "relevance-gpu": ours,
            **{n: peer(k) for n, k in PEERS.items()},
        }.items():
            counts = [pieces(clip, follow(clip, RATE / step), truth) for clip in found]
            events, strays = np.array([each for each in counts if each]).T
            print(
                f"{RATE / step:.1f} fps, {name:14} one event in {sum(events == 1)} of "
                f"{len(events)} clips, {events.mean():.1f} events a subject, "
                f"{strays.sum()} boxes on another thing"
            )


if __name__ == "__main__":
    main()
