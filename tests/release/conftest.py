"""The two promises to users of a release: their programs run, and their files open.

These tests use only what a release documented, and they pass on its code. Never weaken them.
"""

import shutil
from zipfile import ZipFile

import pytest

from .support import FILES, HOME, relocate, tiny_encoder, write_themes


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    """Makes a new copy of the stored project, with its pictures and sounds."""

    def copy(files=FILES):
        folder = tmp_path_factory.mktemp("survey")
        shutil.copytree(files, folder, dirs_exist_ok=True)
        for path in files.glob("*.zip"):
            with ZipFile(path) as archive:
                archive.extractall(folder)
        relocate(folder, HOME, str(folder))
        write_themes(folder / "themes.npz")
        return folder

    return copy


@pytest.fixture
def project(unpack, monkeypatch):
    """The test runs in its own copy of the project, with an empty cache."""
    monkeypatch.chdir(folder := unpack())
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(folder / "empty-cache"))
    return folder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Makes `ENCODER` available, and gives the folder that holds its files."""
    with tiny_encoder(tmp_path_factory.mktemp("hub")) as folder:
        yield folder
