import errno
import io
import json
from dataclasses import replace
from threading import Lock

import numpy as np
import pytest
import soundfile
from PIL import Image

from relevance_gpu.data.records import Item
from relevance_gpu.review.server import create_app
from relevance_gpu.store.tables import Tables

YES = {"rows": [0], "relevant": True}


@pytest.fixture
def connect(begin):
    return lambda: create_app(begin(), "secret", Lock()).test_client()


def test_the_pages_own_answer_is_taken(site, connect):
    reply = connect().post("/secret/answer", json=YES, headers={"Origin": "http://localhost"})
    assert reply.json == {"message": "Saved: tank/0.png, relevant."}
    assert site.saved_answers() == {0: 1}


def test_an_answers_view_comes_first_and_saved_only_once_the_files_hold_it(site, connect):
    client = connect()
    with client.post("/secret/answer/view?tab=answered", json=YES) as reply:
        lines = map(json.loads, reply.response)
        view = next(lines)
        assert view["answered"] == 1 and not site.answers()
        assert next(lines) == {"saved": True, "message": "Saved: tank/0.png, relevant."}
        assert site.saved_answers() == {0: 1} and site.answers() == {"tank/0.png": "yes"}
    assert client.get("/secret/view?tab=answered").json == view


def test_an_answer_is_saved_though_its_page_goes_away(site, connect):
    client = connect()
    client.post("/secret/answer/view", json=YES).close()
    assert site.saved_answers() == {0: 1} and site.answers() == {"tank/0.png": "yes"}
    assert client.post("/secret/answer/view", json={"rows": [300]}).status_code == 400
    assert client.get("/secret/view").json["answered"] == 1


def test_an_answer_that_was_shown_and_cannot_be_saved_is_taken_back(site, connect, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    client = connect()
    monkeypatch.setattr(Tables, "write", fail)
    view, outcome = map(json.loads, client.post("/secret/answer/view", json=YES).text.splitlines())
    assert view["answered"] == 1 and not outcome["saved"] and "No space" in outcome["message"]
    assert client.get("/secret/view").json["answered"] == 0 and not site.saved_answers()


def test_nobody_elses_answer_is_taken(site, connect):
    client = connect()
    refusals = [
        client.post("/answer", json=YES),
        client.post("/wrong/answer", json=YES),
        client.post("/secret/answer", json=YES, headers={"Origin": "http://other.example"}),
        client.post("/secret/answer", json=YES, headers={"Origin": "http://localhost:9"}),
        client.post("/secret/answer", json=YES, headers={"Origin": "null"}),
        client.post("/secret/answer", json=YES, headers={"Host": "other.example"}),
        client.post("/secret/answer", data='{"rows": [0], "relevant": true}'),
        client.get("/secret/answer"),
    ]
    assert [reply.status_code for reply in refusals] == [403] * 5 + [400, 415, 405]
    assert not site.saved_answers()


def test_only_the_runs_own_files_are_served(connect):
    client = connect()
    picture = Image.open(io.BytesIO(client.get("/secret/thumbnail/50").data))
    assert np.allclose(picture.getpixel((5, 5)), (0, 0, 255), atol=8)
    for path in ("thumbnail/300", "thumbnail/-1", "picture/../../model", "sound/0", "run.arrow"):
        assert client.get(f"/secret/{path}").status_code == 404
    for path in ("/", "/view", "/thumbnail/0", "/é"):
        reply = client.get(path)
        assert reply.status_code == 403 and "secret" not in reply.text
    assert client.get("/secret/", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize(
    ("change", "body"),
    [
        ("answer", {"rows": [300], "relevant": True}),
        ("answer", {"rows": [-1], "relevant": True}),
        ("answer", {"rows": [0], "relevant": "no"}),
        ("answer", []),
        ("group", {"tab": "ask", "revision": 0, "key": 0, "relevant": True}),
        ("threshold", {"threshold": 2}),
        ("threshold", {"threshold": float("nan")}),
    ],
)
def test_a_malformed_request_changes_nothing(site, connect, change, body):
    before = site.results()
    assert connect().post(f"/secret/{change}", json=body).status_code == 400
    assert site.results() == before


def test_the_enlarged_picture_shows_the_box_and_sound_is_played_as_it_is(site, connect, tmp_path):
    soundfile.write(sound := tmp_path / "ça va.wav", np.sin(np.arange(8000.0)), 8000)
    Image.new("RGB", (2000, 1000), "white").save(wide := tmp_path / "wide.png")
    items = [
        Item("wide", path=str(wide), box=(1000, 0, 2000, 500)),
        Item("sound", path=str(sound)),
        Item("gone", path=str(tmp_path / "gone.png")),
    ]
    site.triage(replace(site.batch, items=items + site.batch.items[3:]))
    client = connect()
    picture = Image.open(io.BytesIO(client.get("/secret/picture/0").data))
    assert picture.size == (1600, 800)
    assert picture.getpixel((802, 200))[2] < 100 < picture.getpixel((802, 600))[2]
    assert client.get("/secret/thumbnail/1").mimetype == "image/webp"
    with client.get("/secret/sound/1") as reply:
        assert reply.data == sound.read_bytes()
    assert client.get("/secret/thumbnail/2").status_code == 409
