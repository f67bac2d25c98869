"""No command prints or stores the password in an address. None of them connects to it."""

import shlex

import pytest

from relevance_gpu.cli.main import main

FLAGS = "--gpus 0 --out out --encoder {encoder}"


@pytest.fixture(scope="module")
def model(tmp_path_factory, survey, encoder):
    path = tmp_path_factory.mktemp("model") / "m.model"
    flags = [f"--source={survey}/examples", f"--encoder={encoder}", "--objects=off"]
    main(["fit", *flags, f"--out={path}"])
    return path


@pytest.mark.parametrize(
    "address",
    ["rtsp://me:s3cret, s3cret@127.0.0.1:9/live", "http://127.0.0.1:9/video?pwd=s3cret"],
)
@pytest.mark.parametrize(
    "line",
    [
        f"triage {FLAGS} --detector {{model}} --source {{address}}",
        f"triage {FLAGS} --detector {{model}} --config config.yaml",
        f"triage {FLAGS} --detector {{model}} --source {{survey}} --boxes {{address}}",
        f"triage {FLAGS} --detector {{address}} --source {{survey}}",
        "triage --out out --detector m --source {address} --print_config",
        "triage --out out --detector m --source a --sorce {address}",
        f"fit {FLAGS} --source {{survey}}/examples --background {{address}} --objects off",
        f"embed {FLAGS}  --source {{address}} --out out.npz",
        f"evaluate {FLAGS} --source {{address}} --known a --relevant a",
        f"experiment k {FLAGS} --source {{address}} --relevant a,b",
        f"protect rank {FLAGS} --known {{address}} --candidates gaussian-noise",
        "review {address}",
        "export {address} --format coco --out out",
        "search {address} --prompt fox --out out",
        "{address}",
    ],
)
def test_a_password_is_kept_out(
    line, address, model, survey, encoder, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    (config := tmp_path / "config.yaml").write_text(f"source: '{address}'")
    given = {"address": shlex.quote(address), "model": model, "survey": survey, "encoder": encoder}
    with pytest.raises(SystemExit):
        main(shlex.split(line.format(**given)))
    said = "".join(capfd.readouterr())
    assert ("127.0.0.1" in said or "..." in said) and "s3cret" not in said
    written = (path for path in tmp_path.rglob("*") if path.is_file() and path != config)
    assert not any(b"s3cret" in path.read_bytes() for path in written)
