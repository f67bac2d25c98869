"""The default networks alone on a CPU: in our integers, in PyTorch and in other libraries.

    OMP_NUM_THREADS=1 python benchmarks/encoder.py FOLDER

Pictures of FOLDER are decoded beforehand, and a peer that calibrates does so on others than those
measured. The cosine is to PyTorch's float32. The start is all that comes before the first result,
with the weights in memory; ONNX Runtime and OpenVINO also need the export.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from encoder_peers import NAMES, Peers, Runner
from PIL import Image
from timing import race, seconds
from torch import Tensor, nn

from relevance_gpu.encoders import load_encoder
from relevance_gpu.encoders.int8 import group_size
from relevance_gpu.finders import words
from relevance_gpu.finders.networks import owl, patches
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.sharing import people

PRECISIONS = ("int8", "32", "bf16")
PICTURES = 4  # to measure the cosine on, and as many to calibrate


class LastPatches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = patches.load_network()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels).last.flatten(1)


NETWORKS = {
    "dinov2-small": (lambda: load_encoder("dinov2-small"), 168),
    "patches": (LastPatches, 336),
    "clip": (lambda: load_encoder("clip"), 224),
    "owl-vit": (lambda: owl.WordBoxes([words.VISITORS, words.OTHER_THINGS]), 768),
    "detr": (lambda: nn.Sequential(people.load_network(), nn.Flatten()), 224),
}


def measure(name: str, files: list[Path], ways: list[str], folder: Path, rounds: int) -> None:
    load, side = NETWORKS[name]
    pictures = [Image.open(file).convert("RGB").resize((side, side)) for file in files]
    halves = torch.from_numpy(np.stack(pictures)).chunk(2)
    batches, samples = (list(half.split(group_size(side))) for half in halves)
    network, runners = load(), dict[str, Runner]()
    peers = Peers(network, samples, folder / name)

    def start(way: str) -> None:
        if way in PRECISIONS:
            runners[way] = partial(Hardware.of(torch.device("cpu"), way).infer, network)
        else:
            try:
                runners[way] = getattr(peers, way)()
            except RuntimeError as error:
                print(f"| {name}, {side} px | {way} | fails: {str(error).splitlines()[0]} | | |")
                return
        runners[way](batches[0])

    if any(way.startswith(("onnx", "openvino")) for way in ways):
        print(f"| {name}, {side} px | export | | | {seconds(peers.export):.1f} s |", flush=True)
    starts = {way: seconds(partial(start, way)) for way in ways}
    times = race({way: partial(run, batches[0]) for way, run in runners.items()}, rounds)
    with torch.inference_mode():
        exact = torch.cat([network(batch) for batch in batches])
    for way, run in runners.items():
        cosine = torch.cosine_similarity(torch.cat([run(b).float() for b in batches]), exact).mean()
        each = 1000 * times[way] / len(batches[0])
        cells = f"{way} | {each:.0f} ms | {cosine:.4f} | {starts[way]:.1f} s"
        print(f"| {name}, {side} px | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=[*NETWORKS])
    ways = [*PRECISIONS, *NAMES]
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--keep", type=Path, help="a folder for the peers' models, to reuse them")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files = sorted(args.folder.iterdir())[: 2 * PICTURES]
    print("| Network | Way | A picture | Cosine | Start |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.networks:
            measure(name, files, args.ways, args.keep or Path(scratch), args.rounds)


if __name__ == "__main__":
    main()
