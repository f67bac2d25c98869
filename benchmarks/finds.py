"""Camera-trap JPEGs to finds, beside DETR-ResNet-50's boxes and the same encoders on the crops.

    OMP_NUM_THREADS=1 python benchmarks/finds.py FOLDER

Ours is `triage` with an empty cache, up to the tables of finds. Writing them, with the report and
its thumbnails, is timed apart. The peer stops at the embeddings.
It runs at PyTorch's best precision, and at ours on the crops. Loading weights is not timed.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import empty_cache, seconds

from relevance_gpu import RelevancePipeline
from relevance_gpu.api.run import Run
from relevance_gpu.pipeline.hardware import Hardware

DETECTOR, CONFIDENCE = "facebook/detr-resnet-50", 0.5


def triage(pipeline: RelevancePipeline, files: list[Path], objects: str = "auto") -> Run:
    with empty_cache():
        return pipeline.triage(files, objects=objects)


def peer(pipeline: RelevancePipeline) -> Callable[[list[Path]], None]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    embedder, eager = pipeline.embedder, Hardware.of(torch.device("cpu"), None)
    processor, words = AutoImageProcessor.from_pretrained(DETECTOR), pipeline.detector.vocabulary
    encoders = {embedder.encoder_for(), *([embedder.namer_for(words.encoder)] if words else [])}
    network = AutoModelForObjectDetection.from_pretrained(DETECTOR)
    network.to(memory_format=torch.channels_last)

    def run(files: list[Path]) -> None:
        crops = []
        for file in files:
            picture = Image.open(file).convert("RGB")
            pixels = processor(picture, return_tensors="pt").pixel_values
            seen = eager.infer(network, pixels.contiguous(memory_format=torch.channels_last))
            (found,) = processor.post_process_object_detection(
                seen, CONFIDENCE, [picture.size[::-1]]
            )
            crops += [picture.crop(box) for box in found["boxes"].tolist()]
        for encoder in encoders if crops else ():
            resized = [crop.resize((encoder.size,) * 2) for crop in crops]
            embedder.forward(encoder, torch.from_numpy(np.stack(resized)))

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", help="left out: the default")
    parser.add_argument("--precision")
    parser.add_argument("--count", type=int, help="pictures for us; left out, all")
    parser.add_argument("--every", type=int, default=24, help="the peer takes one in so many")
    args = parser.parse_args()
    files = sorted(args.folder.iterdir())[: args.count]
    few = files[:: args.every]

    pipeline = RelevancePipeline(args.encoder, gpus=0, precision=args.precision).fit(files[:5])
    detect = peer(pipeline)
    detect(few[:1])
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as out:
        triage(pipeline, files[:40], "fixed").save(out)  # compiles and imports
        totals["peer"] += seconds(lambda: detect(few[::2]))  # half before ours, and half after
        runs: list[Run] = []
        totals["ours"] += seconds(lambda: runs.append(triage(pipeline, files)))
        totals["peer"] += seconds(lambda: detect(few[1::2]))
        totals["saving"] += seconds(lambda: runs[0].save(out))
    ours, saving = totals["ours"] / len(files), totals["saving"] / len(files)
    theirs, objects = totals["peer"] / len(few), len(runs[0].objects)
    print(f"{len(files)} pictures, {objects} objects. Peer: {theirs:.3f} s each")
    print(f"To finds: {ours:.3f} s, {theirs / ours:.1f}×")
    print(f"With the report: {ours + saving:.3f} s, {theirs / (ours + saving):.1f}×")


if __name__ == "__main__":
    main()
