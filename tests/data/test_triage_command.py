"""`fit` and `triage` together, on each kind of footage."""

import csv

import numpy as np
import pytest
import soundfile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from relevance_gpu.cli.main import main


def speckled(colour, seed, size=(64, 64)):
    speckle = np.random.default_rng(seed).integers(0, 40, (*size[::-1], 3), np.uint8)
    return Image.blend(Image.new("RGB", size, colour), Image.fromarray(speckle), 0.2)


@pytest.fixture
def model(tmp_path, encoder):
    """Red matters, and blue does not."""
    for colour in ("red", "blue"):
        (tmp_path / "known" / colour).mkdir(parents=True)
        for seed in range(6):
            speckled(colour, seed).save(tmp_path / "known" / colour / f"{seed}.png")
    flags = [f"--source={tmp_path / 'known'}", f"--encoder={encoder}", "--relevant=red"]
    main(["fit", *flags, f"--out={tmp_path / 'model'}"])


@pytest.fixture
def triage(tmp_path):
    """Runs the command with the model in `tmp_path`, and returns its results by id."""

    def run(source, *flags):
        paths = [f"--detector={tmp_path / 'model'}", f"--out={tmp_path / 'run'}"]
        main(["triage", *paths, f"--source={source}", *flags])
        return table(tmp_path / "run" / "results.csv")

    return run


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


@pytest.mark.usefixtures("model")
def test_every_file_is_in_the_results_or_skipped(photos, triage, tmp_path):
    folder, exif = photos(["=a.png", "深/b.JPG", ".DS_Store"]), Image.Exif()
    exif[Base.DateTime] = "2024:03:09 17:05:01"
    exif[IFD.GPSInfo] = dict(zip(list(GPS)[1:5], ("N", (1, 30, 0), "W", (2, 0, 0)), strict=True))
    speckled("red", 9).save(folder / "red.jpg", exif=exif)
    (folder / "empty.jpg").touch()
    rows = triage(folder)
    assert set(rows) == {"./=a.png", "深/b.JPG", "red.jpg"}
    red = rows["red.jpg"]
    assert (red["nearest_class"], red["time"]) == ("red", "2024-03-09T17:05:01")
    assert (float(red["latitude"]), float(red["longitude"])) == (1.5, -2)
    assert table(tmp_path / "run" / "skipped.csv")["empty.jpg"]["reason"] == "The file is empty."


@pytest.mark.usefixtures("model")
def test_like_frames_of_a_video_are_one_event(tmp_path, film, triage):
    colours = ["blue"] * 20 + ["red"] * 20 + ["blue"] * 20
    video = film(tmp_path / "a.mp4", [speckled(c, n) for n, c in enumerate(colours)])
    rows = sorted(triage(video, "--fps=2").values(), key=lambda row: float(row["seconds"]))
    assert [float(row["seconds"]) for row in rows] == [n / 2 for n in range(12)]
    assert [row["nearest_class"] for row in rows] == colours[::5]
    assert [len({row["event"] for row in rows[:stop]}) for stop in (4, 8, 12)] == [1, 2, 3]


@pytest.mark.usefixtures("model")
def test_group_by_leaves_the_events_as_they_are(tmp_path, film, triage):
    video = film(tmp_path / "a.mp4", [speckled("blue", n) for n in range(60)])
    for flags in ([], ["--group-by=0"]):
        assert len({row["event"] for row in triage(video, "--fps=2", *flags).values()}) == 1


@pytest.mark.usefixtures("model")
def test_a_tiled_picture_takes_its_best_tiles_box(tmp_path, triage):
    frame = speckled("blue", 7, (352, 256))
    frame.paste(speckled("red", 8, (32, 32)), (320, 0))  # in no tile but the corner's
    frame.save(tmp_path / "wide.png")
    [whole], [tiled] = (triage(tmp_path / "wide.png", *f).values() for f in ([], ["--tile=64"]))
    assert [float(tiled[edge]) for edge in ("left", "top", "right", "bottom")] == [288, 0, 352, 64]
    assert float(whole["relevance"]) < 0.5 < float(tiled["relevance"])


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("flags", [[], ["--group-by=1"]])
def test_a_folder_and_its_embeddings_give_the_same_results(photos, embed, triage, tmp_path, flags):
    embed(folder := photos([f"{camera}/{n}.png" for camera in "ab" for n in range(9)]))
    assert triage(tmp_path / "out.npz", *flags) == triage(folder, *flags)


@pytest.mark.usefixtures("model")
def test_an_independent_row_ignores_the_others(photos, triage):
    folder = photos([f"{n}.png" for n in range(9)])
    together = triage(folder, "--independent")["4.png"]
    alone = triage(folder / "4.png", "--independent", "true")["4.png"]
    assert float(alone["relevance"]) == pytest.approx(float(together["relevance"]), abs=1e-4)
    assert (alone["bucket"], alone["cluster"]) == (together["bucket"], "-1")


@pytest.mark.usefixtures("model")
def test_mistakes_are_refused_before_embedding_and_harm_nothing(photos, triage, refused, tmp_path):
    earlier = triage(folder := photos(["a.png"]))
    for flags, message in [
        (["--top=3", "--threshold=0.5"], "only one of"),
        (["--threshold=50"], "threshold"),
        (["--false-alarm-rate=0.01"], "negatives"),
        (["--top=-1"], "top"),
        (["--independent", "--group-by=0"], "Leave out --independent"),
        (["--model.preset=thesis"], "Give others to fit"),
        (["--encoder=log-mel"], "encoder log-mel"),
        ([f"--out={folder / 'a.png'}"], "Give a folder"),
    ]:
        assert message in refused(triage, folder, *flags)
    assert table(tmp_path / "run" / "results.csv") == earlier


def test_a_model_from_anonymous_embeddings_needs_the_right_encoder(
    tmp_path, photos, triage, refused, encoder, cache
):
    np.savez(tmp_path / "known.npz", embeddings=np.random.default_rng(0).normal(size=(9, 5)))
    main(["fit", f"--source={tmp_path / 'known.npz'}", f"--out={tmp_path / 'model'}"])
    assert "Name it with --encoder" in refused(triage, photos(["a.png"]))
    assert "dimension 64" in refused(triage, photos(["a.png"]), f"--encoder={encoder}")
    assert not cache.exists()
    np.save(tmp_path / "other.npy", np.eye(3))
    assert "dimension 3" in refused(triage, tmp_path / "other.npy")


def test_sound(tmp_path, triage):
    times = np.arange(4000) / 8000
    for name, pitch in {
        "known/hum": 200,
        "known/beep": 2500,
        "new/hum": 203,
        "new/beep": 2510,
    }.items():
        (tmp_path / name).mkdir(parents=True)
        for n in range(6):
            tone = 0.5 * np.sin(2 * np.pi * (pitch + 5 * n) * times)
            soundfile.write(tmp_path / name / f"{n}.{('wav', 'flac', 'ogg')[n % 3]}", tone, 8000)
    flags = [f"--source={tmp_path / 'known'}", "--encoder=log-mel", "--relevant=beep"]
    main(["fit", *flags, f"--out={tmp_path / 'model'}"])
    rows = triage(tmp_path / "new")
    assert len(rows) == 12
    assert all(row["bucket"].endswith("_R") == id_.startswith("beep") for id_, row in rows.items())
