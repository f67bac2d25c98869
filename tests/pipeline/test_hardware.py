"""Containers and clusters, imitated."""

import multiprocessing
import os
from types import SimpleNamespace

import pytest
import torch

from relevance_gpu.cli.command import Command
from relevance_gpu.cli.commands import cache
from relevance_gpu.cli.main import main
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline import hardware
from relevance_gpu.pipeline.hardware import Hardware, device_for, keep_to_cpu_quota


@pytest.fixture
def workers(monkeypatch, tmp_path):
    def count(cores, shared_megabytes=8000, gpus=1, processes=1, chunks=1000, start="fork", **more):
        free = SimpleNamespace(free=shared_megabytes * 2**20)
        monkeypatch.setattr(hardware, "cpu_count", lambda: cores)
        monkeypatch.setattr(hardware, "_SHARED_MEMORY", tmp_path)
        monkeypatch.setattr(hardware.shutil, "disk_usage", lambda _: free)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: start)
        gpu = Hardware(torch.device("cuda"), "16-mixed", 0, processes, **more)
        return gpu.workers(chunks, 8 * 2**20)

    return count


def test_workers_share_the_cores_that_this_node_allows(workers):
    assert workers(cores=4) == 3
    assert workers(cores=128) == 16
    assert workers(cores=128, chunks=8) == 2
    assert workers(cores=16, gpus=2, processes=8) == 7


def test_threads_decode_within_dockers_shared_memory(workers, caplog):
    assert workers(cores=16, shared_megabytes=64) == 0
    assert "--shm-size=1g" in caplog.text
    assert workers(cores=16, shared_megabytes=240) == 10
    assert workers(cores=32, shared_megabytes=480, gpus=2, processes=2) == 10


@pytest.mark.parametrize("start", ["spawn", "forkserver"])
def test_only_the_command_line_lets_a_worker_start_the_program_again(workers, start):
    def nothing(command: Command) -> None: ...

    may_spawn = Command("nothing", nothing, ["--gpus=0"]).hardware.may_spawn
    assert workers(cores=4, start=start) == 0
    assert workers(cores=4, start=start, may_spawn=may_spawn) == 3


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU that works")
def test_a_gpu_that_is_counted_but_does_not_work(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert device_for(None).type == "cpu" and "GPU cannot be used" in caplog.text
    with pytest.raises(InputError, match=r"^The GPU cannot be used: .*--gpus 0"):
        device_for(1)


def too_much(*_):
    return torch.empty(2**60, dtype=torch.uint8)


def test_a_batch_is_halved_until_it_fits_and_then_stays_so():
    sizes, cpu = [], Hardware.of(torch.device("cpu"), 32)

    def network(batch):
        sizes.append(len(batch))
        return 2 * batch if len(batch) <= 3 else too_much()

    inputs = torch.arange(20.0).view(10, 2)
    assert cpu.infer(network, inputs).equal(2 * inputs)
    assert cpu.infer(network, inputs).equal(2 * inputs)
    assert sizes == [10, 5] + [2] * 10
    with pytest.raises(RuntimeError, match="allocate"):
        cpu.infer(too_much, inputs)


def test_a_command_that_runs_out_of_memory_says_what_to_do(monkeypatch, refused):
    def on_gpu(_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    for fault, remedy in ((too_much, "fewer pictures"), (on_gpu, "--gpus 0")):
        monkeypatch.setattr(cache, "main", fault)
        assert remedy in refused(main, ["cache"])
    monkeypatch.setattr(cache, "main", lambda _: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        main(["cache"])


def test_torch_keeps_to_the_quota(monkeypatch):
    threads = torch.get_num_threads()
    monkeypatch.setattr(hardware, "cpu_count", lambda: 2)
    try:
        for before, after in ((8, 2), (1, 1)):
            torch.set_num_threads(before)
            keep_to_cpu_quota()
            assert torch.get_num_threads() == after
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("tasks", "by_srun", "devices", "launcher"),
    [
        (4, False, 1, None),
        (1, False, 2, "Lightning"),
        (2, False, 2, "Lightning"),
        (1, True, 2, "Lightning"),
        (2, True, 2, "SLURM"),
    ],
)
def test_slurm_is_followed_only_if_it_started_the_processes_asked_for(
    monkeypatch, tasks, by_srun, devices, launcher
):
    job = {"NTASKS": tasks, "JOB_NAME": "survey", "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    job |= {"STEP_NUM_TASKS": tasks} if by_srun else {}
    environment = os.environ | {f"SLURM_{name}": str(value) for name, value in job.items()}
    monkeypatch.setattr(os, "environ", environment)

    def nothing(command: Command) -> None: ...

    command = Command("nothing", nothing, ["--gpus=0", f"--trainer.devices={devices}"])
    trainer = command.lightning.instantiate_trainer()
    assert trainer.world_size == devices
    if launcher:
        assert type(trainer.strategy.cluster_environment).__name__ == f"{launcher}Environment"
