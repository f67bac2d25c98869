"""The novelty stage, which the thesis designed and left switched off."""

import random
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from torch import Tensor
from tqdm import tqdm

from relevance_gpu.buckets import BUCKETS, bucket_of
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.plots.figures import new_figure
from relevance_gpu.scorers.novelty import SCORERS
from relevance_gpu.stages.metrics import auroc, by_percent, fpr_at_95, roc_curve
from relevance_gpu.studies.experiments.charts import dot_chart
from relevance_gpu.studies.experiments.findings import Findings, Row, as_text, summarise
from relevance_gpu.studies.experiments.protocols import Judge
from relevance_gpu.studies.experiments.study import Study
from relevance_gpu.studies.experiments.subsets import largest_size
from relevance_gpu.studies.experiments.threshold import best_threshold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {
    "auroc": "AUROC per image",
    "fpr_at_95": "FPR at 95% TPR",
    "class_auroc": "AUROC per class",
}


def run(study: Study, dimensions: list[int], clusters: int, one_in: int, repeats: int) -> Findings:
    """Every novelty scorer, and the four buckets with the novelty stage switched on.

    Args:
        dimensions: What to reduce to, for the thesis's design.
        clusters: K, for each of its two K-means.
        one_in: One class in this many is known, among the relevant and the irrelevant alike.
        repeats: How many draws of the known classes.
    """
    rows: list[Row] = []
    counts: dict[str, Tensor] = {}
    for repeat in tqdm(range(repeats), "Draws", disable=None):
        known = _draw_known(study, one_in, repeat)
        is_unknown = ~study.mask(known)[study.test_labels]
        truth = bucket_of(is_unknown, study.mask(study.relevant)[study.test_labels])
        scores = _novelties(study, known)
        result = study.fitted(known).triage(study.data.embeddings[study.is_test])
        called = {study.detector_name: bucket_of(result.unknown, result.relevant)}
        for count in study.possible(dimensions):
            novelty, called[f"thesis, {count}-D"] = _thesis(study, known, count, clusters)
            scores[f"gem, {count}-D"] = novelty
        for name, codes in called.items():
            pairs = (4 * truth + codes).bincount(minlength=16).view(4, 4)
            counts[name] = counts.get(name, 0) + pairs
        rows += [
            {"scorer": n, "repeat": repeat} | _measure(study, s, known) for n, s in scores.items()
        ]

    summary = summarise(rows, ["scorer"], list(_MEASURES))
    buckets = [
        {"method": name, "truth": true} | dict(zip(BUCKETS, line, strict=True))
        for name, matrix in counts.items()
        for true, line in zip(BUCKETS, matrix.tolist(), strict=True)
    ]
    return Findings(
        tables={"draws": rows, "summary": summary, "buckets": buckets},
        figures={
            "scorers": dot_chart(summary, "scorer", [], _MEASURES),
            "buckets": _bucket_figure(counts),
        },
        curves={f"roc/{name}": _roc(values, is_unknown) for name, values in scores.items()},
        text=[as_text(summary), as_text(buckets)],
    )


def _draw_known(study: Study, one_in: int, repeat: int) -> list[int]:
    """At least one class of each kind is known and one unknown, as far as the classes go."""
    rng = random.Random(f"{study.seed} {repeat}")
    others = sorted(set(study.irrelevant) & set(study.trained))
    pools = [(study.teachable, largest_size(study)), (others, len(study.irrelevant) - 1)]
    return sorted(
        number
        for pool, most in pools
        for number in rng.sample(pool, min(max(1, round(len(pool) / one_in)), most, len(pool)))
    )


def _novelties(study: Study, known: list[int]) -> dict[str, Tensor]:
    """Each scorer's novelty of the test images, in the encoder's own space."""
    training = study.training(study.data.embeddings, known)
    batch = study.data.embeddings[study.is_test]
    contrast = replace(study, detector=RelevanceDetector(study.seed, novelty="contrast"))
    scores = {"contrast": contrast.fitted(known).triage(batch).novelty}
    return scores | {name: kind().fit(*training)(batch) for name, kind in SCORERS.items()}


def _thesis(study: Study, known: list[int], dimensions: int, k: int) -> tuple[Tensor, Tensor]:
    """Novelty and a place in `BUCKETS` for each test image, by the thesis's whole design.

    GEM parts the known from the unknown, each part is clustered, and the threshold on Wasserstein
    distance is the best on the ROC curve.
    """
    # The study reduces all its images once, so the detector is given them reduced.
    reduced = replace(study.data, looks=study.space(dimensions), setting=None)
    detector = RelevanceDetector.preset("thesis-full", study.seed, reduce="none", clusters=k)
    detector = replace(study, data=reduced, detector=detector).fitted(known)
    result = detector.triage(reduced.embeddings[study.is_test])
    threshold = best_threshold(result.relevance, study.mask(study.relevant)[study.test_labels])
    return result.novelty, bucket_of(result.unknown, result.relevance >= threshold)


def _measure(study: Study, novelty: Tensor, known: list[int]) -> Row:
    """Unknown is the positive class: the FPR is the share of known images called unknown."""
    is_unknown = ~study.mask(known)  # [C]
    by_class = Judge(study).class_means(novelty[None])[0]
    return {
        "known": ";".join(study.classes[number] for number in known),
        "auroc": auroc(novelty, is_unknown[study.test_labels]),
        "fpr_at_95": fpr_at_95(novelty, is_unknown[study.test_labels]),
        "class_auroc": auroc(by_class[study.tested], is_unknown[study.tested]),
    }


def _roc(scores: Tensor, truth: Tensor) -> dict[int, float]:
    return by_percent(*roc_curve(scores, truth))


def _bucket_figure(counts: dict[str, Tensor]) -> "Figure":
    size = (0.4 + 3.2 * len(counts), 3.4)
    with new_figure(1, len(counts), size, squeeze=False, sharey=True) as (figure, grid):
        for axes, (name, matrix) in zip(grid[0], counts.items(), strict=True):
            shares = (matrix / matrix.sum(1, keepdim=True).clamp_min(1)).cpu().numpy()
            axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            for true, called in product(range(4), repeat=2):
                share = float(shares[true, called])
                text = f"{share:.0%}\n{int(matrix[true, called]):,}"
                colour = "white" if share > 0.55 else "black"
                axes.text(called, true, text, ha="center", va="center", color=colour, fontsize=8)
            axes.set(title=name, xlabel="Called")
            axes.set_xticks(range(4), BUCKETS)
            axes.set_yticks(range(4), BUCKETS)
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
        grid[0, 0].set_ylabel("Truth")
    return figure
