"""Decoding and resizing with torch, as on a GPU, against Pillow on the host."""

from itertools import chain

import numpy as np
import pytest
import torch
from PIL import Image

from relevance_gpu.data.records import Item
from relevance_gpu.pipeline import device_copies
from relevance_gpu.pipeline.device_copies import HeldOnDevice
from relevance_gpu.pipeline.readers import Held, ObjectReader, PictureReader

SIZE = (1400, 900)
READERS = [PictureReader(size, by_copy=True) for size in (16, 336, 768)] + [ObjectReader(168)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def decoded(monkeypatch):
    """How many files each call of the device's decoder was given."""
    counts, decode = [], device_copies._decoded
    monkeypatch.setattr(
        device_copies, "_decoded", lambda files, to: counts.append(len(files)) or decode(files, to)
    )
    return counts


def items_of(path):
    boxes = [None], [(30, 40, 80, 75), (100, 50, 800, 850), (5000, 0, 5100, 100)]
    return [[Item(path.name, path=str(path), box=box) for box in some] for some in boxes]


def assert_as_on_the_host(paths, device):
    files, held = [items for path in paths for items in items_of(path)], HeldOnDevice(device)
    for reader in READERS:
        both = (each.read(reader, files, map) for each in (held, Held()))
        for ours, theirs in zip(*map(chain.from_iterable, both), strict=True):
            if isinstance(theirs, Exception):
                assert str(ours) == str(theirs)
                continue
            assert ours[0] == theirs[0] and ours[1].device.type == device.type
            assert abs(ours[1].cpu().numpy().astype(int) - theirs[1]).mean() < 1.5


def test_every_orientation_and_kind_of_colour(device, picture, tmp_path, decoded):
    for orientation in range(1, 9):
        tags = Image.Exif()
        tags.update({0x112: orientation, 0x132: "2024:05:06 07:08:09"})
        image = picture(orientation, SIZE).convert("L" if orientation == 3 else "RGB")
        image.save(tmp_path / f"{orientation}.jpg", exif=tags, subsampling=orientation % 3)
    assert_as_on_the_host(sorted(tmp_path.iterdir()), device)
    assert decoded[0] == 16


def test_the_host_reads_what_is_not_a_plain_jpeg(device, picture, tmp_path, decoded):
    image = picture(0, SIZE)
    image.save(tmp_path / "plain.png")
    image.save(tmp_path / "progressive.jpg", progressive=True)
    image.save(tmp_path / "rgb.jpg", keep_rgb=True)
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    image.save(path := tmp_path / "cut.jpg", comment=b"\xff\xda a thumbnail \xff\xd9")
    (tmp_path / "halved.jpg").write_bytes((whole := path.read_bytes())[: len(whole) // 2])
    path.write_bytes(whole[:-2])
    (tmp_path / "text.jpg").write_text("not a picture")
    assert_as_on_the_host(sorted(tmp_path.iterdir()), device)
    assert not decoded


def test_a_file_that_the_decoder_refuses_harms_no_other(device, picture, tmp_path, decoded):
    for name in ("a", "b", "c"):
        picture(0, SIZE).save(path := tmp_path / f"{name}.jpg")
    data = path.read_bytes()
    table = data.index(b"\xff\xc4") + 5
    path.write_bytes(data[:table] + b"\xff" * 16 + data[table + 16 :])
    assert_as_on_the_host(sorted(tmp_path.iterdir()), device)
    assert decoded[:2] == [6, 1]


def test_a_picture_is_decoded_once_and_alike_in_any_company(device, picture, tmp_path, decoded):
    for seed in range(3):
        picture(seed, SIZE).save(tmp_path / f"{seed}.jpg")
    files, held = [items_of(path)[0] for path in sorted(tmp_path.iterdir())], HeldOnDevice(device)
    for size in (16, 96, 336, 168):
        together = held.read(reader := PictureReader(size, by_copy=True), files, map)
    assert decoded == [3]
    alone = HeldOnDevice(device).read(reader, files[1:2], map)
    assert np.array_equal(alone[0][0][1].cpu(), together[1][0][1].cpu())
