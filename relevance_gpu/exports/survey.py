"""survey.yaml: what only the people who ran a survey know, such as where its cameras stood."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime, time, tzinfo
from pathlib import Path
from typing import Any, Self, TypeVar
from zoneinfo import ZoneInfo

import yaml

from relevance_gpu.data.annotations.marks import entry, shown, text
from relevance_gpu.data.geo import Point
from relevance_gpu.data.records import as_label
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError, require_among

T = TypeVar("T")

SURVEY_FILE = "survey.yaml"
DESIGNS = (
    *("simpleRandom", "systematicRandom", "clusteredRandom"),
    *("experimental", "targeted", "opportunistic"),
)
METHODS = ("activityDetection", "timeLapse")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Camera:
    latitude: float | None = None
    longitude: float | None = None
    start: datetime | None = None
    end: datetime | None = None
    off: list[tuple[date, date]] = field(default_factory=list)
    """Each day on which it stopped, with the day on which it started again, in order."""
    clock: dict[str, datetime] = field(default_factory=dict)
    """The true times of some of its files."""

    def was_off(self, day: date | None) -> bool:
        return day is not None and any(stopped < day < started for stopped, started in self.off)

    def working(self, first: date, last: date) -> list[tuple[date, date]]:
        """The first and last day of each stretch between these two in which it was not off."""
        stretches = []
        for stopped, started in self.off:
            if first <= min(stopped, last):
                stretches.append((first, min(stopped, last)))
            first = max(first, started)
        return [*stretches, (first, last)] if first <= last else stretches

    @property
    def position(self) -> Point | None:
        if self.latitude is None or self.longitude is None:
            return None
        return self.longitude, self.latitude


@dataclass(frozen=True)
class Survey:
    """The file's keys. Any may be blank, since each format needs only some of them."""

    path: Path | None = None
    title: str | None = None
    contact: str | None = None
    sampling_design: str | None = None
    capture_method: list[str] = field(default_factory=list)
    individual_animals: bool | None = None
    timezone: tzinfo | None = None
    cameras: dict[str | None, Camera] = field(default_factory=dict)
    classes: dict[str | None, str | None] = field(default_factory=dict)

    def camera(self, name: str) -> Camera:
        return self.cameras.get(as_label(name), Camera())

    def true_times(self, camera: str, files: Collection[str]) -> dict[str, datetime]:
        """Those of a camera's `clock`, by the `files` that they name in full or by their ends."""
        times = {}
        for name, true in self.camera(camera).clock.items():
            meant = [file for file in files if f"/{file}".endswith(f"/{name}")]
            if len(meant) > 1:
                raise InputError(f"{name} may be {meant[0]} or {meant[1]}. Give its folder too.")
            if meant:  # one survey may serve several runs
                times[meant[0]] = true.replace(tzinfo=None)
        return times

    @classmethod
    def read(cls, source: Path | Mapping[str, Any] | None) -> Self:
        """A file that does not exist yet is a blank survey."""
        path = source if isinstance(source, Path) else None
        loaded = _load(path) if path else source
        with entry(str(path or "survey")):
            given = _mapping(loaded, _keys(cls))
            methods = given.get("capture_method")
            methods = methods if isinstance(methods, list) else (_text(methods) or "").split(",")
            marked = _choice(given.get("individual_animals"), _TRUTHS, "individual_animals")
            return cls(
                path,
                title=_text(given.get("title")),
                contact=_text(given.get("contact")),
                sampling_design=_choice(given.get("sampling_design"), DESIGNS, "sampling_design"),
                capture_method=sorted(
                    {m for each in methods if (m := _choice(each, METHODS, "capture_method"))}
                ),
                individual_animals=_TRUTHS[marked] if marked else None,
                timezone=_parsed(given, "timezone", _zone, "+01:00 or Europe/Paris"),
                cameras=_each(given, "cameras", _camera),
                classes=_each(given, "classes", _text),
            )


