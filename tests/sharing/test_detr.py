"""Our DETR against that of transformers, with random weights, and in lower precisions."""

import pytest
import torch
import transformers
from safetensors.torch import load_file

from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.sharing.detr import Detr

PIXELS = torch.randint(256, (2, 64, 96, 3), generator=torch.Generator().manual_seed(0)).byte()


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """The library's network, and ours from the checkpoint that it saves."""
    torch.manual_seed(0)
    config = transformers.DetrConfig(num_labels=3, encoder_ffn_dim=64, decoder_ffn_dim=64)
    peer = transformers.DetrForObjectDetection(config).eval().requires_grad_(False)
    for name, tensor in peer.state_dict().items():  # or every bias would be 0, and every gain 1
        if tensor.ndim > 1:
            tensor.normal_(0, 1 if "query" in name else tensor[0].numel() ** -0.5)
        else:
            tensor.normal_(name.endswith(("weight", "running_var")), 0.1)
    peer.save_pretrained(folder := tmp_path_factory.mktemp("detr"))
    return peer, load_file(folder / "model.safetensors")


def test_it_agrees_with_transformers(networks):
    peer, checkpoint = networks
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    expected = peer(((PIXELS / 255 - mean) / std).permute(0, 3, 1, 2))
    corners, scores = Detr(checkpoint)(PIXELS).split(4, 2)
    starts, ends = corners.chunk(2, 2)
    boxes, close = torch.cat([(starts + ends) / 2, ends - starts], 2), {"atol": 1e-5, "rtol": 0}
    torch.testing.assert_close(boxes, expected.pred_boxes, **close)
    torch.testing.assert_close(scores[..., 0], expected.logits.softmax(2)[..., 1], **close)


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "int8"), ("cpu", "bf16"), pytest.param("cuda", None, marks=pytest.mark.gpu)],
)
def test_in_a_lower_precision_it_is_close(networks, device, precision):
    network, hardware = Detr(networks[1]), Hardware.of(torch.device(device), precision)
    features, guesses = network.backbone(PIXELS), network(PIXELS)
    network, pixels = network.to(device), PIXELS.to(device)
    error = hardware.infer(network.backbone, pixels).cpu() - features
    assert 1e-3 < error.norm() / features.norm() < 0.05
    torch.testing.assert_close(hardware.infer(network, pixels).cpu(), guesses, atol=0.05, rtol=0)
