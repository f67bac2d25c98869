"""Asking for what an export needs and a run lacks, with a survey.yaml that is ready to fill in."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields

from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import UNKNOWN, Findings
from relevance_gpu.exports.survey import DESIGNS, METHODS, Camera
from relevance_gpu.ops.files import atomic_write

_LISTED = 12
_PROJECT = f"""\
# What the pictures do not say. A map needs only the positions. Camtrap DP needs it all.

# The project's name, and the person or organisation to ask about it.
title:
contact:
# One of: {", ".join(DESIGNS)}
sampling_design:
# What sets the cameras off: {" or ".join(METHODS)}, or both with a comma between them.
capture_method:
# true if the study tells individual animals apart, else false.
individual_animals:
# What the cameras' clocks were set to, such as +01:00. Give a place, such as Europe/Paris, only
# if the clocks were changed for summer time.
timezone:

# Each camera's position in degrees (WGS 84; south and west are negative), and when it began and
# ended its watch, such as 2024-03-14 or 2024-03-14 17:05. Under `clock`, correct a clock that was
# wrong with the true time of one file, such as IMG_0412.JPG: 2024-03-20 14:05. Under `off`, list
# the times when it did not work, such as 2024-03-22 to 2024-03-29.
cameras:
"""
_CLASSES = """
# Each class's scientific name, such as Vulpes vulpes. Or else: animal, human, vehicle or unknown.
classes:
"""


def ask(subject: str, needs: Sequence[str], findings: Findings) -> InputError:
    """The error that says what to fill in and where. It writes the form, if there is none yet."""
    survey = findings.survey
    listed = ", ".join(needs[:_LISTED]) + (", and more" if len(needs) > _LISTED else "")
    if survey.path is None:
        remedy = "Add that to `survey`, or give it a file's name to get a form to fill in."
    elif survey.path.exists():
        remedy = f"Add that to {survey.path}, and export again."
    else:
        with atomic_write(survey.path) as scratch:
            scratch.write_text(_form(findings), "utf-8")
        remedy = f"A form for it is now in {survey.path}. Fill it in, and export again."
    return InputError(f"{subject} needs {listed}.\n{remedy}")


def _form(findings: Findings) -> str:
    times: dict[str, list[str]] = defaultdict(list)
    resets: dict[str, set[str]] = defaultdict(set)
    for record in findings.everything():
        dated = record.item.time and record.clock.dated
        times[record.camera] += [str(record.item.time)[:19]] if dated else []
        resets[record.camera] |= {record.clock.reset_at} - {""}
    cameras = []
    for name, seen in sorted(times.items()):
        hint = f"  # its pictures are from {min(seen)} to {max(seen)}" if seen else ""
        cameras += [f"  {_key(name)}:{hint}\n"]
        cameras += [f"    {each.name}:\n" for each in fields(Camera)]
        cameras += [f"      {_key(file)}:  # it went back here\n" for file in sorted(resets[name])]
    classes = [f"  {_key(name)}:\n" for name in findings.classes if name != UNKNOWN]
    return "".join([_PROJECT, *cameras, _CLASSES, *classes])


def _key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
