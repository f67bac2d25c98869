import runpy
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def stand_ins():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("stand_ins.py"))))


@pytest.fixture(autouse=True, scope="session")
def word_boxes(stand_ins):
    """The detector is slow, so a stand-in takes its place. This is the real one."""
    from relevance_gpu.finders.networks import owl

    real = owl.WordBoxes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owl, "WordBoxes", stand_ins.Blobs)
        yield real


@pytest.fixture(autouse=True, scope="session")
def trained_people_finder(stand_ins):
    """Puts the stand-in in the network's place, and gives the function that loads the real one."""
    from relevance_gpu.sharing import people

    with pytest.MonkeyPatch.context() as patch:
        trained = people.load_network
        patch.setattr(people, "load_network", stand_ins.SeesMagenta)
        yield trained


class World:
    """Embeddings of families of classes: `a0`, `a1`, … are kin, and unrelated to `b0`, `b1`, …"""

    def __init__(self, families=12, classes=3, dimension=96, noise=0.8, offset=0.0, seed=0):
        self.generator = torch.Generator().manual_seed(seed)
        self.noise, self.dimension = noise, dimension
        common, self.centres = offset * self.random(1), {}
        for family in "abcdefghijklmnopqrstuvwxyz"[:families]:
            shared = self.random(1)
            for number in range(classes):
                self.centres[f"{family}{number}"] = common + shared + 0.7 * self.random(1)

    def random(self, count):
        return torch.randn(count, self.dimension, generator=self.generator)

    def draw(self, names, count):
        points = [self.centres[name] + self.noise * self.random(count) for name in names]
        return torch.cat(points), np.repeat(list(names), count)

    def names(self, without=""):
        return [name for name in self.centres if name[0] not in without]


@pytest.fixture
def make_world():
    return World


@pytest.fixture
def world():
    return World()


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a very small vision transformer."""
    import timm
    from timm.models._hub import save_for_hf

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return str(folder)


@pytest.fixture(scope="session")
def picture():
    """Draws a smooth picture that has no symmetry, a different one for each seed."""

    def draw(seed=0, size=(96, 64)):
        coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)

    return draw


@pytest.fixture
def photos(tmp_path, picture):
    """Writes a picture for each name, and returns their folder."""

    def write(names, folder="photos"):
        for seed, name in enumerate(names):
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            picture(seed).save(path, "PNG")
        return tmp_path / folder

    return write


@pytest.fixture(scope="session")
def film():
    """Writes pictures as the frames of a video."""

    def write(
        path, frames, rate=10, codec="libx264", rotation=0, mirrors=(), metadata=(), **options
    ):
        with av.open(str(path), "w", options=options) as container:
            container.metadata.update(metadata)
            stream = container.add_stream(codec, Fraction(rate), options={"g": "25"})
            stream.width, stream.height = frames[0].size
            stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            if rotation or mirrors:
                stream.set_display_rotation(rotation, *mirrors)
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture
def refused(capsys):
    """Runs something that must end as a user's mistake does, and returns the message."""

    def run(function, *args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            function(*args)
        message = capsys.readouterr().err
        assert exit_.value.code == 2
        assert 1 <= len(message.splitlines()) <= 2, message
        return message

    return run


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """`examples` holds reds and blues, and `today` holds those, oranges and greens."""
    folder, rng = tmp_path_factory.mktemp("survey"), np.random.default_rng(0)
    kinds = {"examples": ("red", "blue"), "today": ("red", "blue", "orangered", "green")}
    for part, colours in kinds.items():
        for colour in colours:
            (folder / part / colour).mkdir(parents=True)
            for number in range(6):
                speckle = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
                picture = Image.blend(
                    Image.new("RGB", (64, 64), colour), speckle.resize((64, 64)), 0.15
                )
                picture.save(folder / part / colour / f"{number}.png")
    return folder


@pytest.fixture
def run_server():
    servers = []

    def run_server(server):
        servers.append(server)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/"

    yield run_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def serve(run_server):
    """Serves on loopback. The nth request gets the nth reply, and later ones get an error.

    A reply is the body's parts, as bytes. They are sent as they come, with no length.
    """

    def start(*replies, kind="video/mp2t"):
        left = list(replies)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if not left:
                    return self.send_error(503)
                parts = left.pop(0)
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.end_headers()
                with suppress(ConnectionError):
                    for part in parts:
                        self.wfile.write(part)
                return None

            def log_message(self, *_):
                pass

        return run_server(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) + "live"

    return start
