import csv
import json
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import av
import numpy as np
import pytest
from PIL import Image

from relevance_gpu.cli.main import main
from relevance_gpu.data.records import Item


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_an_acknowledged_answer_survives_the_end_of_the_process(site, begin, ending):
    command = [sys.executable, "-m", "relevance_gpu", "review", str(site.run)]
    # A suite that runs in the background has Ctrl-C ignored, and its children would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/\S+", line) for line in process.stdout)
            address = next(filter(None, found))[0]
            body = json.dumps({"rows": [100], "relevant": True}).encode()
            request = Request(f"{address}answer", body, {"Content-Type": "application/json"})
            build_opener(ProxyHandler({})).open(request).close()
            process.send_signal(getattr(signal, ending))
            status = process.wait(60)
        finally:
            process.kill()
    assert status == {"SIGKILL": -9, "SIGINT": 0}[ending]
    assert site.saved_answers() == {100: 1}
    begin().undo()
    assert not site.saved_answers()


def exported(folder):
    with (folder / "alerts.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_alerts_are_exported_in_order_while_a_review_is_open(site, begin, tmp_path):
    begin().answer([100], True)
    main(["review", str(site.run), "--export", str(out := tmp_path / "out")])
    rows = exported(out)
    assert [row["id"] for row in rows] == site.alerts()
    assert [row["file"] for row in rows] == sorted(path.name for path in out.glob("*.png"))
    paths = {item.id: Path(item.path) for item in site.batch.items}
    assert all((out / row["file"]).read_bytes() == paths[row["id"]].read_bytes() for row in rows)


def test_export_saves_a_frame_and_lists_what_is_gone(site, tmp_path, capsys):
    with av.open(clip := tmp_path / "clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=1, width=64, height=64)
        for colour in ("blue", "blue", "red", "blue"):
            video.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 64), colour))))
        video.mux(stream.encode())
    items = [Item("=clip", path=str(clip), seconds=2.0), Item("gone", path=str(tmp_path / "gone"))]
    site.triage(replace(site.batch, items=items + site.batch.items[2:]))
    main(["review", str(site.run), "--export", str(out := tmp_path / "out")])
    files = {row["id"]: row["file"] for row in exported(out)}
    assert files["gone"] == "" and "1 can no longer be read" in capsys.readouterr().out
    assert np.allclose(Image.open(out / files["'=clip"]).getpixel((9, 9)), (255, 0, 0), atol=20)


def test_mistakes_get_one_line(site, tmp_path, capsys):
    def refusal(*args):
        with pytest.raises(SystemExit, match="2"):
            main(["review", *map(str, args)])
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "--out folder" in refusal(tmp_path / "nowhere")
    assert "not empty" in refusal(site.run, "--export", site.run)
    assert "--port" in refusal(site.run, "--port", 70_000)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(site.run, "--port", taken.getsockname()[1])
    (site.run / "decision.arrow").write_text("cut short")
    assert "damaged" in refusal(site.run, "--export", tmp_path / "out")
    site.triage(replace(site.batch, items=[Item(item.id) for item in site.batch.items]))
    assert "no files" in refusal(site.run, "--export", tmp_path / "out")
