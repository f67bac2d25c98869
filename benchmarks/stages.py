"""Where one `triage` spends its time, and how often it calls the device and waits for it.

    OMP_NUM_THREADS=1 python benchmarks/stages.py MODEL SOURCE [--fps 5] [--calls]

The cache is empty. Each stage's time leaves out that of the stages within it. With no GPU,
`--calls` runs on the tests' pretended device, so its counts hold and its times do not.
"""

import argparse
import runpy
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from timing import empty_cache
from torch.overrides import TorchFunctionMode

from relevance_gpu import RelevancePipeline
from relevance_gpu.api.run import Run
from relevance_gpu.finders.key_frames import KeyFrames
from relevance_gpu.finders.usual_view import UsualView
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.loading import Chunks
from relevance_gpu.sharing.people import PeopleFinder

PRETENDED = Path(__file__).parents[1] / "tests" / "pretended_device.py"
WAITS = {"item", "tolist", "cpu", "numpy", "nonzero", "unique", "__bool__", "__int__", "__float__"}


class Stages:
    """Seconds by stage: the processor's on one CPU thread, and otherwise the wall clock's."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        alone = torch.get_num_threads() == 1 and not self.on_gpu
        self.clock = time.process_time if alone else time.perf_counter
        self.seconds: Counter[str] = Counter()
        self.inputs: Counter[str] = Counter()
        self.open, self._since = ["the rest"], self.clock()

    def tick(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()
        self.seconds[self.open[-1]] += (now := self.clock()) - self._since
        self._since = now

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.tick()
        self.open.append(name)
        try:
            yield
        finally:
            self.tick()
            self.open.pop()

    def around(self, owner: type, method: str, name: str | Callable[..., str]) -> Any:
        original = getattr(owner, method)

        def timed(*args: Any, **keywords: Any) -> Any:
            with self.stage(name if isinstance(name, str) else name(*args)):
                return original(*args, **keywords)

        return patch.object(owner, method, timed)

    def network(self, _: Embedder, network: Any, inputs: torch.Tensor) -> str:
        self.inputs[name := f"network {network.name}, {network.size} px"] += len(inputs)
        return name


class Calls(TorchFunctionMode):
    """Counts what is asked of tensors on the device, outside the networks."""

    def __init__(self, device: torch.device, stages: Stages) -> None:
        super().__init__()
        self.device, self.stages, self.calls, self.waits = device, stages, 0, 0

    def __torch_function__(
        self, function: Any, _: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        name, first = getattr(function, "__name__", ""), args[0] if args else None
        there = isinstance(first, torch.Tensor) and first.device.type == self.device.type
        if there and name != "__get__" and not self.stages.open[-1].startswith("network"):
            self.calls += 1
            self.waits += name in WAITS
        return function(*args, **kwargs or {})


def measure(pipeline: RelevancePipeline, source: Any, calls: bool = False, **options: Any) -> None:
    device = pipeline.embedder.hardware.device
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        stages = Stages(device)
        counter = Calls(device, stages)
        for watched in (
            (Chunks, "__getitem__", "decoding and resizing"),
            (Embedder, "forward", stages.network),
            (Embedder, "encode", "batching and the cache"),
            (Embedder, "encoder_for", "loading"),
            (Embedder, "namer_for", "loading"),
            (UsualView, "changes_in", "comparing with the usual view"),
            (KeyFrames, "warm_up", "key frames and boxes"),
            (KeyFrames, "find", "key frames and boxes"),
            (PeopleFinder, "find", "looking for people to blur"),
            (Run, "save", "tables, thumbnails and report"),
        ):
            stack.enter_context(stages.around(*watched))
        with empty_cache():
            with counter if calls else nullcontext():
                run = pipeline.triage(source, **options)
            if not calls:
                run.save(out)
        stages.tick()
    count, total = len(run.pictures), stages.seconds.total()
    print(f"{count} pictures, {len(run.objects)} objects, {1000 * total / count:.1f} ms a picture")
    for name, spent in stages.seconds.most_common():
        ran = f"{stages.inputs[name]:6} inputs" if name in stages.inputs else ""
        print(f"  {name:36}{1000 * spent / count:7.2f} ms{spent / total:5.0%}{ran}")
    if calls:
        each = f"{counter.calls / count:.1f} calls and {counter.waits / count:.2f} waits"
        print(f"  {each} a picture, outside the networks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("--fps", type=float, default=1.0)
    parser.add_argument("--calls", action="store_true", help="count them, which is slower")
    args = parser.parse_args()
    with ExitStack() as stack:
        if args.calls and not torch.cuda.is_available():
            stack.enter_context(runpy.run_path(str(PRETENDED))["PretendedDevice"]())
        measure(RelevancePipeline.load(args.model), args.source, args.calls, fps=args.fps)


if __name__ == "__main__":
    main()
