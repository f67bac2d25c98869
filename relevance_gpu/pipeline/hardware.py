"""Where a pipeline computes, at what precision, and with which other processes."""

import logging
import multiprocessing
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from joblib import cpu_count
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn

from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError, is_out_of_memory, require_among
from relevance_gpu.ops.tensors import with_float64

log = logging.getLogger(__name__)

INT8 = "int8"
# Lightning's names. The cache's keys hold them.
_ALIASES = {"32": "32-true", "64": "64-true", "16": "16-mixed", "bf16": "bf16-mixed"}
_AUTOCAST = {"32-true": None, "64-true": None, "16-mixed": torch.float16}
_AUTOCAST |= {"16-true": torch.float16, "bf16-mixed": torch.bfloat16, "bf16-true": torch.bfloat16}

_MAX_WORKERS = 16
_SHARED_MEMORY = Path("/dev/shm")
_CHUNKS_UNDER_WAY = 3  # of each worker: two in the queue, and the one that it is filling


@dataclass(frozen=True)
class Hardware:
    network_device: torch.device
    """Where the encoder and the finders' networks run."""
    precision: str
    """The encoder's. Everything after it is float32."""
    rank: int = 0
    processes: int = 1
    """They share the embedding through `torch.distributed`, and all get every row."""
    by_default: bool = False
    """Whether the precision was left out, so that each network may take its own fastest."""
    may_spawn: bool = False
    """Whether the program is safe to start again, as a worker does where it cannot be forked."""
    _fitting: dict[Any, int] = field(default_factory=dict, compare=False, repr=False)
    """The largest batch to try, for each network and shape of input that ran out of memory."""

    @classmethod
    def of(
        cls, device: torch.device, precision: int | str | None, rank: int = 0, processes: int = 1
    ) -> Self:
        """With no `precision`, the fastest that the device has."""
        name = _ALIASES.get(str(precision), str(precision)) if precision else _fastest(device)
        require_among([name], [*_AUTOCAST, INT8], "precision")
        if name == INT8 and device.type != "cpu":
            raise InputError("--precision int8 is for a CPU. Leave it out, or add --gpus 0.")
        return cls(device, name, rank, processes, not precision)

    @property
    def device(self) -> torch.device:
        """Where the networks' results are kept and scored."""
        return with_float64(self.network_device)

    def for_network(self, network: Encoder) -> Self:
        """This hardware, at the precision that `network` runs in."""
        if network.size is None:  # sound has no weights to round
            return replace(self, precision="32-true")
        return self.rounding() if network.rounds_well else self

    def rounding(self) -> Self:
        """This hardware in 8-bit integers, if no precision was asked for and they are fastest."""
        quicker = self.by_default and _integers_are_fastest(self.network_device)
        return replace(self, precision=INT8) if quicker else self

    def batch_size(self, network: Encoder, asked: int | None) -> int:
        """Inputs for each call. `asked` is meant for the encoder; the finder takes its share."""
        on_gpu = self.device.type == "cuda"
        count = network.batch_sizes[on_gpu]
        if asked:
            count = max(1, asked * count // Encoder.batch_sizes[on_gpu])
        if self.precision != INT8:
            return count
        from relevance_gpu.encoders.int8 import group_size

        group = group_size(network.size or 0)
        return group * (-(-count // group) if asked else torch.get_num_threads())

    def arithmetic(self, network: Encoder, asked: int | None) -> dict[str, Any]:
        """All that decides the last digits of an embedding, for the cache's key."""
        batch = None if self.precision == INT8 else self.batch_size(network, asked)
        return {"device": self.network_device.type, "precision": self.precision, "batch": batch}

    def infer(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """`network(inputs)` at this precision, without gradients, in parts if memory runs out."""
        key = id(network), inputs.shape[1:]
        while True:
            size = min(self._fitting.get(key, len(inputs)), len(inputs))
            try:
                if size == len(inputs):
                    return self._infer(network, inputs)
                return torch.cat([self._infer(network, part) for part in inputs.split(size)])
            except (RuntimeError, MemoryError) as error:
                if size <= 1 or not is_out_of_memory(error):
                    raise
            # Only here has the error let go of the tensors in its traceback.
            self._fitting[key] = size // 2
            where = self.network_device
            log.warning("Out of memory on %s. Going on in batches of %d.", where, size // 2)

    def _infer(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if self.precision == INT8:
            from relevance_gpu.encoders.int8 import run_in_int8  # Numba takes a moment to start

            return run_in_int8(network, inputs)
        dtype, device = _AUTOCAST[self.precision], self.network_device
        if apart := device != self.device:
            network = network.to(device) if isinstance(network, nn.Module) else network
            inputs = inputs.to(device)
        with torch.inference_mode(), torch.autocast(device.type, dtype, enabled=bool(dtype)):
            outputs = network(inputs)
            return outputs.to(self.device) if apart else outputs

    def workers(self, chunks: int, chunk_bytes: int) -> int:
        """How many processes should decode `chunks` for this one. With 0, threads do."""
        if self.device.type != "cuda":  # a process would take a core from under the encoder
            return 0
        if not (self.may_spawn or _workers_are_forked()):
            return 0
        on_this_node = max(min(self.processes, torch.cuda.device_count()), 1)
        count = max(min(cpu_count() // on_this_node - 1, _MAX_WORKERS, chunks // 4), 0)
        each = on_this_node * _CHUNKS_UNDER_WAY * chunk_bytes
        if not _SHARED_MEMORY.is_dir():
            return count
        if (room := shutil.disk_usage(_SHARED_MEMORY).free // each) >= count:
            return count
        log.warning(
            "Shared memory is too small for %d decoding processes, so this may be slow. "
            "In Docker, add --shm-size=%dg.",
            count,
            -(-count * each // 2**30),
        )
        return room if 2 * room >= count else 0


def keep_to_cpu_quota() -> None:
    """torch counts the machine's cores, even where a container may use only a few of them."""
    if (allowed := cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(allowed)


def device_for(gpus: int | None) -> torch.device:
    """The CPU for 0, and otherwise the first GPU. None takes a GPU if one works."""
    if gpus in (None, 1) and torch.backends.mps.is_available():
        return torch.device("mps", 0)
    present = 0 if gpus == 0 else torch.cuda.device_count()
    if present and (fault := _gpu_fault(present)):
        if gpus is not None:
            raise InputError(f"The GPU cannot be used: {fault}. Use --gpus 0 to run on the CPU.")
        log.warning("The GPU cannot be used (%s), so this runs on the CPU.", fault)
        present = 0
    if gpus is not None and not 0 <= gpus <= present:
        raise InputError(
            f"--gpus {gpus} was asked for, but this machine has {present} CUDA devices. "
            "Use --gpus 0 to run on the CPU."
        )
    return torch.device("cuda", 0) if present else torch.device("cpu")


def _gpu_fault(present: int) -> str | None:
    """torch also counts a GPU that is taken, or is too old or too new for it or for the driver."""
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % present)
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return re.split(r"\. |\n", str(error).strip())[0].rstrip(".") or type(error).__name__
    return None


def _workers_are_forked() -> bool:
    """They are not on Windows and macOS, nor from Python 3.14 on."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (chosen or multiprocessing.get_all_start_methods()[0]) == "fork"


def _integers_are_fastest(device: torch.device) -> bool:
    """Our kernels are tuned for AVX2 and AVX-512. Intel's matrix units (AMX) they cannot use."""
    features = get_host_cpu_features()
    return device.type == "cpu" and features.get("avx2", False) and not features.get("amx-bf16")


def _fastest(device: torch.device) -> str:
    """Mixed precision where the hardware has the instructions for it; emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native else "16-mixed"
    native = device.type == "cpu" and get_host_cpu_features().get("avx512bf16", False)
    return "bf16-mixed" if native else "32-true"
