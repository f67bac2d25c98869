"""The downloads, from small local files in the real archives' layouts."""

import hashlib
import io
import tarfile
import zipfile

import numpy as np
import pytest

from relevance_gpu.data import public
from relevance_gpu.data.images import load_picture
from relevance_gpu.data.sources import list_source
from relevance_gpu.errors import InputError


@pytest.fixture
def cifar(tmp_path, monkeypatch, picture):
    planes = np.asarray(picture(size=(32, 32))).transpose(2, 0, 1).tobytes()
    files = {"fine_label_names.txt": b"apple\nbus\n", "test.bin": b"\x09\x00" + planes}
    files["train.bin"] = b"\x09\x01" + planes + b"\x09\x00" + planes
    with tarfile.open(archive := tmp_path / "cifar-100-binary.tar.gz", "w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    monkeypatch.setattr(public, "_CIFAR_URL", archive.as_uri())
    monkeypatch.setattr(public, "_CIFAR_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    return archive


def test_cifar100_is_downloaded_once(cifar, picture):
    items = list_source("cifar100", labelled=True).items
    assert [i.id for i in items] == [
        "test/apple/00000.png",
        "train/apple/00001.png",
        "train/bus/00000.png",
    ]
    assert load_picture(items[0]).tobytes() == picture(size=(32, 32)).tobytes()
    cifar.unlink()
    assert list_source("cifar100", labelled=True).items == items


def test_a_failed_or_damaged_download_can_be_retried(cifar):
    whole = cifar.read_bytes()
    cifar.unlink()
    with pytest.raises(InputError, match="Fetch it another way"):
        list_source("cifar100")
    cifar.write_bytes(whole[:-20])
    with pytest.raises(InputError, match="damaged"):
        list_source("cifar100")
    cifar.write_bytes(whole)
    assert len(list_source("cifar100").items) == 3


def test_domainnet_follows_its_split_lists(tmp_path, monkeypatch):
    names = {"train": "real/bus/real_048_000001.jpg", "test": "real/train/real_317_000002.jpg"}
    (lists := tmp_path / "domainnet" / "txt").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "real.zip", "w") as archive:
        for split, name in names.items():
            archive.writestr(name, "pixels")
            (lists / f"real_{split}.txt").write_text(f"{name} 47\n")
    monkeypatch.setattr(public, "_DOMAINNET_URL", tmp_path.as_uri())
    items = list_source("domainnet", labelled=True).items
    assert [(item.split, item.label) for item in items] == [("test", "train"), ("train", "bus")]
