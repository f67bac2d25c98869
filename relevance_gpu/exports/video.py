"""The source's clips again, with each find's box, name and event number drawn on them."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from relevance_gpu.data.clips import ROUNDING
from relevance_gpu.data.images import Picture
from relevance_gpu.data.records import Box
from relevance_gpu.data.thumbnails import frame_of
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import Find, Findings, Record
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import mirrored, new_folder, remark, summary
from relevance_gpu.exports.private import Frames
from relevance_gpu.ops.outputs import mark_as_copies

Marks = list[tuple[Find, Box | None]]

_COLOURS = ("#ff7a1a", "#29c5ff", "#ffe12b", "#ff5fd2", "#5dff6e", "#b79bff")
_TICK = Fraction(1, 90_000)
_STILL_SIDE = 4096
_LINGER = 1.0  # seconds, at most, that a box stays where its thing was not looked for


def write_video(findings: Findings, out: Path, options: Options) -> str:
    """Every clip becomes an MP4 with no sound, and every still with a find becomes a JPEG."""
    pictures.require_pictures(list(findings.everything()))
    clips = {f: each for f, each in findings.by_file().items() if each[0].item.seconds is not None}
    stills = [record for record in findings.found if record.file not in clips]
    suffixes = dict.fromkeys(clips, ".mp4") | {record.file: ".jpg" for record in stills}
    paths = mirrored(suffixes, suffixes)

    def target(file: str) -> Path:
        (scratch / paths[file]).parent.mkdir(parents=True, exist_ok=True)
        return scratch / paths[file]

    def draw_still(record: Record, picture: Picture) -> None:
        image = frame_of(picture, (0, 0, *picture.size), _STILL_SIDE)
        image = options.privacy.still(image, record, picture.size)
        _draw(image, [(find, find.box) for find in record.finds], image.width / picture.size[0])
        image.save(target(record.file), quality=90, exif=options.privacy.exif(record.item))

    with new_folder(out) as scratch:
        mark_as_copies(scratch)
        made = pictures.with_each(findings, stills, draw_still)
        for file, frames in clips.items():
            frames.sort(key=_seconds)
            with pictures.unless_unreadable(), Video(_path(findings, frames)) as video:
                _encode(
                    _marked(options.privacy.clip(_frames_of(video)), frames),
                    video.fps,
                    target(file),
                )
                made |= dict.fromkeys(record.item.id for record in frames)
        pictures.require_any(made, [*stills, *(frames[0] for frames in clips.values())])
    lost = sum(frames[0].item.id not in made for frames in clips.values())
    written = [record for record in findings.found if record.item.id in made]
    said = summary(written, out, sum(record.item.id not in made for record in stills))
    return said + remark(lost, "clip", "Left out: {} that can no longer be read.")


def marks_at(frames: Sequence[Record], seconds: float) -> Marks:
    """The finds at a moment between the `frames` that were scored, which are in order of time.

    A thing that is in the frames on both sides moves evenly from one box to the other.
    """
    place = bisect_right(frames, seconds + ROUNDING, key=_seconds)
    before, after = frames[max(place - 1, 0)], frames[min(place, len(frames) - 1)]
    share = (seconds - _seconds(before)) / (_seconds(after) - _seconds(before) or float("inf"))
    nearer = before if share < 0.5 else after
    starts, ends = (_followed(record) for record in (before, after))
    marks: Marks = []
    for find in nearer.finds:
        if (start := starts.get(find.event)) and (end := ends.get(find.event)):
            left, top, right, bottom = (
                a + share * (b - a) for a, b in zip(start, end, strict=True)
            )
            marks.append((find, (left, top, right, bottom)))
        elif abs(seconds - _seconds(nearer)) <= _LINGER:
            marks.append((find, find.box))
    return marks


def _followed(record: Record) -> dict[int, Box | None]:
    """By event, the box of each find that has an event to itself."""
    events = [find.event for find in record.finds]
    return {find.event: find.box for find in record.finds if events.count(find.event) == 1}


def _seconds(record: Record) -> float:
    return record.item.seconds or 0


def _path(findings: Findings, frames: Sequence[Record]) -> str:
    """The last frame knows the file as it ended, if a watch read it while it grew."""
    return str(findings.pictures.original(frames[-1].item).path)


def _frames_of(video: Video) -> Frames:
    for seconds in takewhile(lambda time: time is not None, map(video.time_of, count())):
        assert seconds is not None
        try:
            image = video.frame_at(seconds)
        except InputError:  # a file that was cut short ends here
            if not seconds:
                raise
            return
        yield seconds, image


def _marked(frames: Frames, scored: Sequence[Record]) -> Frames:
    for seconds, image in frames:
        _draw(image, marks_at(scored, seconds))
        yield seconds, image


def _encode(frames: Frames, fps: float, path: Path) -> None:
    """H.264 in MP4, which every player shows. Each frame keeps its own time."""
    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
        rate = Fraction(fps or 25).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "21"})
        stream.codec_context.time_base, last = _TICK, -1
        for seconds, image in frames:
            if last < 0:  # the codec takes even sides
                stream.width, stream.height = (side + side % 2 for side in image.size)
            frame = av.VideoFrame.from_image(image)
            frame.pts = last = max(round(seconds / _TICK), last + 1)
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _draw(image: Image.Image, marks: Marks, scale: float = 1) -> None:
    pen, font = ImageDraw.Draw(image), _font(max(12, min(image.size) // 28))
    for find, box in marks:
        colour, text = _COLOURS[find.event % len(_COLOURS)], f" {find.caption} #{find.event} "
        edges = [scale * edge for edge in box] if box else [0, 0, image.width - 1, image.height - 1]
        pen.rectangle(edges, outline=colour, width=max(2, min(image.size) // 200))
        width, height = pen.textlength(text := " ".join(text.splitlines()), font), 1.3 * font.size
        x, y = max(0, min(edges[0], image.width - width)), max(0, edges[1] - height)
        pen.rectangle((x, y, x + width, y + height), colour)
        pen.text((x, y), text, "black", font)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans comes with Matplotlib, and has the accents that Pillow's own font lacks."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
