"""What the tests share with the scripts that made their files. It uses only the public surface."""

import csv
import hashlib
import json
import re
import signal
import subprocess
import sys
import zlib
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load, save_file

from relevance_gpu.__main__ import main

FILES = Path(__file__).parent / "files"
OBJECT_FILES = Path(__file__).parent / "object_files"
"""What the second release stored. `FILES` are the first's."""
HOME = "/survey"
"""Stands for the project's folder in the stored files, which name pictures by absolute path."""
ENCODER = "example/tiny-clip"
FINDER = "models--facebook--dinov2-small"
CPU = "--gpus 0 --trainer.precision 32"
SCORES = ("bucket", "relevance", "novelty", "cluster", "nearest_class", "alert")
"""The columns of results.csv that a scorer decides."""
_CLIP = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 32},
    "text_cfg": {"context_length": 8, "vocab_size": 49408, "width": 8, "heads": 2, "layers": 1},
}


def run(command):
    main(command.split())


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(folder):
    return {row["id"]: row for row in table(Path(folder, "results.csv"))}


def facts(folder):
    """results.csv without what a better scorer may change."""
    rows = results(folder).items()
    return {id_: {k: v for k, v in row.items() if k not in SCORES} for id_, row in rows}


def seeded(name, *shape):
    """Uniform noise of variance 1, from the one NumPy generator whose stream is frozen."""
    whole = np.random.RandomState(zlib.crc32(name.encode())).randint(-887, 888, shape)
    return torch.as_tensor(whole / 512).float()


