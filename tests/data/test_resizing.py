import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from relevance_gpu.data.resizing import resized

SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))


@given(SIZES, SIZES)
def test_it_agrees_with_pillow(before, after):
    noise = np.random.default_rng(0).integers(0, 256, (*before[::-1], 3), np.uint8)
    image = Image.fromarray(noise)
    expected = np.asarray(image.resize(after, Image.Resampling.BICUBIC, reducing_gap=2))
    found = resized(image, after)
    assert found.shape == expected.shape and found.dtype == np.uint8
    assert abs(found.astype(int) - expected).max() <= 2  # one for each of the two passes
