"""From the detector's scores for rows to a ranked list of pictures, events and alerts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.report.store import Run

BUCKETS = ("OOD_R", "ID_R", "OOD_I", "ID_I")
"""In the order of the results."""
OOD_R, ID_R, OOD_I, ID_I = range(4)
YES, NO, UNANSWERED = 1, 0, -1


@dataclass(frozen=True)
class Results:
    """An entry a picture: alerts first, then bucket by bucket, the most relevant first."""

    row: np.ndarray
    """The picture's best row in the run."""
    bucket: np.ndarray
    """Index into `BUCKETS`."""
    relevance: np.ndarray
    novelty: np.ndarray
    cluster: np.ndarray
    nearest_class: np.ndarray
    """Index into `classes`."""
    answer: np.ndarray
    """`YES`, `NO` or `UNANSWERED`."""
    leads: np.ndarray
    """Whether it is the best unknown picture of its event, or the best known one."""
    classes: list[str]
    threshold: float

    @property
    def alert(self) -> np.ndarray:
        return self.leads & (self.bucket == OOD_R)

    @property
    def unknown(self) -> np.ndarray:
        return (self.bucket == OOD_R) | (self.bucket == OOD_I)

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(BUCKETS, np.bincount(self.bucket, minlength=4).tolist(), strict=True))


def rank(run: Run, detector: RelevanceDetector, batch: Any, options: dict[str, Any]) -> Results:
    """Triage `batch`, which is the run's embeddings or their prepared form."""
    triage = detector.triage(batch, **options)
    answer = detector.answers(batch).cpu().numpy()
    relevance, threshold = triage.relevance.cpu().numpy(), triage.threshold

    by_relevance = np.argsort(-relevance, kind="stable")
    rows = by_relevance[_firsts(run.picture[by_relevance])]
    relevant, unknown = triage.relevant.cpu().numpy()[rows], triage.unknown.cpu().numpy()[rows]
    leads = _firsts(2 * run.event[rows].astype(np.int64) + unknown)

    # The detector counted rows towards `top`, but the budget is one of alerts: of events.
    if options.get("top") and len(budget := np.flatnonzero(leads & unknown)[: options["top"]]):
        threshold = float(relevance[rows[budget[-1]]])
        chosen = np.isin(run.event[rows], run.event[rows[budget]])
        relevant = (relevance[rows] >= threshold) & (chosen | ~unknown)

    bucket = (2 * ~relevant + ~unknown).astype(np.int8)
    order = np.argsort(np.where(leads & (bucket == OOD_R), -1, bucket), kind="stable")
    rows = rows[order]
    names = pc.dictionary_encode(pa.array(triage.nearest_class, pa.string()))
    return Results(
        row=rows,
        bucket=bucket[order],
        relevance=relevance[rows],
        novelty=triage.novelty.cpu().numpy()[rows],
        cluster=triage.cluster.cpu().numpy()[rows],
        nearest_class=names.indices.to_numpy()[rows],
        answer=answer[rows],
        leads=leads[order],
        classes=names.dictionary.to_pylist(),
        threshold=threshold,
    )


def _firsts(keys: np.ndarray) -> np.ndarray:
    """True where a key occurs for the first time."""
    first = np.zeros(len(keys), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return first
