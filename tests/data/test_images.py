import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD, Base

from relevance_gpu.data.images import load_picture, open_file, thumbnail
from relevance_gpu.data.records import Item
from relevance_gpu.errors import InputError
from relevance_gpu.finders.tiles import tile_boxes
from relevance_gpu.pipeline.readers import PictureReader


def item(path, **fields):
    return Item(path.name, path=str(path), **fields)


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "heic", "avif"])
def test_every_format_gives_the_same_picture(tmp_path, picture, suffix):
    picture().save(path := tmp_path / f"a.{suffix}", quality=95)
    assert difference(load_picture(item(path)), picture()) < 3


@pytest.mark.parametrize(
    ("mode", "suffix", "tolerance"),
    [
        ("CMYK", "jpg", 3),
        ("CMYK", "tif", 0),
        ("RGBA", "png", 0),
        ("P", "png", 8),
        ("LAB", "tif", 3),
    ],
)
def test_colour_modes_look_like_their_rgb_twin(tmp_path, picture, mode, suffix, tolerance):
    twin = picture().quantize() if mode == "P" else picture().convert(mode)
    twin.save(path := tmp_path / f"a.{suffix}")
    assert difference(load_picture(item(path)), picture()) <= tolerance


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (lambda grey: grey, "png"),
        (lambda grey: grey.astype(np.uint16) * 257, "png"),
        (lambda grey: grey.astype(np.uint16) * 257, "tif"),
        (lambda grey: (grey.astype(np.uint16) * 257).astype(">u2"), "tif"),
        (lambda grey: grey.astype(np.float32) / 255, "tif"),
    ],
)
def test_deep_grey_equals_its_eight_bit_twin(tmp_path, picture, convert, suffix):
    grey = picture().convert("L")
    Image.fromarray(convert(np.asarray(grey))).save(path := tmp_path / f"a.{suffix}")
    assert difference(load_picture(item(path)), grey.convert("RGB")) == 0


@pytest.mark.parametrize(
    ("dtype", "faults"), [(np.uint16, (0, 65535)), (np.float32, (np.nan, 1e9))]
)
def test_thermal_counts_are_stretched_despite_bad_pixels(tmp_path, picture, dtype, faults):
    grey = ImageOps.autocontrast(picture().convert("L"))
    counts = 7000 + 4 * np.asarray(grey).astype(dtype)
    counts[0, :2] = faults
    Image.fromarray(counts).save(path := tmp_path / "a.tif")
    assert difference(load_picture(item(path)), grey.convert("RGB")) < 1.5


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_colour_under_transparency_stays_hidden(tmp_path, mode):
    hidden = Image.new(mode, (8, 8))  # transparent black
    hidden.save(path := tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert np.asarray(load_picture(item(path))).min() == 255


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
def test_exif_rotation_is_applied_once(tmp_path, picture, suffix, orientation, stored_as):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[Base.Orientation] = orientation
    picture().transpose(Image.Transpose[stored_as]).save(path, exif=exif.tobytes(), quality=95)
    assert difference(load_picture(item(path)), picture()) < 3
    with open_file(str(path)) as opened:
        assert opened.size == picture().size


def test_a_malformed_tag_does_not_cost_the_picture(tmp_path, picture):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif.update({Base.Orientation: 6, Base.Make: "Acme"})
    text_as_number = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert text_as_number != exif.tobytes()
    picture().rotate(90, expand=True).save(path, exif=text_as_number, quality=95)
    assert difference(load_picture(item(path)), picture()) < 3


def test_a_wide_frame_keeps_its_edges(tmp_path):
    wide = Image.new("RGB", (1600, 200))
    wide.paste("red", (0, 0, 100, 200))
    wide.paste("blue", (1500, 0, 1600, 200))
    wide.save(path := tmp_path / "a.png")
    [(_, pixels)] = PictureReader(64)([item(path)])
    assert pixels[32, [0, -1]].tolist() == [[255, 0, 0], [0, 0, 255]]


def test_a_jpeg_decoded_at_reduced_scale_matches_the_full_one(tmp_path, picture):
    picture(size=(2000, 1500)).save(path := tmp_path / "a.jpg", quality=95)
    [(_, pixels)] = PictureReader(64)([item(path)])
    assert difference(pixels, picture(size=(64, 64))) < 2


def test_a_thumbnail_shows_the_box(tmp_path):
    frame = Image.new("RGB", (800, 600))
    frame.paste("red", (600, 100, 800, 200))
    frame.save(path := tmp_path / "a.png")
    small = thumbnail(item(path, box=(600, 100, 900, 200)), 50)
    assert (small.size, small.getcolors()) == ((50, 25), [(1250, (255, 0, 0))])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [23_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, picture, side):
    picture().save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="limit of 500,000,000 pixels"):
        load_picture(item(path))


def read_exif(tmp_path, taken, gps, **tags):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: taken} | {Base[k]: v for k, v in tags.items()}
    exif[IFD.GPSInfo] = dict(zip(list(GPS)[1:5], gps, strict=False))
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    with open_file(str(tmp_path / "a.jpg")) as opened:
        return opened.facts


def test_exif_time_and_position(tmp_path):
    gps = ("S", (33, 51, 36), "W", (70, 30, 0))
    assert read_exif(tmp_path, "2024:03:09 17:05:01", gps, OffsetTimeOriginal="-03:00") == {
        "time": "2024-03-09T17:05:01-03:00",
        "latitude": -33.86,
        "longitude": -70.5,
    }


@pytest.mark.parametrize("gps", [(), ("N", (0, 0, 0), "E", (0, 0, 0)), ("N", (1, 2, 3))])
def test_an_unset_clock_and_no_fix_give_nothing(tmp_path, gps):
    assert read_exif(tmp_path, "0000:00:00 00:00:00", gps) == {}


