"""Where and when a run's pictures were taken: its cameras, days, timelines and positions."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relevance_gpu.pages.view import Json, Mask, Viewer
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.sources import camera_of

_BINS = 120
_MOST_CAMERAS = 100
_MOST_FINDS = 1000
_MOST_POSITIONS = 2000
_DAY = 86_400


class Places:
    """Each stored row's camera and time. Times are as the camera's clock showed them."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run
        # Where the source names no camera, the picture's folder stands for one. So does a video
        # that is in no folder, since its frames' ids are "NAME#t=SECONDS". The rest are called
        # after their source, as the exports call them.
        ids = run.rows["id"].combine_chunks()
        ids = pc.replace_substring_regex(ids, r"^\./", "")
        folders, videos = (
            pc.struct_field(pc.extract_regex(ids, rf"(?s)^(?P<name>.+){ending}"), 0)
            for ending in ("/", r"#t=[\d.]+$")
        )
        named = pc.coalesce(run.rows["group"].combine_chunks(), folders, videos)
        if named.null_count:
            named = named.fill_null(camera_of(run.item(pc.index(named.is_null(), True).as_py())))
        self.cameras: list[str] = sorted(named.unique().to_pylist())
        self.camera: np.ndarray = pc.index_in(named, pa.array(self.cameras)).to_numpy()

        local = pc.utf8_slice_codeunits(run.rows["time"], 0, len("2024-05-01T06:30:00"))
        times = pc.strptime(local, "%Y-%m-%dT%H:%M:%S", "s", error_is_null=True)
        self.clock: np.ndarray = times.cast("int64").to_numpy().astype(float)
        """Seconds since 1970; NaN where the picture has no time."""

    @cached_property
    def day(self) -> np.ndarray:
        """Each row's date; NaT where it has none."""
        return (self.clock // _DAY).astype("datetime64[D]")

    @cached_property
    def days(self) -> list[str]:
        return np.unique(self.day[~np.isnat(self.day)]).astype(str).tolist()

    @cached_property
    def has_any(self) -> bool:
        """Whether any picture has a time or a position."""
        rows = self.run.rows
        return any(rows[name].null_count < len(rows) for name in ("time", "seconds", "latitude"))

    def describe(self, viewer: Viewer, among: Mask = True) -> Json:
        """The finds, which are the relevant events, against all the pictures that were taken."""
        results = viewer.results
        taken = results.row[results.best & among]
        finds = np.flatnonzero(results.leads & results.relevant & among)
        found = np.bincount(self.camera[results.row[finds]], minlength=len(self.cameras))
        timed = taken[~np.isnan(self._moment[taken])]
        cameras = np.unique(self.camera[timed])
        shown = np.sort(cameras[np.argsort(-found[cameras], kind="stable")][:_MOST_CAMERAS])
        return {
            "cameras": [self._timeline(number, timed, int(found[number])) for number in shown],
            "cameraCount": len(cameras),
            "finds": [self._find(viewer.image(entry)) for entry in finds[:_MOST_FINDS]],
            "findCount": len(finds),
            "positions": self._positions(taken),
        }

    @cached_property
    def _dated(self) -> np.ndarray:
        """For each camera, whether its pictures have dates, and not only seconds in a video."""
        return np.bincount(self.camera, ~np.isnan(self.clock), len(self.cameras)) > 0

    @cached_property
    def _moment(self) -> np.ndarray:
        """Each row's place on its camera's timeline, in seconds."""
        return np.where(self._dated[self.camera], self.clock, self.run.rows["seconds"].to_numpy())

    def _timeline(self, camera: int, timed: np.ndarray, finds: int) -> Json:
        """All cameras with dates share one axis, so that they can be compared."""
        dated, own = bool(self._dated[camera]), timed[self.camera[timed] == camera]
        axis = self._moment[timed[self._dated[self.camera[timed]]] if dated else own]
        span = float(axis.min()), max(float(axis.max()), float(axis.min()) + 1)
        bins = np.histogram(self._moment[own], _BINS, span)[0].tolist()
        counts = {"pictures": len(own), "finds": finds}
        return counts | {"name": self.cameras[camera], "dated": dated, "span": span, "bins": bins}

    def _find(self, image: Json) -> Json:
        moment, camera = self._moment[image["row"]], self.camera[image["row"]]
        return image | {"camera": self.cameras[camera], "at": None if np.isnan(moment) else moment}

    def _positions(self, rows: np.ndarray) -> list[list[float]]:
        """A sample of the distinct places, as latitude and longitude."""
        both = np.stack([self.run.rows[n].to_numpy()[rows] for n in ("latitude", "longitude")], 1)
        places = np.unique(both[~np.isnan(both).any(1)], axis=0)
        return places[:: len(places) // _MOST_POSITIONS + 1].tolist()
