"""The encoders and the finder alone on a CPU, at each precision.

    OMP_NUM_THREADS=1 python benchmarks/encoder.py FOLDER

The first pictures of FOLDER are decoded beforehand. `32` and `bf16` are eager PyTorch, and the
faster of the two is the peer. The cosine is to the embeddings at `32`.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import race

from relevance_gpu.encoders import Encoder, load_encoder
from relevance_gpu.finders.usual_view import Surveyor
from relevance_gpu.pipeline.hardware import Hardware


def measure(network: Encoder, files: list[Path], precisions: list[str], rounds: int) -> str:
    files = files[: network.batch_sizes[0]]
    pictures = [Image.open(file).convert("RGB").resize((network.size,) * 2) for file in files]
    pixels, cpu = torch.from_numpy(np.stack(pictures)), torch.device("cpu")
    passes = {p: partial(Hardware.of(cpu, p).infer, network, pixels) for p in [*precisions, "int8"]}
    rows = {precision: run().float() for precision, run in passes.items()}  # and warms them up
    cosines = torch.cosine_similarity(rows["int8"], rows[precisions[0]])
    times = race(passes, rounds)
    gain = min(times[precision] for precision in precisions) / times["int8"]
    cells = " | ".join(f"{1000 * time / len(files):.0f} ms" for time in times.values())
    return f"| {network.name}, {network.size} px | {cells} | {gain:.1f}× | {cosines.mean():.4f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoders", nargs="+", default=["dinov2-small", "clip"])
    parser.add_argument("--precisions", nargs="+", default=["32", "bf16"], help="the peers")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files = sorted(args.folder.iterdir())
    print(f"| Network | {' | '.join(args.precisions)} | int8 | Gain | Cosine |")
    print("|---" * (len(args.precisions) + 4) + "|")
    for network in [*map(load_encoder, args.encoders), Surveyor(336)]:
        print(measure(network, files, args.precisions, args.rounds), flush=True)


if __name__ == "__main__":
    main()
