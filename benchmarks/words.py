"""Examples, a prompt and both, and how often a class's own name is offered for it.

    python benchmarks/words.py FILE.npz ENCODER SUITE GROUP=PROMPT...

FILE was embedded with ENCODER, and SUITE is a name in tasks.json. The tasks are the small ones.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import suites
import torch
from ablation import alerts, mean, print_table, quiet_day
from episodes import Data
from torch.nn.functional import normalize

from relevance_gpu import RelevanceDetector
from relevance_gpu.encoders import load_encoder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("encoder")
    parser.add_argument("suite", choices=suites.SUITES)
    parser.add_argument("prompts", nargs="+")
    arguments = parser.parse_args()
    stored, encoder = np.load(arguments.file), load_encoder(arguments.encoder)
    points, labels = torch.from_numpy(stored["embeddings"]).float(), stored["labels"]
    data, rows = Data(points, labels, stored["split"] == "train", {}), defaultdict(list)
    for name, phrase in (each.split("=") for each in arguments.prompts):
        group = np.intersect1d(suites.SUITES[arguments.suite]["groups"][name].split(), labels)
        prompt = encoder.embed_text([phrase])
        for task in suites.small(replace(data, groups={name: group.tolist()}), repeats=2):
            kinds = {"examples": (task.known, None), "prompt": (None, prompt)}
            for kind, (known, words) in (kinds | {"both": (task.known, prompt)}).items():
                detector = RelevanceDetector().fit(known, prompts=words)
                figures = alerts(task, detector.triage(task.batch))
                rows[kind].append(figures | {"quiet day": quiet_day(task, detector)})
    print_table(arguments.encoder, {kind: mean(figures) for kind, figures in rows.items()})

    classes = np.unique(labels)
    texts = encoder.embed_text([f"a photo of a {name.replace('_', ' ')}" for name in classes])
    means = torch.stack([normalize(points[labels == name]).mean(0) for name in classes])
    offered = (means @ normalize(texts).T).topk(3).indices == torch.arange(len(classes))[:, None]
    print(f"Own name among three of {len(classes)}: {offered.any(1).float().mean():.0%}")
