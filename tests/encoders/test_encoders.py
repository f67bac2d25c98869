"""Each library's path, with very small networks saved to a folder, and the real DINOv2."""

import json
import shutil
import socket

import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf

from relevance_gpu.encoders import dinov2, load_encoder, registry
from relevance_gpu.errors import InputError

TINY_CLIP = {
    "embed_dim": 24,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 8},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
}
TINY_VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_VIT |= {"intermediate_size": 32, "image_size": 32, "patch_size": 8}


def pixels(size):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8))


def pictures(size):
    return [Image.fromarray(image.numpy()) for image in pixels(size)]


@pytest.fixture(scope="module")
def clip_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_CLIP}))
    save_file(open_clip.CLIP(**TINY_CLIP).state_dict(), folder / "open_clip_model.safetensors")
    return folder


def test_clip_images_and_prompts_equal_open_clips_own(clip_folder):
    encoder = load_encoder(str(clip_folder))
    network, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{clip_folder}")
    images = network.eval().encode_image(torch.stack([preprocess(p) for p in pictures(32)]))
    prompts = ["a bus", "un vélo " * 50]
    texts = network.encode_text(open_clip.tokenize(prompts, 16))
    torch.testing.assert_close(encoder(pixels(32)), images)
    torch.testing.assert_close(encoder.embed_text(prompts), texts)
    assert (encoder.size, encoder.dimension) == (32, 24)


def test_clip_at_another_size_asks_for_openais_weights_and_activation(clip_folder, monkeypatch):
    calls, create = [], open_clip.create_model_from_pretrained

    def from_folder(model, tag, **options):
        calls.append((model, tag, options["force_quick_gelu"]))
        return create(f"local-dir:{clip_folder}", **options)

    monkeypatch.setattr(open_clip, "create_model_from_pretrained", from_folder)
    monkeypatch.setattr(registry, "cache_first", lambda repository, load: load())
    default, other = load_encoder("clip", 32), load_encoder("ViT-B-32:laion2b_s34b_b79k")
    assert default.name == "clip" and default.rounds_well and not other.rounds_well
    assert calls == [("ViT-B-32", "openai", True), ("ViT-B-32", "laion2b_s34b_b79k", False)]


def test_clip_draws_few_weights_and_refuses_a_checkpoint_that_lacks_one(clip_folder, tmp_path):
    with torch.profiler.profile(record_shapes=True) as calls:
        load_encoder(str(clip_folder))
    draws = [call for call in calls.events() if call.name in ("aten::normal_", "aten::uniform_")]
    assert sum(np.prod(call.input_shapes[0]) for call in draws) < 50_000  # of 860,000

    shutil.copy(clip_folder / "open_clip_config.json", tmp_path)
    weights = load_file(clip_folder / "open_clip_model.safetensors")
    del weights["visual.conv1.weight"]
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    with pytest.raises(InputError, match="Cannot load the weights"):
        load_encoder(str(tmp_path))


def test_a_folder_without_weights_never_runs(clip_folder, tmp_path):
    shutil.copy(clip_folder / "open_clip_config.json", tmp_path)
    with pytest.raises(InputError, match="--encoder clip or --encoder dinov2-small") as error:
        load_encoder(str(tmp_path))
    assert len(str(error.value).splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "message"), [("dinov2-smal", "no model or folder"), ("./gone", "no such folder")]
)
def test_an_unknown_name_lists_the_alternatives(name, message):
    with pytest.raises(InputError, match=f"(?s){message}.*dinov2-small"):
        load_encoder(name)


@pytest.mark.parametrize("name", ["clip", "dinov2-small", "resnet18", "someone/model"])
def test_an_unreachable_hub_is_reported_without_retries(name, tmp_path, monkeypatch, caplog):
    dinov2._trained.cache_clear()
    with socket.socket() as deaf:  # bound but not listening, so it refuses
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(InputError, match=r"(?s)cannot be reached.*a local folder"):
            load_encoder(name)
    assert "Retrying" not in caplog.text


def test_timm_folders_at_another_size(tmp_path):
    save_for_hf(timm.create_model("test_vit"), tmp_path, safe_serialization=True)
    before = torch.random.get_rng_state()
    native, small = load_encoder(str(tmp_path)), load_encoder(str(tmp_path), 96)
    assert torch.random.get_rng_state().equal(before)
    assert (native.size, small.size, small(pixels(96)).shape) == (160, 96, (2, 64))
    assert load_encoder(str(tmp_path)).settings == native.settings != small.settings
    with pytest.raises(InputError, match="cannot read text"):
        native.embed_text(["a bus"])


@pytest.fixture
def classifier(tmp_path):
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY_VIT)).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    return network, processor


def test_a_classifiers_missing_pooler_is_not_made_up(tmp_path, classifier):
    network, processor = classifier
    expected = network.vit(**processor(pictures(32), return_tensors="pt")).last_hidden_state[:, 0]
    torch.testing.assert_close(load_encoder(str(tmp_path))(pixels(32)), expected)


@pytest.mark.usefixtures("classifier")
def test_a_checkpoint_with_a_missing_layer_never_runs(tmp_path):
    weights = load_file(tmp_path / "model.safetensors")
    del weights["vit.embeddings.cls_token"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks embeddings\.cls_token"):
        load_encoder(str(tmp_path))


def test_a_hugging_face_clip_reads_images_and_prompts(tmp_path):
    vocabulary = ["a</w>", "b</w>", "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer({t: n for n, t in enumerate(vocabulary)}, merges=[])
    text = TINY_VIT | {"vocab_size": 4, "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 3}
    config = transformers.CLIPConfig(text_config=text, vision_config=TINY_VIT, projection_dim=8)
    network = transformers.CLIPModel(config).eval()
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    for part in (network, tokenizer, processor):
        part.save_pretrained(tmp_path)
    expected = network(
        **tokenizer(["a b", "b"], padding=True, return_tensors="pt"),
        **processor(pictures(32), return_tensors="pt"),
    )
    encoder, unit = load_encoder(str(tmp_path)), torch.nn.functional.normalize
    torch.testing.assert_close(unit(encoder(pixels(32))), expected.image_embeds)
    torch.testing.assert_close(unit(encoder.embed_text(["a b", "b"])), expected.text_embeds)


def test_dinov2_is_the_class_token_at_168_pixels():
    encoder = load_encoder("facebook/dinov2-small")
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    inputs = processor(pictures(168), do_resize=False, do_center_crop=False, return_tensors="pt")
    peer = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    expected = peer(**inputs).last_hidden_state[:, 0]
    torch.testing.assert_close(encoder(pixels(168)), expected, atol=1e-3, rtol=1e-3)
    assert (encoder.name, encoder.size, encoder.dimension) == ("dinov2-small", 168, 384)


def test_dinov2_refuses_a_size_that_cripples_it():
    with pytest.raises(InputError, match="at least 168"):
        load_encoder("dinov2-small", 112)


def test_siglip_takes_another_image_size(tmp_path):
    text = TINY_VIT | {"vocab_size": 4, "bos_token_id": 2, "eos_token_id": 3}
    network = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=TINY_VIT)
    ).eval()
    processor = transformers.SiglipImageProcessor(size={"height": 64, "width": 64})
    for part in (network, processor):
        part.save_pretrained(tmp_path)
    inputs = processor(pictures(64), return_tensors="pt")
    expected = network.get_image_features(**inputs, interpolate_pos_encoding=True).pooler_output
    torch.testing.assert_close(load_encoder(str(tmp_path), 64)(pixels(64)), expected)
