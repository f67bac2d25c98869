"""A watch is killed, and started again on the same folder."""

import json
import shutil
from contextlib import closing
from itertools import chain, islice

import pytest

from relevance_gpu import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.live.folder import LiveFolder
from relevance_gpu.store.ledger import Ledger
from relevance_gpu.store.run import StoredRun

EXPECTED = ["10.png", "13.png"]


def ids(alerts):
    return [alert["id"] for alert in chain(*alerts)]


def logged(folder):
    return [json.loads(line)["id"] for line in (folder / "alerts.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (LiveFolder, "add_rows"),
        (Ledger, "save_camera"),
        (LiveFolder, "add_results"),
        (Ledger, "finish_file"),
    ],
)
@pytest.mark.parametrize("frame", [0, 10])
def test_a_kill_after_any_step_loses_and_doubles_nothing(
    watch, inbox, walk, tmp_path, monkeypatch, owner, step, frame
):
    """A copy of the folder, made as it is being written, is what a kill would leave."""
    source, left, given, calls = inbox(walk[:14]), tmp_path / "left", [], []
    original = getattr(owner, step)

    def then_killed(*args):
        original(*args)
        calls.append(step)
        if len(calls) == frame + 1:
            shutil.copytree(tmp_path / "run", left)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, then_killed)
        patch.setattr(LiveFolder, "finish", lambda *_: None)
        for alerts in watch(source):
            given.append(alerts)
    if (left / "run.arrow").exists():
        with (left / "run.arrow").open("ab") as file:
            file.write(b"\xff\xff\xff\xff\x80\x04\0\0half a batch")
    assert ids([*given, *watch(source, out=left)]) == EXPECTED == logged(left)
    run = StoredRun.read(left)
    assert run.rows["id"].to_pylist() == [f"{n}.png" for n in [*range(14), 13]]
    assert run.picture.tolist() == [*range(14), 13]


def test_scores_after_a_restart_are_those_of_an_unbroken_watch(watch, inbox, walk):
    with closing(watch(source := inbox(walk))) as live:
        before = list(islice(live, 12))
    assert [*before, *watch(source)] == list(watch(source, out=None))
    assert not list(watch(source))


def test_a_video_goes_on_from_where_it_was(watch, film, walk, tmp_path):
    with closing(watch(video := film(tmp_path / "walk.mp4", walk, rate=1))) as live:
        assert ids(islice(live, 12)) == ["walk.mp4#t=10.000"]
    rest = list(watch(video))
    assert (len(rest), ids(rest)) == (6, ["walk.mp4#t=13.000"])


def test_whole_frames_keep_their_event(watch, meadow):
    assert len(ids(watch([meadow()], objects="off"))) == 1
    assert list(watch([meadow()], objects="off")) == [[]]


def test_an_alert_that_could_not_be_delivered_comes_first_next_time(watch, inbox, walk):
    live = watch(source := inbox(walk))
    next(filter(None, live))
    with pytest.raises(BrokenPipeError):
        live.throw(BrokenPipeError())
    assert ids(watch(source)) == EXPECTED


def test_an_alert_under_way_at_the_kill_is_pointed_out(watch, inbox, walk, tmp_path, caplog):
    with closing(watch(source := inbox(walk))) as live:
        next(filter(None, live))
        shutil.copytree(tmp_path / "run", tmp_path / "left")
    assert ids(watch(source, out=tmp_path / "left")) == EXPECTED[1:]
    assert '"id": "10.png"' in caplog.text
    assert logged(tmp_path / "left") == EXPECTED


def test_a_folder_has_one_watch_and_one_model(watch, meadow, model):
    with closing(watch([meadow()])) as live:
        next(live)
        with pytest.raises(InputError, match="Another watch"):
            next(watch([meadow()]))
    other = RelevanceDetector.load(model)
    other.fit(other.known[:6]).save(model)
    with pytest.raises(InputError, match="another model"):
        next(watch([meadow()]))
