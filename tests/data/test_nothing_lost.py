"""Killing, sharing, filling and sharding, each with real processes."""

import multiprocessing
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager

import pytest

from relevance_gpu.cli.main import main
from relevance_gpu.data.embeddings import read_embeddings
from relevance_gpu.pipeline.embedding import Embedder

NAMES = [f"{n:03}.png" for n in range(150)]

# Run by `exec`, since a child of the fork server cannot import this file.
CHILD = """
import os, torch
from relevance_gpu.cli.main import main
from relevance_gpu.pipeline import collecting
os.environ.update(environment)
torch.set_num_threads(1)
collecting._SAVE_SECONDS = 0
main(args)
"""


@pytest.fixture
def start(encoder, cache):
    """Starts `embed` in a new process that has the libraries imported already."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(
        [
            "relevance_gpu.api.pipeline",
            "relevance_gpu.cli.trainer",
            "timm",
            "transformers.utils",
        ]
    )

    def run(source, out, *flags, **environment):
        args = ["embed", f"--source={source}", f"--out={out}", f"--encoder={encoder}", *flags]
        names = {"args": args, "environment": environment | {"RELEVANCE_GPU_CACHE": str(cache)}}
        started.append(context.Process(target=exec, args=(CHILD, names)))
        started[-1].start()
        return started[-1]

    yield run
    for process in started:
        process.kill()


def exit_codes(*processes):
    for process in processes:
        process.join(300)
    return [process.exitcode for process in processes]


def assert_same(found, expected):
    assert (found.items, found.skipped) == (expected.items, expected.skipped)
    assert found.embeddings.equal(expected.embeddings)


def stored_bytes(cache, name="*.sqlite"):
    return sum(file.stat().st_size for file in cache.glob(f"*/{name}"))


def test_a_run_that_is_killed_again_and_again_resumes(
    photos, embed, start, cache, tmp_path, monkeypatch
):
    folder, flags = photos(NAMES), ("--tile=64",)
    expected = embed(folder, *flags)
    name = max(cache.glob("*/*.sqlite"), key=lambda file: file.stat().st_size).name  # the encoder's
    shutil.rmtree(cache)
    for fatal in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        before = max(stored_bytes(cache, name), 3 * 16384)  # an empty cache is three pages
        process = start(folder, tmp_path / "killed.npz", *flags)
        while process.is_alive() and stored_bytes(cache, name) <= before:
            time.sleep(0.001)  # the file grows in the middle of a transaction
        os.kill(process.pid, fatal)
        assert exit_codes(process) in ([-fatal], [128 + fatal])
    assert not (tmp_path / "killed.npz").exists()
    forward, fresh = Embedder.forward, []
    monkeypatch.setattr(Embedder, "forward", lambda *a: fresh.append(len(a[2])) or forward(*a))
    assert_same(embed(folder, *flags), expected)
    assert 0 < sum(fresh) < len(expected.items)


def test_two_runs_share_the_cache(photos, embed, start, cache, tmp_path, capsys):
    expected = embed(folder := photos(NAMES))
    shutil.rmtree(cache)
    outs = [tmp_path / "first.npz", tmp_path / "second.npz"]
    assert exit_codes(*[start(folder, out) for out in outs]) == [0, 0]
    for rows in (*map(read_embeddings, outs), embed(folder)):
        assert_same(rows, expected)
    assert "0 embedded, 150 from the cache" in capsys.readouterr().out


@contextmanager
def no_file_beyond(size):
    """The kernel refuses writes past `size`, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_output_and_cache_whole(photos, embed, cache, tmp_path, refused):
    expected = embed(folder := photos(NAMES))
    shutil.rmtree(cache)
    embed(folder, "--sample=3")
    earlier = (tmp_path / "out.npz").read_bytes()
    with no_file_beyond(stored_bytes(cache)):
        assert "Cannot use the cache" in refused(embed, folder)
    assert (tmp_path / "out.npz").read_bytes() == earlier

    assert_same(embed(folder), expected)
    earlier = (tmp_path / "out.npz").read_bytes()
    with no_file_beyond(len(earlier) // 2):
        refused(embed, folder)
    assert (tmp_path / "out.npz").read_bytes() == earlier
    assert not list(tmp_path.glob(".partial*"))


def test_pixels_are_let_go_once_embedded(photos, embed):
    def peak(source):
        tracemalloc.start()  # it sees NumPy's memory, which holds the pixels
        embed(source, "--data.batch_size=7")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    embed(photos(NAMES[:1], "warm"))
    few, many = peak(photos(NAMES[:100], "few")), peak(photos([f"{n}.png" for n in range(400)]))
    assert many - few < 0.1 * 300 * 160 * 160 * 3


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@pytest.mark.parametrize("count", [1, 75])
def test_two_nodes_give_one_processs_rows(photos, embed, start, cache, tmp_path, count):
    folder = photos(NAMES[:count])
    (folder / "040-empty.png").touch()
    expected = embed(folder)
    shutil.rmtree(cache)
    flags = ("--gpus=0", "--trainer.num_nodes=2", "--trainer.strategy=ddp")
    cluster = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "LOCAL_RANK": "0"}
    nodes = [start(folder, tmp_path / f"{n}.npz", *flags, NODE_RANK=n, **cluster) for n in "01"]
    assert exit_codes(*nodes) == [0, 0]
    assert_same(read_embeddings(tmp_path / "0.npz"), expected)
    assert not (tmp_path / "1.npz").exists()


def test_two_processes_fit_and_triage_as_one_does(photos, encoder, cache, tmp_path):
    known = photos([f"{label}/{name}" for label in ("bus", "car") for name in NAMES[:20]], "known")
    batch = photos(NAMES[:75])
    fit = ["fit", f"--source={known}", f"--background={batch}", f"--encoder={encoder}", "--gpus=0"]
    main([*fit, f"--out={tmp_path / 'one'}"])
    shutil.rmtree(cache)
    two = [sys.executable, "-m", "relevance_gpu", *fit, f"--out={tmp_path / 'two'}"]
    output = subprocess.run([*two, "--trainer.devices=2"], capture_output=True, text=True)
    assert output.returncode == 0 and output.stdout.count("on 2 × cpu") == 2, output.stderr
    for name in ("one", "two"):
        out = tmp_path / f"{name}-run"
        main(["triage", f"--detector={tmp_path / name}", f"--source={batch}", f"--out={out}"])
    one, two = ((tmp_path / f"{name}-run/results.csv").read_text() for name in ("one", "two"))
    assert one == two
