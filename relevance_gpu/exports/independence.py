"""Independent events, as camera-trap studies count them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo

from relevance_gpu.exports.finds import Find, Record

GAP = 30
"""The usual pause between two independent events, in minutes."""


@dataclass
class Visit:
    """An independent event: finds of one class at one camera, with no long pause between them.

    It is longer than the `event` of objects.csv, which is one burst or one followed object.
    """

    camera: str
    label: str
    start: datetime | None
    end: datetime | None
    finds: list[tuple[Record, Find]] = field(default_factory=list)

    @property
    def day(self) -> date | None:
        """The day on which it starts, if the camera knew the date."""
        return self.start.date() if self.start and self.finds[0][0].clock.dated else None

    @property
    def most_at_once(self) -> int:
        """The most finds of it in one picture. A person's count overrules a picture's boxes."""
        counts = defaultdict(list)
        for record, find in self.finds:
            counts[record.item.id].append(find.count or 0)
        return max(max(each) or len(each) for each in counts.values())


def visits(records: Sequence[Record], gap: float, zone: tzinfo | None) -> list[Visit]:
    """A find starts a new visit if it comes at least `gap` minutes after the last of its class.

    So does the first find after a reset of the clock. Finds with no time cannot be compared so.
    Each of their events is a visit with no start.
    """
    series = defaultdict(list)
    untimed: dict[tuple[str, str, int], Visit] = {}
    for record in records:
        time = local_time(record, zone) if record.clock.running else None
        for find in record.finds:
            key = record.camera, find.label
            if time is None:
                visit = untimed.setdefault((*key, find.event), Visit(*key, None, None))
                visit.finds.append((record, find))
            else:
                moment = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
                series[key, record.clock.reset_at].append((moment, time, record, find))
    timed: list[Visit] = []
    for (key, _), finds in sorted(series.items()):
        last = None
        for moment, time, record, find in sorted(finds, key=lambda entry: entry[0]):
            if last is None or (moment > last and moment - last >= 60 * gap):
                timed.append(Visit(*key, time, time))
            timed[-1].end, last = time, moment
            timed[-1].finds.append((record, find))
    return timed + list(untimed.values())


def local_time(record: Record, zone: tzinfo | None) -> datetime | None:
    """When the picture was taken: in `zone`, or else as the file gives it."""
    if record.item.time is None:
        return None
    time = datetime.fromisoformat(record.item.time)
    if zone is None:
        return time
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
