import os
import re
import shutil

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from PIL.ExifTags import Base

from relevance_gpu import RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.errors import InputError
from relevance_gpu.store import cache as cache_module
from relevance_gpu.store import contents

NAMES = [f"{label}/{n:02}.png" for label in ("bus", "car") for n in range(20)]


def read(source, wanted=None, labelled=False, **keywords):
    pipeline = RelevancePipeline(**keywords)
    return pipeline.embedder.embed(pipeline.open(source, labelled=labelled), wanted)


def test_rows_equal_the_librarys_own_pipeline(photos, embed, encoder):
    import timm

    folder = photos(NAMES)
    rows = embed(folder, "--trainer.precision=32")
    network = timm.create_model(f"local-dir:{encoder}", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(network) | {"crop_pct": 1, "crop_mode": "squash"}
    transform = timm.data.create_transform(**config)
    expected = network(torch.stack([transform(Image.open(folder / name)) for name in NAMES]))
    torch.testing.assert_close(rows.embeddings, expected, atol=1e-4, rtol=1e-4)
    assert [(item.id, item.label) for item in rows.items] == [(n, n[:3]) for n in NAMES]


def test_bad_files_are_skipped_and_the_others_keep_their_rows(photos, embed, cache, picture):
    folder = photos(NAMES)
    clean = embed(folder)
    shutil.rmtree(cache)
    picture().save(cut := folder / "bus/03-cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-200])
    (folder / "bus/04-empty.jpg").touch()
    (folder / "bus/05-text.jpg").write_text("<html>")
    (folder / "car/06-link.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "car/07-pipe.jpg")
    rows = embed(folder)
    assert rows.items == clean.items and rows.embeddings.equal(clean.embeddings)
    causes = ["truncated", "empty", "Not an image", "No such file", "Not a regular file"]
    assert all(cause in reason for cause, (_, reason) in zip(causes, rows.skipped, strict=True))


def test_a_folder_with_nothing_readable_is_an_error(photos, embed, refused):
    (photos(["a.png"]) / "a.png").write_text("x")
    assert "a.png: Not an image" in refused(embed, photos([]))


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_a_file_gets_the_same_embedding_in_any_company(photos, embed, cache, precision):
    folder = photos(NAMES)
    together = embed(folder, f"--trainer.precision={precision}")
    shutil.rmtree(cache)
    alone = embed(folder / NAMES[21], f"--trainer.precision={precision}")
    assert alone.embeddings[0].equal(together.embeddings[21])


def test_a_second_run_embeds_only_what_is_new(photos, embed, picture, capsys):
    folder = photos(NAMES)
    first = embed(folder)
    (folder / NAMES[0]).rename(folder / "bus/00-renamed.png")
    picture(98).save(folder / NAMES[1])
    picture(99).save(folder / "car/new.png")
    second = embed(folder)
    assert "2 embedded, 39 from the cache" in capsys.readouterr().out
    changed = (second.embeddings[:40] != first.embeddings).any(1)
    assert changed.nonzero().tolist() == [[1]]


@pytest.mark.parametrize("flag", ["--model.image_size=96", "--data.batch_size=3"])
def test_other_settings_do_not_share_entries(photos, embed, capsys, flag):
    embed(folder := photos(NAMES[:2]))
    embed(folder, flag)
    assert capsys.readouterr().out.count("2 embedded, 0 from the cache") == 2


def test_unchanged_files_are_not_read_again(photos, embed, monkeypatch, picture):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", 0)
    embed(folder := photos(NAMES[:3]))
    before = (folder / NAMES[1]).stat()
    picture(99).save(folder / NAMES[1])
    os.utime(folder / NAMES[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    hashed, digest = [], contents.content_digest
    monkeypatch.setattr(
        contents, "content_digest", lambda path: hashed.append(path) or digest(path)
    )
    embed(folder)
    assert hashed == [str(folder / NAMES[1])]


def test_tiles_equal_the_same_boxes_and_keep_exif_through_the_cache(tmp_path, embed, picture):
    exif = Image.Exif()
    exif[Base.DateTime] = "2024:03:09 17:05:01"
    picture(size=(200, 150)).save(tmp_path / "a.png", exif=exif)
    tiled, again = (embed(tmp_path / "a.png", "--tile=48") for _ in range(2))
    assert tiled.items == again.items and tiled.embeddings.equal(again.embeddings)
    assert len(tiled.items) == 1 + 8 * 6
    assert {(item.id, item.time) for item in tiled.items} == {("a.png", "2024-03-09T17:05:01")}
    rows = ["a.png," + ",".join(map(str, item.box or "")) for item in tiled.items]
    (tmp_path / "a.csv").write_text("\n".join(["path,left,top,right,bottom", *rows]))
    assert embed(tmp_path / "a.csv").embeddings.equal(tiled.embeddings)


def test_worker_processes_give_the_same_rows(photos, embed, cache):
    plain = embed(folder := photos(NAMES))
    shutil.rmtree(cache)
    assert embed(folder, "--data.workers=2").embeddings.equal(plain.embeddings)


def test_a_sample_is_seeded_and_estimates_the_whole_run(photos, embed, capsys):
    folder = photos(NAMES)
    first, again, other = (embed(folder, "--sample=5", f"--seed={seed}") for seed in (0, 0, 1))
    assert len(first.items) == 5 and first.items == again.items != other.items
    estimates = re.findall("Estimate for all 40: (.*) to embed, and .* MB", capsys.readouterr().out)
    assert estimates[0].startswith("about 0:00:") and "cached" in estimates[1]


def test_sound(tmp_path, embed):
    times = np.arange(4000) / 8000
    for name, pitch in [("a.wav", 440), ("b.FLAC", 440), ("c.ogg", 2000)]:
        soundfile.write(tmp_path / name, 0.5 * np.sin(2 * np.pi * pitch * times), 8000)
    (tmp_path / "d.wav").write_text("x")
    rows = embed(tmp_path, "--encoder=log-mel")
    distances = torch.cdist(rows.embeddings, rows.embeddings)[0]
    assert distances[1] < 0.05 * distances[2]
    assert [id_ for id_, _ in rows.skipped] == ["d.wav"]


@pytest.mark.parametrize("flag", ["--fps=0", "--tile=8", "--sample=0", "--data.batch_size=0"])
def test_impossible_options_are_refused(photos, embed, refused, flag):
    assert flag.partition("=")[0] in refused(embed, photos(NAMES[:1]), flag)


def test_the_output_must_be_an_npz(photos, refused):
    assert ".npz" in refused(main, ["embed", f"--source={photos(NAMES[:1])}", "--out=a.csv"])


def test_examples_are_never_tiled(photos, encoder):
    rows = read(photos(NAMES), labelled=True, encoder=encoder, tile=32)
    assert [item.id for item in rows.items] == NAMES
    assert not rows.embeddings.is_inference()


def test_stored_settings_rebuild_the_encoder_even_from_a_moved_folder(photos, encoder, tmp_path):
    first = read(source := photos(NAMES[:2]), encoder=encoder, image_size=96)
    assert read(source, first.encoder).embeddings.equal(first.embeddings)
    moved = shutil.copytree(encoder, tmp_path / "moved")
    assert read(source, first.encoder, encoder=moved).embeddings.equal(first.embeddings)


def test_clashing_encoders_are_refused(photos, embed, tmp_path):
    settings = embed(source := str(photos(NAMES[:2]))).encoder
    file = str(tmp_path / "out.npz")
    for keywords, where, stored in [
        ({}, source, settings | {"weights": "retrained"}),
        ({"image_size": 96}, source, settings),
        ({"encoder": "dinov2-small"}, source, {"name": "clip"}),
        ({}, file, {"name": "clip"}),
        ({"encoder": "clip"}, file, None),
    ]:
        with pytest.raises(InputError, match="same encoder"):
            read(where, stored, **keywords)


def test_a_file_of_embeddings_loads_no_encoder(tmp_path, monkeypatch):
    monkeypatch.setattr("relevance_gpu.pipeline.embedding.load_encoder", pytest.fail)
    np.savez(tmp_path / "a.npz", embeddings=np.eye(3), labels=["car", "", "bus"])
    rows = read(tmp_path / "a.npz", labelled=True, encoder="facebook/dinov2-small")
    assert rows.encoder == {"name": "dinov2-small"}
    assert rows.embeddings.tolist() == [[1, 0, 0], [0, 0, 1]] and rows.skipped[0][0] == "1"


@pytest.mark.gpu
def test_rows_stay_on_the_gpu_and_match_the_cpus(photos, encoder):
    expected = read(source := photos(NAMES), encoder=encoder, precision=32, gpus=0).embeddings
    for _ in ("fresh", "cached"):
        rows = read(source, encoder=encoder, precision=32, gpus=1).embeddings
        torch.testing.assert_close(rows, expected.cuda(), atol=1e-2, rtol=1e-2)
