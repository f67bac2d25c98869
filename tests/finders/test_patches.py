import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from relevance_gpu.encoders.dinov2 import Dinov2
from relevance_gpu.finders.networks.patches import PatchNetwork


def test_the_network_agrees_with_transformers(scene, tmp_path):
    pixels = torch.from_numpy(np.array(scene(0, (98, 70)).frame(("🦊", (20, 10, 60, 50)))))[None]
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    torch.manual_seed(0)
    small = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "mlp_ratio": 1}
    config = transformers.Dinov2Config(**small, layerscale_value=0.5, attn_implementation="eager")
    peer = transformers.Dinov2Model(config).eval()
    peer.save_pretrained(tmp_path)
    with torch.inference_mode():
        ours = PatchNetwork(Dinov2(load_file(tmp_path / "model.safetensors")))(pixels)
        inputs = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
        theirs = peer(inputs, output_attentions=True, output_hidden_states=True)
        middle = peer.layernorm(theirs.hidden_states[8])[:, 1:]
    attention = theirs.attentions[-1][:, :, 0, 1:]
    close = {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(ours.last, theirs.last_hidden_state[:, 1:], **close)
    torch.testing.assert_close(ours.middle, middle, **close)
    torch.testing.assert_close(ours.attention, attention / attention.mean(2, True), **close)
