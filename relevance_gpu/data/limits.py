"""The most that one run reads. Each limit is above what real cameras produce."""

from relevance_gpu.errors import InputError

MAX_PIXELS = 500_000_000
MAX_PICTURES = 10_000_000
MAX_TILES = 10_000


def check_count(count: float, source: object) -> None:
    """Refuse a source as soon as it is known to hold too many pictures."""
    if count > MAX_PICTURES:
        raise InputError(
            f"{source} holds more than {MAX_PICTURES:,} pictures, the limit of one run. "
            "Split it, or lower --fps for video."
        )


def check_pixels(width: int, height: int) -> None:
    """Refuse a picture by the size in its header, before any of it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels.")
