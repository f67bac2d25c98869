import pytest
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu.data.addresses import hidden_in, is_stream, without_secrets


def test_addresses_are_told_from_files(tmp_path):
    assert is_stream("rtsp://camera/live")
    assert not any(map(is_stream, [str(tmp_path), "C://footage", "clip.mp4"]))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://me:p@ss@camera:554/live?key=1", "rtsp://camera:554"),
        ("rtsp://camera/user=admin_password=pass_channel=1.sdp", "rtsp://camera"),
        ("http://camera?user=me@home&pwd=pass", "http://..."),
        ("rtsp://me:12/34@camera/live", "rtsp://..."),
        ("rtsp:/me:pass@camera/live", "..."),
        ("cards/me@home", "cards/me@home"),
    ],
)
def test_a_name_keeps_only_the_host(source, name):
    assert without_secrets(source) == name


@given(st.text("@:/?#&%=a1", max_size=4), st.text("@:/?#&%=a1", max_size=4))
def test_no_punctuation_in_a_password_gives_it_away(before, after):
    secret = f"{before}SECRET{after}"
    for address in (f"rtsp://me:{secret}@camera/live", f"http://camera/video?pwd={secret}"):
        assert "SECRET" not in without_secrets(address) + hidden_in(f"source: {address}\n")


def test_other_text_is_left_alone():
    text = "source: udp://127.0.0.1:5600\nout: runs/a:b\nboxes: C:\\me@home\\a.json\n"
    assert hidden_in(text) == text
