"""Any kind of pixel as plain 8-bit RGB."""

import numpy as np
from PIL import Image

_DEEP_MODES = ("I;16", "I;16L", "I;16B", "I;16N", "I", "F")


def to_rgb(image: Image.Image) -> Image.Image:
    """`image` as it looks. Pillow's own conversion clips deep pixels and exposes hidden ones."""
    if image.mode in _DEEP_MODES:
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale a photograph by its type's range, and stretch sensor counts over their own.

    A thermal camera fills a narrow band of its 16 bits. The band is read from percentiles, so
    that dead and hot pixels do not widen it.
    """
    white = 1.0 if pixels.dtype.kind == "f" else 65535.0
    finite = pixels[np.isfinite(pixels)]
    if finite.size == 0:
        return np.zeros(pixels.shape, np.uint8)
    low, high = np.percentile(finite, [0.1, 99.9])
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    if low == high or (low >= 0 and high <= white and high - low > white / 4):
        low, high = 0.0, white
    scaled = (pixels.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)
