"""The files that `protect` writes."""

import shutil
from dataclasses import astuple, fields, replace
from pathlib import Path

import torch
from torch import Tensor

from relevance_gpu.data.embeddings import write_embeddings
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write, write_csv
from relevance_gpu.ops.outputs import FIGURE, table_of
from relevance_gpu.plots.figures import save_figure
from relevance_gpu.studies.protect.classifier import Verdicts
from relevance_gpu.studies.protect.figures import attack_figure, ranking_figure
from relevance_gpu.studies.protect.inputs import Examples, InputFormat
from relevance_gpu.studies.protect.ranking import Standing
from relevance_gpu.studies.protect.study import Attack, Findings, Outcome

_RANKING = {"ranking.csv": "^candidate,se,se_std,", "ranking.png": FIGURE}
SIGNATURES = {
    "rank": _RANKING,
    "select": {"selected.csv": table_of("path,label,left,top,right,bottom")}
    | {"selected.npz": r"relevance_gpu\.npy"},
    "apply": {"results.csv": table_of("id,class,confidence,novelty,rejected")}
    | {"skipped.csv": table_of("id,reason")},
    "study": _RANKING
    | {"outcomes.csv": "^seed,method,trained_on,", "fgs.csv": "^seed,method,protection,"}
    | {"study.md": "^Mean ± deviation over ", "fgs.png": FIGURE},
}
"""The files of each command that writes to a folder."""


def write_ranking(out: Path, ordered: list[Standing]) -> None:
    header = ["candidate", "se", "se_std", "cr", "cr_std", "cd", "cd_std"]
    rows = [[s.name, *astuple(s.se), *astuple(s.cr), *astuple(s.cd)] for s in ordered]
    write_csv(out / "ranking.csv", header, rows)
    save_figure(ranking_figure(ordered), out / "ranking.png")


def write_study(out: Path, findings: Findings, summary: str) -> None:
    write_csv(
        out / "outcomes.csv", [f.name for f in fields(Outcome)], map(astuple, findings.outcomes)
    )
    write_csv(out / "fgs.csv", [f.name for f in fields(Attack)], map(astuple, findings.attacks))
    with atomic_write(out / "study.md") as scratch:
        scratch.write_text(summary + "\n", encoding="utf-8", errors="backslashreplace")
    write_ranking(out, findings.ranking())
    save_figure(attack_figure(findings), out / "fgs.png")


def write_verdicts(out: Path, classes: list[str], examples: Examples, verdicts: Verdicts) -> None:
    """A row for each input, the most novel first."""
    columns = (verdicts.classes, verdicts.confidence, verdicts.novelty, verdicts.rejected)
    rows = [
        (item.id, classes[number], confidence, novelty, str(rejected).lower())
        for item, number, confidence, novelty, rejected in zip(
            examples.items, *(column.tolist() for column in columns), strict=True
        )
    ]
    rows.sort(key=lambda row: -row[3])
    write_csv(out / "results.csv", ["id", "class", "confidence", "novelty", "rejected"], rows)
    write_csv(out / "skipped.csv", ["id", "reason"], examples.skipped)


def write_selection(
    out: Path, sets: dict[str, Examples], rows: dict[str, Tensor], form: InputFormat, scratch: Path
) -> Path:
    """Write the chosen rows as a source, and return it. Noise under `scratch` is copied to `out`.

    Embeddings go in an .npz, files in a manifest. Each row is labelled with its candidate.
    """
    items = [
        _kept(replace(examples.items[row], label=name), scratch, out)
        for name, examples in sets.items()
        for row in rows[name].tolist()
    ]
    if form.medium == "embeddings":
        items = [replace(item, id=f"{item.label}/{item.id}") for item in items]
        embeddings = torch.cat([examples.inputs[rows[name]] for name, examples in sets.items()])
        write_embeddings(out / "selected.npz", Objects(embeddings, items, form.encoder))
        return out / "selected.npz"
    if any(item.seconds is not None for item in items):
        raise InputError(
            "A manifest cannot name a video's frames. Add --encoder, or save them as images."
        )
    files = {(item.path, item.box): item for item in items}  # candidates may share a file
    table = [(item.path, item.label, *(item.box or [""] * 4)) for item in files.values()]
    write_csv(out / "selected.csv", ["path", "label", "left", "top", "right", "bottom"], table)
    return out / "selected.csv"


def _kept(item: Item, scratch: Path, out: Path) -> Item:
    if item.path is None or not Path(item.path).is_relative_to(scratch):
        return item
    target = out.absolute() / Path(item.path).relative_to(scratch)
    with atomic_write(target) as copy:
        shutil.copyfile(item.path, copy)
    return replace(item, path=str(target))
