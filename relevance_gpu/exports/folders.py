"""Copies of the pictures: in a folder for each class, or in one folder in the order of rank."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from relevance_gpu.data.images import Picture
from relevance_gpu.errors import InputError
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import Findings, Record
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import (
    INDEX_FILE,
    Names,
    new_folder,
    summary,
    write_index,
)
from relevance_gpu.names import counted

_LONGEST_STEM = 50  # characters, of up to four bytes each


def write_folders(findings: Findings, out: Path, options: Options) -> str:
    """A folder for each class, with each picture that shows it, or with a crop of each find."""
    records = findings.found
    (pictures.require_pictures if options.crops else pictures.require_files)(records)
    names, stems = Names(INDEX_FILE), pictures.file_stems(records)
    folders = {label: names.new(label) for label in findings.classes}

    def place(record: Record, picture: Picture) -> list[str]:
        stem, files, copies = stems[record.item.id], [], dict[str, str]()
        for find in record.finds:
            (folder := scratch / folders[find.label]).mkdir(exist_ok=True)
            if options.crops:
                name = pictures.save(picture.read(find.box), folder, f"{stem}_{find.object}")
            elif (name := copies.get(find.label, "")) == "":
                name = copies[find.label] = pictures.copy_original(record, picture, folder, stem)
            files.append(f"{folder.name}/{name}")
        return files

    with new_folder(out) as scratch:
        placed = pictures.with_each(findings, records, place)
        pictures.require_any(placed, records)
        written = [record for record in records if record.item.id in placed]
        rows = [
            (name, record, find)
            for record in written
            for name, find in zip(placed[record.item.id], record.finds, strict=True)
        ]
        write_index(scratch / INDEX_FILE, rows)
    return summary(written, out, len(records) - len(written))


def export_alerts(findings: Findings, target: Path) -> str:
    """Copy the pictures with an alert or a confirmed find to a new folder, and say what was done.

    Each file's name starts with its rank. `alerts.csv` has a row for each alert, with its box, and
    `confirmed.csv` one for each other find.
    """
    findings = replace(findings, only="alerts")
    if findings.run.rows["path"].null_count == len(findings.run.rows):
        raise InputError("This run's source holds no files to copy. See results.csv.")
    with new_folder(target) as scratch:
        records = findings.found
        stems = _ranked_stems(records)
        names = pictures.with_each(
            findings,
            records,
            lambda r, picture: pictures.copy_original(r, picture, scratch, stems[r.item.id]),
        )
        rows = [(names.get(r.item.id), r, find) for r in records for find in r.finds]
        write_index(scratch / "alerts.csv", [row for row in rows if row[2].alert])
        if others := [row for row in rows if not row[2].alert]:
            write_index(scratch / "confirmed.csv", others)
    missing = len(records) - len(names)
    note = (
        f" {missing:,} can no longer be read: they have no file in alerts.csv." if missing else ""
    )
    return f"Exported {counted(len(names), 'picture')} to {target}.{note}"


def _ranked_stems(records: Sequence[Record]) -> dict[str, str]:
    width, stems = len(str(len(records))), {}
    for rank, item in enumerate((record.item for record in records), 1):
        moment = "" if item.seconds is None else f"_{item.seconds:.2f}s"
        stems[item.id] = f"{rank:0{width}}_{Path(item.path or '').stem[:_LONGEST_STEM]}{moment}"
    return stems
