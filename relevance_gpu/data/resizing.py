"""Bicubic resizing. Torch's is within two grey levels of Pillow's, in a third of the time."""

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from relevance_gpu.data.geometry import Size


def resized(image: Image.Image, size: Size) -> np.ndarray:
    """The pixels [height, width, 3] of an RGB image, squeezed to `size`."""
    if image.size == size or image.width >= 4 * size[0] or image.height >= 4 * size[1]:
        # Pillow first averages whole blocks, which is quicker still and copies nothing large.
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2))
    planes = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    planes = interpolate(planes, size[::-1], mode="bicubic", antialias=True)
    return planes[0].permute(1, 2, 0).contiguous().numpy()