@contextmanager
def tiny_encoder(folder):
    """Offer `ENCODER` from an offline Hugging Face cache: the same name and weights anywhere."""
    import open_clip
    from huggingface_hub import constants

    repository, commit = folder / f"models--{ENCODER.replace('/', '--')}", "0" * 40
    (snapshot := repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    weights = {
        name: seeded(name, *value.shape) / 32 + bool(re.search(r"ln_\w+\.weight", name))
        for name, value in open_clip.CLIP(**_CLIP).state_dict().items()
    }
    save_file(weights, snapshot / "open_clip_model.safetensors")
    (snapshot / "open_clip_config.json").write_text(json.dumps({"model_cfg": _CLIP}))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": True}.items():
            patch.setattr(constants, name, value)
            patch.setenv(name, str(value))
        yield snapshot


def relocate(project, old, new):
    """Change the folder in the absolute paths that runs, models and `embed` files hold."""
    for path in project.glob("*/run.arrow"):
        finished = path.read_bytes().startswith(b"ARROW1")
        rows = (pa.ipc.open_file if finished else pa.ipc.open_stream)(path.read_bytes()).read_all()
        paths = [p and p.replace(old.encode(), new.encode(), 1) for p in rows["path"].to_pylist()]
        header = json.loads(rows.schema.metadata[b"run"])
        header["model_paths"] = [p.replace(old, new, 1) for p in header["model_paths"]]
        rows = rows.set_column(rows.column_names.index("path"), "path", pa.array(paths))
        rows = rows.replace_schema_metadata({"run": json.dumps(header)})
        if not finished:  # as a watch leaves it, with no mark at its end
            parts = [rows.schema, *rows.to_batches()]
            path.write_bytes(b"".join(part.serialize() for part in parts))
            continue
        with path.open("wb") as file, pa.ipc.new_file(file, rows.schema) as writer:
            writer.write(rows)
    for path in project.glob("*.model"):
        _relocate_model(path, old, new)
    for path in project.glob("*.npz"):
        with np.load(path) as file:
            arrays = dict(file)
        if "paths" in arrays:
            paths = np.array([p.replace(old, new, 1) for p in arrays["paths"]])
            np.savez_compressed(path, **arrays | {"paths": paths})


def _relocate_model(path, old, new):
    with safe_open(path, "pt") as file:
        text = file.metadata()["relevance_gpu"]
    if f'"{old}' not in text:
        return
    header, tensors = json.loads(text.replace(f'"{old}', f'"{new}')), load(path.read_bytes())
    digest = hashlib.sha256(json.dumps(header["fields"], sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    save_file(tensors, path, {"relevance_gpu": json.dumps(header | {"sha256": digest.hexdigest()})})


class Review:
    """A client of one review server."""

    def __init__(self, address):
        self.address = address

    def get(self, route, body=None):
        request = Request(self.address + route, body, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
            return response.read()

    def view(self, tab, query=""):
        return json.loads(self.get(f"view?tab={tab}{query}"))

    def post(self, route, **body):
        return json.loads(self.get(route, json.dumps(body).encode()))["message"]

    def groups(self):
        """Each group of each bucket, with the fields that name it to the `group` route."""
        for tab in ("OOD_R", "OOD_I", "ID_R", "ID_I"):
            view = self.view(tab)
            for group in view["groups"]:
                yield group, {"tab": tab, "revision": view["revision"], "key": group["key"]}


@contextmanager
def review(project, flags):
    """Run `relevance-gpu review` in its own process, and end it with Ctrl-C."""
    command = [sys.executable, "-m", "relevance_gpu", "review", *flags.split()]
    # A suite that runs in the background has Ctrl-C ignored, and its children would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=project, stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/\S+", line) for line in process.stdout)
            address = next(filter(None, found), None)
            assert address, "The review ended before it printed an address."
            yield Review(address[0])
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0
        finally:
            process.kill()


def write_themes(path):
    """Labelled embeddings of twelve classes, which lie together in four themes."""
    themes = ["bus car van", "cat dog fox", "fig lime pear", "axe rake saw"]
    points, labels = [], []
    for axis, theme in enumerate(themes):
        for name in theme.split():
            centre = 8 * torch.eye(16)[axis] + seeded(name, 16)
            points.append(centre + 0.4 * seeded(f"{name} pictures", 16, 16))
            labels += [name] * 16
    ids = [f"{name}/{row}.png" for row, name in enumerate(labels)]
    split = ["train", "test"] * (len(labels) // 2)
    np.savez(path, embeddings=torch.cat(points).numpy(), labels=labels, ids=ids, split=split)


_THEMES = "--source themes.npz --relevant bus,car,van --reduce pca --out out --gpus 0"
_SETS = "--known examples.npz --candidates today.npz,yesterday.npz --size 8 --k 2 --out out"
_BRIEF = "--training.epochs 2 --training.protect_epochs 1 --gpus 0"
EXPERIMENTS = {
    "prior-knowledge": {"distances": ["euclidean"], "clusters": 6, "subsets": 1},
    "clustering": {"distances": ["kl"], "clusters": 6, "known": [1], "subsets": 1, "repeats": 1},
    "k": {"distances": ["kl"], "fewest": 2, "most": 6, "step": 2, "known": [1], "subsets": 1},
    "errors": {"distances": ["euclidean"], "clusters": 6, "subsets": 1},
    "novelty": {"clusters": 6, "one_in": 3, "repeats": 1},
    "dimensions": {"distances": ["kl"], "clusters": 6, "known": [1], "subsets": 1, "repeats": 1},
    "near-classes": {
        "distances": ["euclidean"],
        "clusters": 6,
        "nearest": [1, 2],
        "known": [1],
        "subsets": 1,
    },
    "unlike-classes": {"clusters": 6, "themes": 2, "subsets": 1},
    "combine": {"clusters": 6, "known": [1, 2], "subsets": 1, "repeats": 1},
}
SAVED = {
    "fit": "--source examples --relevant car,bus --background yesterday --negatives empty "
    f"--encoder {ENCODER} --model.detector.threshold 0.7 --out new.model --seed 3 {CPU}",
    "triage": f"--detector vehicles.model --source today --group-by 1 --top 2 --out out {CPU}",
    "embed": f"--source today --encoder {ENCODER} --fps 2 --data.batch_size 8 --out new.npz {CPU}",
    "evaluate": "--source themes.npz --known car,cat --relevant bus,car,van --out out --gpus 0",
    "review": "run --export out",
    "protect rank": f"{_SETS} --resamples 2 {_BRIEF}",
    "protect select": f"{_SETS} {_BRIEF}",
    "protect study": f"{_SETS} --repeats 1 {_BRIEF}",
    "protect train": "--known examples.npz --outliers yesterday.npz --method augmented "
    f"--out new.safetensors {_BRIEF}",
    "protect apply": "--classifier head.safetensors --source today.npz --out out --gpus 0",
} | {
    f"experiment {name}": f"{_THEMES} --dimensions 3,4"
    + "".join(
        f" --{flag} {','.join(map(str, np.atleast_1d(value)))}" for flag, value in options.items()
    )
    for name, options in EXPERIMENTS.items()
}
"""The flags from which each command's config in `files/configs` was printed."""


def saved_config(command):
    return f"configs/{command.replace(' ', '-')}.yaml"
