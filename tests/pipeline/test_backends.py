"""A run says which back end really ran each stage."""

import logging

import pytest

from relevance_gpu import RelevancePipeline
from relevance_gpu.ops.kernels import sinkhorn_numba, sinkhorn_torch


@pytest.mark.parametrize("settings", [{}, {"backend": "numba"}, {"distance": "wasserstein"}])
def test_the_log_names_the_kernels_that_ran(world, settings, monkeypatch, caplog):
    ran = set()
    for name, module in (("numba", sinkhorn_numba), ("torch", sinkhorn_torch)):
        real = module.transport
        monkeypatch.setattr(module, "transport", lambda *a, n=name, f=real: ran.add(n) or f(*a))
    pipeline = RelevancePipeline(gpus=0, detector=settings)
    with caplog.at_level(logging.INFO, "relevance_gpu"):
        pipeline.fit(world.draw(["a0"], 10)[0]).triage(world.draw(world.names(), 2)[0])
    assert ran and f"Sinkhorn kernel by {' and '.join(sorted(ran))}" in caplog.text
    assert ("numba" in caplog.text) == ("numba" in ran)


def test_a_stage_that_did_not_run_is_not_named(world):
    known, batch = world.draw(["a0"], 4)[0], world.draw(["a1", "b0"], 2)[0]
    alone = RelevancePipeline(gpus=0).fit(known).triage(batch, independent=True)
    assert " by " not in alone.backends
    few = RelevancePipeline(gpus=0, preset="thesis").fit(known).triage(batch)
    assert "PCA to 10-D" in few.backends and "umap-learn" not in few.backends
