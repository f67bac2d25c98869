"""Species by site, and activity by hour, counted as `export --format sites` counts them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from relevance_gpu.errors import InputError
from relevance_gpu.exports.deployments import survey_at
from relevance_gpu.exports.finds import UNKNOWN, Findings
from relevance_gpu.exports.independence import GAP, visits
from relevance_gpu.exports.sites import trap_nights
from relevance_gpu.pages.view import Json

_MOST_CAMERAS = 100
_MOST_CLASSES = 30


def species(findings: Findings, survey: Path) -> Json:
    """The independent events of each class, the commonest first, or the `fault` of the `survey`."""
    try:
        findings = replace(findings, survey=survey_at(findings, survey))
        found, nights = visits(findings.found, GAP, findings.survey.timezone), trap_nights(findings)
    except InputError as error:  # a report is sent to others, so it names no folder
        return {"fault": str(error).replace(str(survey), survey.name)}
    at_camera = Counter(visit.camera for visit in found)
    of_class = Counter(visit.label for visit in found)
    at_site = Counter((visit.label, visit.camera) for visit in found)
    at_hour = Counter((v.label, v.start.hour) for v in found if v.start and v.day)
    cameras = sorted(sorted(nights, key=lambda name: -at_camera[name])[:_MOST_CAMERAS])
    labels = sorted(name for name, _ in of_class.most_common(_MOST_CLASSES))
    return {
        "gap": GAP,
        "resets": findings.resets[:1],
        "cameras": [{"name": name, "nights": nights[name]} for name in cameras],
        "classes": [
            {
                "name": label,
                "unnamed": label == UNKNOWN,
                "total": of_class[label],
                "sites": [at_site[label, name] for name in cameras],
                "hours": [at_hour[label, hour] for hour in range(24)],
            }
            for label in sorted(labels, key=lambda name: (name == UNKNOWN, -of_class[name]))
        ],
        "whole": len(cameras) == len(nights) and len(labels) == len(of_class),
    }
