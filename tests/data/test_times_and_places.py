"""When and where pictures were taken, as cameras and drones record it."""

import json
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from relevance_gpu.data.images import load_picture, open_file
from relevance_gpu.data.sources import list_source
from relevance_gpu.data.video import Video

BLACK = Image.new("RGB", (32, 32))


def film_at(path, times):
    """A video whose frame n appears at times[n], and has the grey 8 n."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"g": "8"})
        stream.width = stream.height = 32
        stream.codec_context.time_base = Fraction(1, 1000)
        for number, seconds in enumerate(times):
            frame = av.VideoFrame.from_image(Image.new("RGB", (32, 32), (8 * number,) * 3))
            frame.pts, frame.time_base = round(1000 * seconds), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def number(item):
    return round(np.asarray(load_picture(item)).mean() / 8)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mts"])
def test_a_detectors_frame_is_found_at_a_variable_rate(tmp_path, suffix):
    times = [n / 25 for n in range(10)] + [0.4 + n / 5 for n in range(15)]
    path = film_at(tmp_path / f"a.{suffix}", times)
    box = {"category": "1", "conf": 1, "bbox": [0, 0, 0.5, 0.5]}
    detections = [box | {"frame_number": frame} for frame in (3, 17, 24, 25)]
    document = {"images": [{"file": path.name, "frame_rate": 8, "detections": detections}]}
    (tmp_path / "md.json").write_text(json.dumps(document))
    listing = list_source(str(tmp_path / "md.json"), True)
    assert [(i.seconds, number(i)) for i in listing.items] == [(0.12, 3), (1.8, 17), (3.2, 24)]
    assert "ends before frame 25" in listing.skipped[0][1]
    with Video(str(path)) as video:
        assert [video.number_at(seconds) for seconds in times] == list(range(25))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_pause_gives_no_copies_of_the_frame_before_it(tmp_path, suffix):
    times = [n / 5 for n in range(10)] + [3600 + n / 5 for n in range(10)] + [7200.2, 7200.4]
    items = list_source(str(film_at(tmp_path / f"a.{suffix}", times))).items
    assert [item.seconds for item in items] == [0, 1, 2, 3600, 3601, 3602, 7200.4]
    assert [number(item) for item in items] == [0, 5, 9, 10, 15, 19, 21]


def photograph(path, xmp=b"", **tags):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base[name]: value for name, value in tags.items()}
    BLACK.save(path, "JPEG", exif=exif, xmp=xmp)
    with open_file(str(path)) as opened:
        return opened.facts


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ({"IMG_1.JPG": "21:10:00", "IMG_2.MP4": "21:10:03"}, "21:10:03"),
        ({"IMG_1.JPG": "21:10:00-05:00", "MVI_2.MP4": "21:10:03"}, "21:10:03-05:00"),
        ({"IMG_1.JPG": "10:00:00", "IMG_2.MP4": "12:13:00", "IMG_3.JPG": "15:00:00"}, "12:13:00"),
        ({"P1.JPG": "10:00:00", "P2.MP4": "10:00:02", "P3.MP4": "14:13:00"}, "14:13:00"),
        ({"IMG_1.JPG": "10:00:00", "IMG_2.MP4": "15:00:03"}, "15:00:03+00:00"),
        ({"IMG_1.JPG": "10:00:00", "IMG_2.MP4": "08:17:00"}, "08:17:00+00:00"),
        ({"IMG_1.JPG": "10:00:00-05:00", "IMG_2.MP4": "15:17:00"}, "15:17:00+00:00"),
        ({"IMG_1.JPG": "10:00:00", "other.mp4": "08:17:00"}, "08:17:00+00:00"),
        ({"IMG_2.MP4": "15:17:00"}, "15:17:00+00:00"),
    ],
)
def test_a_clip_is_on_its_photographs_clock_unless_it_is_in_utc(tmp_path, film, card, expected):
    for name, time in card.items():
        if name.endswith("JPG"):
            date, zone = f"2025:05:14 {time[:8]}", time[8:]
            photograph(tmp_path / name, DateTimeOriginal=date, OffsetTimeOriginal=zone)
        else:
            film(tmp_path / name, [BLACK], metadata={"creation_time": f"2025-05-14T{time}Z"})
    clips = [item for item in list_source(str(tmp_path)).items if item.seconds is not None]
    assert clips[-1].time == f"2025-05-14T{expected}"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"com.android.version": "14"}, "10:00:03+00:00"),
        ({"com.apple.quicktime.creationdate": "2025-05-14T12:00:03+0200"}, "12:00:03+02:00"),
    ],
)
def test_a_phone_knows_its_zone_and_place(tmp_path, film, tags, expected):
    photograph(tmp_path / "IMG_1.JPG", DateTimeOriginal="2025:05:14 10:00:00")
    tags = tags | {"creation_time": "2025-05-14T10:00:03Z", "location": "+46.5000-006.1000+480/"}
    film(tmp_path / "IMG_2.MP4", [BLACK], metadata=tags, movflags="use_metadata_tags")
    item = list_source(str(tmp_path)).items[1]
    assert (item.time, item.latitude, item.longitude) == (f"2025-05-14T{expected}", 46.5, -6.1)


@pytest.mark.parametrize(
    ("start", "offset", "time"),
    [
        (b"\x01\xf1\x03\x00", 22, struct.pack("<6H", 7, 10, 21, 5, 4, 2025)),
        (b"\x01\xf1\x03\x00", 22, struct.pack(">6H", 7, 10, 21, 5, 4, 2025)),
        (b"RECONYXUF\0", 0x3B, struct.pack("<5BH", 7, 10, 21, 4, 5, 2025)),
        (b"RECONYXH2\0", 0x3E, struct.pack("<6H", 7, 10, 21, 5, 4, 2025)),
        (b"RECONYXMF\0", 0x4E, struct.pack("<6H", 7, 10, 21, 5, 4, 2025)),
        (b"RECONYXHF4K\0", 0x2F, struct.pack("<5BH", 7, 10, 21, 4, 5, 2025)),
    ],
)
def test_a_time_that_is_only_in_the_maker_notes(tmp_path, start, offset, time):
    notes = start.ljust(offset, b"\0") + time + bytes(20)
    assert photograph(tmp_path / "a.jpg", MakerNote=notes) == {"time": "2025-05-04T21:10:07"}
    assert photograph(tmp_path / "a.jpg", MakerNote=notes[: offset + 3]) == {}


@pytest.mark.parametrize(
    "body",
    [
        "<d:GpsLatitude>\n\t\t-33.5125\n</d:GpsLatitude>\n"
        "<d:GpsLongitude> +150.25 </d:GpsLongitude>",
        "<GPSLatitude xmlns='e'>33,30.75S</GPSLatitude>"
        "<GPSLongitude xmlns='e'>150,15E</GPSLongitude>",
        "<rdf:Description\n d:GpsLatitude = '-33.5125'\n t='R & D' d:GpsLongitude='150.25'/>",
        "<e:GPSLatitude><rdf:value>33/1 30/1 45/1</rdf:value></e:GPSLatitude>"
        "<e:GPSLatitudeRef>S</e:GPSLatitudeRef><e:GPSLongitude rdf:value='601/4'/>",
        "<!-- d:GpsLatitude='1' -->"
        "<i:Shown><rdf:Bag><rdf:li e:GPSLatitude='2'/></rdf:Bag></i:Shown>"
        "<e:GPSLatitude><![CDATA[-33.5125]]></e:GPSLatitude>"
        "<e:GPSLongitude>&#43;150.25</e:GPSLongitude>",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xmp_in_any_layout(tmp_path, body, encoding):
    packet = (
        f"<?xpacket begin='\ufeff'?><rdf:RDF><rdf:Description>{body}</rdf:Description></rdf:RDF>"
    )
    place = {"latitude": -33.5125, "longitude": 150.25}
    assert photograph(tmp_path / "a.jpg", packet.encode(encoding)) == place
    (tmp_path / "a.xmp").write_text(packet, encoding)
    assert list_source(str(tmp_path)).items[0].latitude == -33.5125


CUES = [
    '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2025-06-02 10:30:0{n}.000\n'
    "[iso: 100] [latitude: 47.2{n}] [longitude: -8.5{n}] [rel_alt: 6.0 abs_alt: 48.0] </font>",
    "2025-06-02 10:30:0{n},000,000\n[iso : 100] [latitude : 47.2{n}] [longtitude : -8.5{n}]",
    "HOME(-8.1,47.1) 2025.6.2 10:30:0{n}\nGPS(-8.5{n},47.2{n},16) BAROMETER:1.9",
    "2025.06.02 10:30:0{n}\nGPS(47.2{n},-8.5{n},0.0M) BAROMETER:0.3M",
    "F/2.8, SS 30.15, GPS (-8.5{n}, 47.2{n}, 17), HOME (-8.1, 47.1, 7.60m), F.PRY (2.7°, 0°, 1°)",
    "F/5.6, SS 400, RTK (-8.5{n}, 47.2{n}, 15), D 698.70m",
    "HOME(W: 8.1, N: 47.1) 2025-06-02 10:30:0{n}\nGPS(W: 8.5{n}, N: 47.2{n}, 174.21m)",
]


def subtitles(texts, first=0):
    spans = (f"00:00:0{n},000 --> 00:00:0{n + 1},000" for n in range(first, 9))
    return "".join(f"{n}\n{next(spans)}\n{text}\n\n" for n, text in enumerate(texts, 1))


@pytest.mark.parametrize("cue", CUES)
def test_each_frame_takes_the_time_and_place_of_its_subtitle(tmp_path, film, cue):
    path = film(
        tmp_path / "a.MP4", [BLACK] * 30, metadata={"creation_time": "2025-06-02T08:30:00Z"}
    )
    text = subtitles((cue.format(n=n) for n in (1, 2)), first=1)
    path.with_suffix(".SRT").write_text(text, "utf-8-sig", newline="\r\n")
    items = list_source(str(path)).items
    places = [(item.latitude, item.longitude) for item in items]
    assert places == [(47.21, -8.51), (47.21, -8.51), (47.22, -8.52)]
    clock = "10:30:0{}" if "2025" in cue else "08:30:0{}+00:00"
    assert [item.time for item in items] == [f"2025-06-02T{clock.format(n)}" for n in range(3)]


def test_no_fix_radians_and_an_empty_subtitle_file(tmp_path, film):
    path = film(tmp_path / "a.mp4", [BLACK] * 30)
    texts = ["[latitude: 0.000] [longitude: 0.000]", "GPS (n/a, n/a, 0)"]
    path.with_suffix(".srt").write_text(subtitles([*texts, "[latitude : 0.8] [longtitude : -1]"]))
    places = [(item.latitude, item.longitude) for item in list_source(str(path)).items]
    assert places == [(None, None), (None, None), (45.8366236, -57.2957795)]
    path.with_suffix(".srt").write_text("")
    assert [item.latitude for item in list_source(str(path)).items] == [None] * 3


def test_subtitles_inside_the_video(tmp_path, film):
    (tmp_path / "text.srt").write_text(subtitles(CUES[4].format(n=n) for n in range(3)), "utf-8")
    parts = [film(tmp_path / "plain.mp4", [BLACK] * 30), tmp_path / "text.srt"]
    with av.open(str(tmp_path / "a.mkv"), "w") as joined:
        sources = [av.open(str(part)) for part in parts]
        streams = [joined.add_stream_from_template(s.streams[0], opaque=True) for s in sources]
        for source, stream in zip(sources, streams, strict=True):
            with source:
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.stream = stream
                    joined.mux(packet)
    assert [i.latitude for i in list_source(str(tmp_path / "a.mkv")).items] == [47.2, 47.21, 47.22]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [("2025-05-14T07:00:00+02:00",) * 2, ("2025-05-14T07:00:00", "2000-01-01T00:00:00")],
)
def test_a_stated_time_replaces_the_cameras_if_it_has_a_zone(tmp_path, embed, stated, expected):
    photograph(tmp_path / "a.jpg", DateTimeOriginal="2000:01:01 00:00:00")
    images = [{"id": 1, "file_name": "a.jpg", "datetime": stated}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images}))
    assert embed(tmp_path / "a.json", "--objects=off").items[0].time == expected
