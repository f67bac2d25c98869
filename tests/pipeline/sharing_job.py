"""Searches the folders in the current one, and records what each process did and found."""

import json
import logging
import os
import runpy
import sys
from collections import Counter
from pathlib import Path

import torch
from torch import distributed

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.finders.networks import owl, patches
from relevance_gpu.finders.usual_view import UsualView
from relevance_gpu.pipeline import stretches
from relevance_gpu.pipeline.collecting import Collector
from relevance_gpu.pipeline.hardware import Hardware

rank, processes = map(int, sys.argv[1:])
stand_ins = runpy.run_path(str(Path(__file__).parents[1] / "stand_ins.py"))
patches.load_network, owl.WordBoxes = stand_ins["ByColour"], stand_ins["Blobs"]
if processes > 1:
    store = distributed.FileStore("store", processes)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=processes)
done, said, cases = Counter(), [], {}


def count(owner, method, name, amount):
    real = getattr(owner, method)

    def counted(self, given, *rest):
        done[name] += amount(given)
        return real(self, given, *rest)

    setattr(owner, method, counted)


def own_finder(image):
    done["own"] += 1
    return [[0, 0, 50, 60]]


def case(name, source, stretch=1024, finder=None, **options):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Flatten())
    pipeline = RelevancePipeline(network, image_size=32, gpus=0, finder=finder)
    pipeline.on(Hardware.of(torch.device("cpu"), 32, rank, processes))
    os.environ["RELEVANCE_GPU_CACHE"] = f"cache/{name}-{rank}-of-{processes}"
    stretches._STRETCH = stretch
    done.clear()
    said.clear()
    try:
        objects = pipeline.embed(source, **options)
        found = [[(i.id, i.box, i.empty) for i in objects.items], objects.rows.tolist()]
        found += [objects.skipped, [line for line in said if "×" not in line]]
    except InputError as error:
        found = str(error)
    cases[name] = {"found": found, "done": dict(done)}


count(UsualView, "changes_in", "compared", len)
count(UsualView, "remember", "remembered", len)
count(Collector, "add", "rows", len)
(log := logging.getLogger("relevance_gpu")).setLevel(logging.INFO)
log.addHandler(handler := logging.Handler())
handler.emit = lambda record: said.append(record.getMessage())

case("cameras", "cameras", stretch=12, objects="auto")
case("one camera", "cameras/0", objects="auto", shortcuts=False)
case("mosaic", "mosaic", tile=128)
case("own", "cameras/0", finder=own_finder)
case("fault", "cameras", stretch=12, finder=lambda image: "no" if image.width > 400 else None)
Path(f"{rank}-of-{processes}.json").write_text(json.dumps(cases))
if processes > 1:
    distributed.destroy_process_group()