@given(st.integers(300, 3000), st.integers(1, 3000), st.integers(64, 299), st.randoms())
def test_an_object_half_a_tile_wide_lies_whole_in_one(width, height, tile, random):
    boxes = np.array(tile_boxes(width, height, tile))
    side = min(tile // 2, height)
    x, y = random.randint(0, width - side), random.randint(0, height - side)
    assert ((boxes[:, :2] <= (x, y)) & (boxes[:, 2:] >= (x + side, y + side))).all(1).any()
    assert boxes.min() == 0 and boxes[:, 2:].max(0).tolist() == [width, height]


@given(st.integers(600, 3000), st.integers(4, 20), st.randoms())
def test_an_object_of_two_thirds_of_a_tile_loses_at_most_an_eighth(width, unit, random):
    tile, side = 24 * unit, 16 * unit
    lefts, _, rights, _ = np.array(tile_boxes(width, tile, tile)).T
    x = random.randint(0, width - side)
    assert (np.minimum(rights, x + side) - np.maximum(lefts, x)).max() >= side * 7 / 8


@pytest.mark.parametrize(
    ("width", "height", "tile"),
    [(3840, 2160, 64), (7680, 4320, 128), (9504, 6336, 160), (11648, 8736, 224)],
)
def test_the_limit_admits_real_cameras_at_small_tiles(width, height, tile):
    assert tile_boxes(width, height, tile)[-1] == (width - tile, height - tile, width, height)


def test_tile_counts():
    assert tile_boxes(512, 400, 512) == []
    assert len(tile_boxes(3840, 2160, 512)) == 14 * 8
    with pytest.raises(InputError, match="larger --tile"):
        tile_boxes(3840, 2160, 32)


@pytest.fixture
def grainy(picture):
    grain = np.random.default_rng(0).integers(-9, 9, (480, 640, 3))
    return Image.fromarray((np.asarray(picture(size=(640, 480))) + grain).clip(0, 255).astype("u1"))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lacking", [2, 5, 60])
def test_a_jpeg_that_lacks_its_last_bytes_is_read(tmp_path, grainy, progressive, lacking):
    grainy.save(path := tmp_path / "a.jpg", progressive=progressive)
    whole = load_picture(item(path))
    path.write_bytes(path.read_bytes()[:-lacking])
    with open_file(str(path)) as opened:
        assert difference(opened.read(None, 100), whole.reduce(4)) < 2
        assert difference(opened.read().crop(top := (0, 0, 640, 400)), whole.crop(top)) == 0
        assert "lacks its last bytes" in opened.facts.get("note", "") or lacking == 2


@pytest.mark.parametrize(("progressive", "kept"), [(False, 0.9), (False, 0.3), (True, 0.1)])
def test_a_badly_cut_jpeg_is_refused(tmp_path, grainy, progressive, kept):
    grainy.save(path := tmp_path / "a.jpg", progressive=progressive)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        load_picture(item(path))


def facts(tmp_path, xmp="", gps=(), name="a.jpg", **tags):
    exif = Image.Exif()
    exif[Base.DateTime] = tags.pop("DateTime", "")
    exif[IFD.Exif] = {Base[name]: value for name, value in tags.items()}
    exif[IFD.GPSInfo] = {GPS[name]: value for name, value in dict(gps).items()}
    packet = f"<x:xmpmeta><rdf:Description {xmp}</rdf:Description></x:xmpmeta>".encode()
    Image.new("RGB", (8, 8)).save(tmp_path / name, exif=exif, xmp=packet)
    with open_file(str(tmp_path / name)) as opened:
        return opened.facts


FIX = {"GPSLatitudeRef": "N", "GPSLatitude": (1, 0, 0)}
FIX |= {"GPSLongitudeRef": "E", "GPSLongitude": (2, 0, 0)}
DRONE = 'drone-dji:GpsLatitude="-33.86" drone-dji:GpsLongitude="+70.5">'


@pytest.mark.parametrize(
    "xmp",
    [
        DRONE,
        DRONE.replace("Longitude", "Longtitude"),
        DRONE.replace("Gps", ""),
        "><exif:GPSLatitude>33,51.6S</exif:GPSLatitude><exif:GPSLongitude>70,30,0E</exif:GPSLongitude>",
    ],
)
def test_a_position_only_in_xmp(tmp_path, xmp):
    assert facts(tmp_path, xmp) == {"latitude": -33.86, "longitude": 70.5}
    assert facts(tmp_path, xmp, FIX | {"GPSStatus": "A"}) == {"latitude": 1, "longitude": 2}


def test_a_void_fix_is_no_position(tmp_path):
    assert facts(tmp_path, DRONE, FIX | {"GPSStatus": "V"}) == {}
    assert facts(tmp_path, f'drone-dji:GpsStatus="Invalid" {DRONE}', FIX) == {}


@pytest.mark.parametrize("blank", ["", "    :  :     :  :  ", "0000:00:00 00:00:00"])
@pytest.mark.parametrize(
    "other",
    [
        {"DateTimeDigitized": "2024:03:09 17:05:01", "DateTime": "2025:01:01 00:00:00"},
        {"DateTime": "2024/03/09 17:05:01", "OffsetTime": "garbled"},
        {"xmp": 'xmp:CreateDate="2024-03-09T17:05:01">'},
    ],
)
def test_a_blank_date_gives_way_to_another(tmp_path, blank, other):
    assert facts(tmp_path, DateTimeOriginal=blank, **other) == {"time": "2024-03-09T17:05:01"}