def _load(path: Path) -> Any:
    if not path.exists():
        return None
    typed = "".join(read_lines(path)).replace("\N{NO-BREAK SPACE}", " ")
    try:  # all as text, or YAML would take +01:00 for sixty and a camera 007 for seven
        return yaml.load(typed, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f', line {mark.line + 1},' if mark else ''} is not valid YAML. "
            "Indent with spaces, and put quotes round text that holds a colon."
        ) from error


def _keys(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if each.name != "path"]


def _mapping(value: Any, keys: Collection[str] | None = None) -> dict[Any, Any]:
    if not isinstance(value := value or {}, Mapping):
        raise InputError(f"found {shown(value)}. Give lines such as `name: value`.")
    if keys is not None:
        require_among(map(str, value), keys, "key")
    return dict(value)


def _each(given: dict[str, Any], key: str, read: Callable[[Any], T]) -> dict[str | None, T]:
    with entry(key):
        found = {}
        for name, value in _mapping(given.get(key)).items():
            with entry(str(name)):
                found[as_label(str(name))] = read(value)
        return found


def _text(value: Any) -> str | None:
    found = text(value, "a value")
    return None if found in ("~", "null") else found


def _choice(value: Any, choices: Collection[str], key: str) -> str | None:
    if (written := _text(value)) is None:
        return None
    spelt = {choice.lower(): choice for choice in choices}
    choice = spelt.get(re.sub(r"[\s_-]", "", written.lower()), written)
    require_among([choice], choices, key)
    return choice


def _parsed(given: dict[str, Any], key: str, parse: Callable[[str], T], example: str) -> T | None:
    if (written := _text(given.get(key))) is None:
        return None
    try:
        return parse(written)
    except (ValueError, KeyError, OSError) as error:
        raise InputError(f"{key} is {shown(written)}. Write it as {example}.") from error


def _camera(value: Any) -> Camera:
    given, dates = _mapping(value, _keys(Camera)), "2024-03-14 or 2024-03-14 17:05"
    return Camera(
        _parsed(given, "latitude", lambda x: _degrees(x, 90), "degrees from -90 to 90"),
        _parsed(given, "longitude", lambda x: _degrees(x, 180), "degrees from -180 to 180"),
        _parsed(given, "start", lambda x: _moment(x, time.min), dates),
        _parsed(given, "end", lambda x: _moment(x, time(23, 59, 59)), dates),
        _pauses(given.get("off")),
        _true_times(_mapping(given.get("clock"))),
    )


def _pauses(given: Any) -> list[tuple[date, date]]:
    def days(written: str) -> tuple[date, date]:
        stopped, started = (_moment(day.strip(), time.min).date() for day in written.split(" to "))
        if started < stopped:
            raise ValueError(written)
        return stopped, started

    listed = given if isinstance(given, list) else (_text(given) or "").split(",")
    each = (_parsed({"off": x}, "off", days, "2024-03-14 to 2024-04-02") for x in listed)
    return sorted(filter(None, each))


def _true_times(given: dict[Any, Any]) -> dict[str, datetime]:
    def exact(written: str) -> datetime:
        if ":" not in written:
            raise ValueError(written)
        return _moment(written, time.min)

    times = {str(file): _parsed(given, file, exact, "2024-03-14 17:05") for file in given}
    return {file.replace("\\", "/"): true for file, true in times.items() if true}


def _degrees(written: str, limit: int) -> float:
    if not abs(degrees := float(written.replace(",", ".").replace("−", "-"))) <= limit:
        raise ValueError(written)
    return degrees


def _moment(written: str, clock: time) -> datetime:
    """A date alone stands for `clock` on that day."""
    written = written.replace("/", "-")
    if ":" in written:
        return datetime.fromisoformat(written)
    return datetime.combine(date.fromisoformat(written), clock)


def _zone(written: str) -> tzinfo | None:
    if written.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?", written.upper()):
        return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo
    return ZoneInfo(written)
