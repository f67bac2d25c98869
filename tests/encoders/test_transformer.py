"""Our DINOv2, CLIP and text tower against the libraries', and the same networks in integers."""

import subprocess
import sys

import numpy as np
import open_clip
import pytest
import torch
import transformers

from relevance_gpu.encoders import clip, dinov2, load_encoder
from relevance_gpu.encoders.int8 import run_in_int8
from relevance_gpu.encoders.libraries import OpenClipEncoder, TransformersEncoder
from relevance_gpu.encoders.transformer import Colours, PatchTokens
from relevance_gpu.finders.networks import patches

PHRASES = ["a photo of a fox.", "a photo of a red fox.", "un vélo " * 50, "", "a photo of a fox."]


@pytest.fixture
def pixels(picture):
    return lambda side: torch.tensor(np.stack([picture(seed, (side, side)) for seed in range(2)]))


@pytest.fixture(scope="module")
def small_clip():
    """open_clip's network with random weights, and ours with the same."""
    torch.manual_seed(0)
    vision = {"image_size": 24, "patch_size": 6, "width": 128, "layers": 12}
    peer = open_clip.CLIP(32, vision, {"width": 64, "heads": 1, "layers": 12}, quick_gelu=True)
    for weight in peer.eval().requires_grad_(False).parameters():
        weight += 0.03 * torch.randn_like(weight)  # or every bias would be 0, and every gain 1
    return peer, clip.Clip(peer.state_dict())


def test_clip_agrees_with_open_clip(small_clip, pixels):
    (peer, ours), (mean, std), close = small_clip, clip.COLOURS.levels(), {"atol": 1e-4, "rtol": 0}
    expected = peer.encode_image(((pixels(24) - mean) / std).permute(0, 3, 1, 2))
    torch.testing.assert_close(ours(pixels(24)), expected, **close)
    ids = open_clip.tokenize(PHRASES)
    torch.testing.assert_close(ours.text(ids), peer.encode_text(ids), **close)


def test_phrases_share_the_work_on_their_beginning(small_clip):
    tower, rows = small_clip[1].text, []
    with tower.layers[0].widen.register_forward_pre_hook(lambda _, x: rows.append(len(x[0]))):
        tower(open_clip.tokenize(["a photo of a fox", "a photo of a red fox"]))
    assert rows == [5 + 2 + 3]


def test_in_integers_it_is_close_and_its_patches_are_closer(small_clip, pixels):
    def error(network, inputs):
        exact = network(inputs)
        return (run_in_int8(network, inputs) - exact).norm() / exact.norm()

    assert 1e-3 < error(small_clip[1], pixels(24)) < 0.05
    kernel = torch.randn(32, 3, 6, 6)
    colours = Colours([0.5] * 3, [1.0] * 3)
    tokens = PatchTokens(kernel, None, torch.zeros(32), torch.zeros(17, 32), colours)
    assert error(tokens, pixels(24)) < 1e-4


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("dinov2-small", lambda: TransformersEncoder("dinov2-small", dinov2.REPOSITORY, 168)),
        ("clip", lambda: OpenClipEncoder("clip", "ViT-B-32", None, "openai")),
    ],
)
def test_stored_models_know_the_trained_encoders_as_the_libraries(name, library, pixels):
    ours, peer = load_encoder(name), library().eval().requires_grad_(False)
    assert ours.settings == peer.settings
    found = ours(pixels(ours.size))
    assert found.shape[1] == ours.dimension
    torch.testing.assert_close(found, peer(pixels(ours.size)), atol=1e-3, rtol=0)
    assert torch.cosine_similarity(run_in_int8(ours, pixels(ours.size)), found).min() > 0.99
    if peer.reads_text:
        torch.testing.assert_close(
            ours.embed_text(PHRASES), peer.embed_text(PHRASES), atol=1e-4, rtol=0
        )


def test_the_finder_and_the_encoder_share_their_weights_but_not_their_device():
    finder, encoder = patches.load_network(), load_encoder("dinov2-small")
    assert finder.last.widen.weight is encoder.network.layers[-1].widen.weight
    encoder.to("meta")
    assert finder.last.widen.weight.is_cpu


def test_the_default_networks_load_without_their_libraries():
    program = """if True:
        import sys
        from relevance_gpu.encoders import load_encoder
        from relevance_gpu.finders.networks import owl
        load_encoder("dinov2-small").settings, load_encoder("clip").settings, owl.WordBoxes([["a"]])
        sys.exit(", ".join({"transformers", "open_clip", "timm"} & set(sys.modules)) or 0)"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_on_a_gpu(small_clip, pixels, dtype):
    weights = transformers.Dinov2Model(
        transformers.Dinov2Config(hidden_size=128, num_attention_heads=2, image_size=56)
    ).state_dict()
    ids, text = open_clip.tokenize(PHRASES), clip.Clip(small_clip[0].state_dict()).text
    cases = [
        (clip.Clip(small_clip[0].state_dict()), pixels(24), pixels(24).cuda()),
        (dinov2.Dinov2(weights), pixels(42), pixels(42).cuda()),
        (text, ids, ids),
    ]
    for network, on_host, given in cases:
        expected = network(on_host)
        with torch.inference_mode(), torch.autocast("cuda", dtype, dtype != torch.float32):
            found = network.cuda()(given)
        assert found.is_cuda
        assert torch.cosine_similarity(found.float().cpu(), expected).min() > 0.995
