"""A table of independent events by camera, day and class."""

from collections import defaultdict
from pathlib import Path

from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.independence import Visit, visits
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import remark
from relevance_gpu.names import counted
from relevance_gpu.ops.files import write_csv
from relevance_gpu.ops.outputs import table_of

_HEADER = ("camera", "day", "class", "events", "confirmed_events", "pictures")
COUNTS_SIGNATURE = table_of(",".join(_HEADER))


def write_counts(findings: Findings, out: Path, options: Options) -> str:
    """An event counts on the day that it starts."""
    found = visits(findings.found, options.gap, findings.survey.timezone)
    cells = defaultdict(list)
    for visit in found:
        cells[visit.camera, str(visit.day or ""), visit.label].append(visit)
    write_csv(out, _HEADER, ((*key, *_tally(cells[key])) for key in sorted(cells)))
    untimed = sum(visit.start is None for visit in found)
    note = remark(untimed, "event", "With no time, and so with no day and no gap applied: {}.")
    return f"Exported {counted(len(found), 'independent event')} to {out}.{note}"


def _tally(found: list[Visit]) -> tuple[int, int, int]:
    confirmed = sum(any(find.confirmed for _, find in visit.finds) for visit in found)
    pictures = {record.item.id for visit in found for record, _ in visit.finds}
    return len(found), confirmed, len(pictures)
