import base64
import io

import torch
from PIL import Image

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.examples import choose_examples


def test_a_rare_look_of_a_class_gets_an_example(make_world):
    world = make_world(noise=0.2)
    points = torch.cat([world.draw(["a0"], 200)[0], world.draw(["b0"], 3)[0]])
    examples = choose_examples(Objects(points, [Item(str(i), "a") for i in range(203)]))
    rows = [example.row for example in examples]
    assert len(set(rows)) == len(rows) == 16
    assert rows[0] < 200 <= rows[1]


def test_many_classes_get_two_examples_each(world):
    items = [Item(str(i), str(i // 5)) for i in range(2000)]
    examples = choose_examples(Objects(world.random(2000), items))
    assert [example.row // 5 for example in examples] == [i // 2 for i in range(800)]


def test_thumbnails_show_their_files_and_a_missing_file_has_none(world, tmp_path):
    Image.new("RGB", (400, 200), "red").save(tmp_path / "red.png")
    items = [Item(name, "a", path=str(tmp_path / name)) for name in ("red.png", "gone.png")]
    sources = {e.id: e.src for e in choose_examples(Objects(world.random(2), items))}
    picture = Image.open(io.BytesIO(base64.b64decode(sources["red.png"].split(",")[1])))
    assert picture.size == (112, 56)
    assert picture.getpixel((50, 20))[0] > 240
    assert sources["gone.png"] is None
