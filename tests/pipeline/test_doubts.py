import pytest

from relevance_gpu import RelevancePipeline


@pytest.mark.parametrize(
    ("count", "background", "independent", "warned"),
    [(5, 0, False, True), (40, 0, False, False), (40, 0, True, True), (1, 40, True, False)],
)
def test_too_little_to_show_what_is_usual(world, caplog, count, background, independent, warned):
    usual = world.draw(world.names(), 2)[0]
    pipeline = RelevancePipeline(detector={"scorer": "scene"}).fit(
        world.draw(["a0"], 10)[0], background=usual[:background] if background else None
    )
    pipeline.triage(usual[-count:], independent=independent)
    assert ("--background" in caplog.text) == warned
