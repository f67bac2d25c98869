"""The encoder's kernels against PyTorch in float64. As a script, it checks one processor."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from relevance_gpu.ops.kernels.attention_numba import attention, can_attend
from relevance_gpu.ops.kernels.convolution_numba import convolution
from relevance_gpu.ops.kernels.linear_numba import can_round, linear, round_weights

ACTIVATIONS = {"gelu": functional.gelu, "quick_gelu": lambda x: x * (1.702 * x).sigmoid()}


def check(rows, depth, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    # Whole numbers that span all the levels are rounded to themselves, times any scale.
    inputs = torch.randint(256, (rows, depth), generator=generator).double()
    weight = torch.randint(-127, 128, (width, depth), generator=generator).double()
    inputs[:, :2], weight[:, -1] = torch.tensor([0, 255]), 127
    inputs = (inputs - 100) * torch.rand(rows, 1, generator=generator).add(0.1)
    weight *= torch.rand(width, 1, generator=generator).add(0.1)
    bias = 1e4 * torch.randn(width, generator=generator)

    found = linear(inputs.float(), round_weights(weight.float()), bias)
    expected = functional.linear(inputs, weight, bias.double())
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-6 * expected.abs().max())


@given(st.integers(1, 500), st.integers(1, 6), st.integers(1, 9), st.integers(0, 99))
def test_values_on_the_levels_lose_nothing(rows, depth, width, seed):
    check(rows, 16 * depth, 16 * width, seed)


def check_convolution(height, width, side, stride, adds, relu, seed=0):
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randint(256, (3, height, width, 32), generator=generator).double()
    weight = torch.randint(-127, 128, (80, side, side, 32), generator=generator).double()
    inputs[:, 0, 0, 0], weight[..., -1] = 255, 127
    inputs *= torch.tensor([0.0, 0.3, 7.0]).view(3, 1, 1, 1)  # each picture has its own levels
    weight *= torch.rand(80, 1, 1, 1, generator=generator).add(0.1)
    bias = 1e4 * torch.randn(80, generator=generator)
    first = (part.permute(0, 3, 1, 2) for part in (inputs, weight))
    expected = functional.conv2d(*first, bias.double(), stride, side // 2).permute(0, 2, 3, 1)
    residual = 1e4 * torch.randn(expected.shape, generator=generator) if adds else None
    expected = expected + residual if adds else expected

    rounded = round_weights(weight.float().flatten(1))
    found = convolution(inputs.float(), rounded, bias, side, stride, residual, relu)
    close = {"rtol": 0, "atol": 2e-6 * expected.abs().max()}
    torch.testing.assert_close(found.double(), expected.relu() if relu else expected, **close)


@given(
    *(st.integers(1, 15), st.integers(1, 15), st.sampled_from([1, 3]), st.integers(1, 2)),
    *(st.booleans(), st.booleans(), st.integers(0, 99)),
)
def test_a_convolution_of_values_on_the_levels_loses_nothing(
    height, width, side, stride, adds, relu, seed
):
    check_convolution(height, width, side, stride, adds, relu, seed)


@pytest.mark.parametrize("features", ["", "+avx2,+fma"])
def test_processors_without_products_of_bytes(features, tmp_path):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def test_other_values_are_within_a_level_and_rows_are_apart():
    torch.manual_seed(0)
    inputs, weight = torch.randn(3, 7, 64), torch.randn(64, 48).T
    inputs[0, 0], inputs[0, 1], weight[5] = 2.5, 1e6 * inputs[0, 1], 0
    rounded, expected = round_weights(weight), functional.linear(inputs, weight)
    found = linear(inputs, rounded, None)
    assert ((found - expected).norm(dim=2) < 0.02 * expected.norm(dim=2)).all()
    assert torch.equal(linear(inputs[1:, 2], rounded, None), found[1:, 2])


def test_zero_stays_zero():
    inputs = torch.tensor([-0.17, 4.5] + 14 * [0.0])
    assert linear(inputs, round_weights(torch.eye(16)), None)[2:].abs().max() < 1e-6


def test_awkward_shapes_and_sums_that_could_overflow_are_declined():
    shapes = (16, 32), (10, 32), (16, 30), (16,), (16, 2**17)
    assert [can_round(torch.empty(shape)) for shape in shapes] == [True] + 4 * [False]


def check_attention(tokens, depth, seed=0, scale=None):
    generator = torch.Generator().manual_seed(seed)
    parts = torch.randn(2, tokens, 3, 2, depth, generator=generator)
    parts[1, :, 2] *= 1e6  # each picture has its own scale
    apart = parts.permute(2, 0, 3, 1, 4).double()
    expected = functional.scaled_dot_product_attention(*apart, scale=scale).transpose(1, 2)
    error = (attention(parts, scale) - expected).flatten(1).norm(dim=1)
    assert (error < 3e-3 * expected.flatten(1).norm(dim=1)).all()


@given(st.integers(1, 200), st.integers(1, 4), st.integers(0, 99), st.sampled_from([None, 0.5]))
def test_attention(tokens, depth, seed, scale):
    check_attention(tokens, 32 * depth, seed, scale)


@pytest.mark.parametrize("level", [0.0, 1.0, -1e4])
def test_attention_does_not_overflow_when_every_number_is_the_largest(level):
    same = torch.full((1, 1025, 3, 1, 64), level)
    torch.testing.assert_close(attention(same), same[:, :, 0], rtol=2e-3, atol=0)


def test_attention_declines_other_shapes():
    usual, narrow, other = (torch.empty(1, 2, *last) for last in ((9, 64), (9, 48), (1, 64)))
    assert can_attend(usual, usual, usual)
    assert not can_attend(narrow, narrow, narrow) and not can_attend(other, usual, usual)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    x = torch.cat([torch.linspace(-12, 12, 4092), torch.tensor([-1e20, -1e3, 1e3, 1e20])])
    found = linear(torch.zeros(1, 16), round_weights(torch.zeros(4096, 16)), x, activation=name)
    torch.testing.assert_close(found[0].double(), ACTIVATIONS[name](x.double()), rtol=0, atol=3e-5)


@given(st.integers(1, 300), st.integers(1, 5), st.integers(0, 99))
def test_the_norm_and_the_residual(rows, depth, seed):
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(seed))
    depth *= 16
    inputs, gain, shift, residual = (
        3 + draw(rows, depth),
        draw(depth),
        draw(depth),
        draw(rows, depth),
    )
    norm = gain, shift, 0.5
    found = linear(inputs, round_weights(torch.eye(depth)), None, norm, residual=residual)
    normal = functional.layer_norm(inputs, (depth,), *norm)
    half_a_level = (normal.amax(1) - normal.amin(1)) / 510
    assert ((found - residual - normal).abs().amax(1) < half_a_level + 1e-5).all()


if __name__ == "__main__":
    check_attention(77, 96)
    test_activations("gelu")
    check(253, 80, 112)
    check_convolution(13, 14, 3, 2, adds=True, relu=True)
