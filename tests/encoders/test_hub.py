"""Weights that were downloaded once, and a hub that no longer works."""

import json
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import transformers
from huggingface_hub import constants

from relevance_gpu.encoders import load_encoder
from relevance_gpu.encoders.hub import local_folder
from relevance_gpu.errors import InputError

COMMIT = "a" * 40


@pytest.fixture
def requests(tmp_path, monkeypatch, run_server):
    """What was asked of a hub that hangs up on everyone."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)

        do_GET = do_HEAD

    address = run_server(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    template = address + "{repo_id}/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address.rstrip("/"))
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return asked


def snapshot(cache, repository):
    folder = cache / f"models--{repository.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(COMMIT)
    (folder / "snapshots" / COMMIT).mkdir(parents=True)
    return folder / "snapshots" / COMMIT


def test_a_folder_is_given_only_if_it_has_every_file(tmp_path, requests):
    folder = snapshot(tmp_path, "someone/finder")
    (folder / "config.json").write_text(json.dumps({}))
    assert local_folder("someone/finder", "config.json") == folder
    assert requests == [] and not constants.HF_HUB_OFFLINE
    with pytest.raises(ConnectionError, match="cannot be reached"):
        local_folder("someone/finder", "config.json", "model.safetensors")
    assert len(requests) == 1


@pytest.mark.parametrize("name", ["test_vit.r160_in1k", "timm/test_vit.r160_in1k"])
def test_timm_asks_nothing(name, tmp_path, requests, encoder):
    shutil.copytree(encoder, snapshot(tmp_path, "timm/test_vit.r160_in1k"), dirs_exist_ok=True)
    assert load_encoder(name).settings["weights"] == load_encoder(encoder).settings["weights"]
    assert requests == []


def test_transformers_asks_nothing_and_never_reads_without_its_vocabulary(tmp_path, requests):
    folder = snapshot(tmp_path, "someone/clip")
    tower = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tower |= {"intermediate_size": 32, "image_size": 32, "patch_size": 8}
    text = tower | {"vocab_size": 4, "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 3}
    config = transformers.CLIPConfig(text_config=text, vision_config=tower, projection_dim=8)
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPImageProcessor(crop_size=32).save_pretrained(folder)
    encoder = load_encoder("someone/clip")
    assert requests == []
    with pytest.raises(InputError, match="Cannot load the tokenizer"):
        encoder.embed_text(["a"])

    requests.clear()
    vocabulary = {"a</w>": 0, "b</w>": 1, "<|startoftext|>": 2, "<|endoftext|>": 3}
    transformers.CLIPTokenizer(vocabulary, merges=[]).save_pretrained(folder)
    first, second = encoder.embed_text(["a", "b"])
    assert requests == [] and not first.equal(second)
