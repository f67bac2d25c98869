import json

import pytest

from relevance_gpu.cli.main import main
from relevance_gpu.data.embeddings import read_embeddings


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test starts with an empty cache."""
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def embed(tmp_path, encoder):
    """Runs the `embed` command, and returns what it wrote."""

    def run(source, *flags):
        out = tmp_path / "out.npz"
        main(["embed", f"--source={source}", f"--out={out}", f"--encoder={encoder}", *flags])
        return read_embeddings(out)

    return run


@pytest.fixture
def data_set(photos):
    """Writes pictures and text files into one folder, and returns it."""

    def write(pictures, texts):
        folder = photos(pictures)
        for name, content in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / name).write_text(text, "utf-8")
        return folder

    return write
