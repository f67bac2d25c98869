"""The loop of `watch`: find a frame's objects, score them, commit, and hand over the alerts."""

import json
import logging
import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch

from relevance_gpu.data.records import Objects
from relevance_gpu.errors import InputError
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.zones import Zones
from relevance_gpu.ops.tensors import full_precision
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.finding import Finding, require_no_zones
from relevance_gpu.pipeline.live.camera import MEMORY, Camera
from relevance_gpu.pipeline.live.feeds import open_feed, require_watchable
from relevance_gpu.pipeline.live.files import Frame, Nothing
from relevance_gpu.pipeline.live.folder import ALERTS_FILE, LiveFolder, require_own
from relevance_gpu.pipeline.live.scene import LiveScene
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.naming import with_names
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.saving import ReportWriter
from relevance_gpu.pipeline.steps import Searches
from relevance_gpu.scorers.registry import scorer_for
from relevance_gpu.store.ledger import Delivery, Ledger
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.tables import Tables
from relevance_gpu.vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

Alerts = Generator[list[dict[str, Any]], None, None]
"""For each frame, the rows of objects.csv that it raised as alerts.

To say that a frame's alerts could not be delivered, `throw` an OSError into it. They then come
first the next time that the same folder is watched.
"""

_CAMERAS_HELD = 8  # the others wait in the ledger


class Watch:
    """One start of a watch, which carries on from whatever its folder holds."""

    def __init__(
        self,
        embedder: Embedder,
        model: ModelFiles,
        finding: Finding,
        options: SourceOptions,
        threshold: float | None,
        words: Vocabulary | None,
    ) -> None:
        detector, encoder = model.detector, model.detector.info.encoder
        for flag in ("tile", "boxes", "sample"):
            if getattr(options, flag) is not None:
                raise InputError(f"--{flag} is for `triage`. Leave it out of `watch`.")
        if options.group_by is not None and not str(options.group_by).isdecimal():
            raise InputError(
                "A watch reads no manifest. Give --group-by a folder level, such as 1."
            )
        if embedder.takes_sound(encoder):
            raise InputError("A watch takes pictures, and this model takes sound. Use `triage`.")
        detector.settings.require_parts()
        if not scorer_for(detector.settings).scores_alone:
            raise InputError(
                "This model scores whole clusters, so it cannot judge a frame as it comes. "
                "Fit one with the default preset."
            )
        detector.check_options(threshold=threshold)
        self.embedder, self.model, self.options = embedder, model, options
        self.finding, self.zones = finding, Zones.read(options.ignore)
        finding.finder(way := finding.way_for(options.objects), Memory(MEMORY))  # or refuse it now
        if way == "off":
            require_no_zones(self.zones)
        self.scene, self.words = LiveScene(detector), words
        self.folder: LiveFolder | None = None
        self._cameras: dict[str, Camera] = {}
        self._searches = Searches()
        nothing, events = (
            Objects(detector.known[:0], [], vocabulary=detector.vocabulary),
            torch.empty(0, dtype=torch.int64),
        )
        blank = StoredRun.of(nothing, events, {"threshold": threshold})
        self._blank = replace(blank, encoder=encoder, views=detector.settings.views)

    def of(
        self,
        source: Any,
        out: Path | None,
        idle: float | None,
        report: ReportWriter,
        keep: list[str],
    ) -> Alerts:
        """Refuse at once what cannot be watched. The work starts when a frame is asked for."""
        require_watchable(source, out)
        if idle is not None and not 0 < idle < math.inf:
            raise InputError(f"--idle is {idle}. Give a number of seconds above 0.")
        self._blank = replace(self._blank, keep=keep)
        return self._run(source, out, idle or math.inf, report)

    def _run(self, source: Any, out: Path | None, idle: float, report: ReportWriter) -> Alerts:
        if out:
            require_own(out)
        with ExitStack() as stack:
            self.ledger = stack.enter_context(closing(Ledger(out)))
            self._load()
            if out:
                self._resume(folder := LiveFolder(out, self.ledger, self.model, self._blank))
                stack.callback(folder.finish, report)
            self._events = count(self.ledger.progress.events)
            if any(self.ledger.alerts(Delivery.WAITING)):
                yield from self._deliver()
            stack.callback(self._sum_up)
            feed = open_feed(source, self.ledger, self.options.fps, out)
            last = time.monotonic()
            for frame in stack.enter_context(closing(feed)):
                if frame is Nothing.READ:
                    yield []
                elif frame is not Nothing.YET:
                    self._take(frame)
                    yield from self._deliver()
                    last = time.monotonic()
                elif time.monotonic() - last > idle:
                    return

    def _load(self) -> None:
        """Load the encoder before a stream starts to run away, and say what runs where."""
        hardware, detector = self.embedder.hardware, self.model.detector
        encoder = self.embedder.encoder_for(self._blank.encoder)
        precision = hardware.for_network(encoder).precision
        log.info(
            "Encoder %s on %s, precision %s.", encoder.name, hardware.network_device, precision
        )
        if self.words:
            self.embedder.namer_for(self.words.encoder)
        log.info("Detector: %s.", detector.describe())

    def _sum_up(self) -> None:
        if frames := self.ledger.progress.frames:
            alerts = sum(1 for _ in self.ledger.alerts(*Delivery))
            log.info("Stopped. Frames: %d. Alerts: %d.", frames, alerts)

    def _resume(self, folder: LiveFolder) -> None:
        for rows in folder.resume():
            self.scene.learn(rows)
        if frames := self.ledger.progress.frames:
            log.info("Carrying on in %s after frame %d.", folder.path, frames)
        for line in list(self.ledger.alerts(Delivery.UNDER_WAY)):
            message = "The last watch was killed as it gave this alert, which is in %s: %s"
            log.warning(message, ALERTS_FILE, line)
        self.ledger.move_alerts(Delivery.UNDER_WAY, Delivery.DONE)
        self.folder = folder

    @full_precision
    def _take(self, frame: Frame) -> None:
        """One frame, from its pixels to the ledger."""
        ledger, folder, progress = self.ledger, self.folder, self.ledger.progress
        level = self.options.group_by
        name = "/".join(frame.folders[: None if level is None else int(level)])
        camera = self._camera(name)
        said = len(self._searches.ways)
        found, events = camera.see(frame, self._searches)
        for how in list(self._searches.ways)[said:]:
            log.info("From %s on: frames %s.", frame.item.id, how)
        found = found.with_setting(self._blank.views > 1)
        if folder and frame.item.path is None and (not found.items[0].empty or found.items[0].note):
            path = folder.keep_picture(frame.image, progress.frames)
            found = replace(found, items=[replace(item, path=path) for item in found.items])
        found = replace(found, items=with_names(found.items, found.rows, self.words))
        table = StoredRun.of(found, torch.tensor(events), {}).rows
        rows = replace(self._blank, embeddings=found.rows, rows=table)
        results = self.scene.judge(rows, folder.follow_review() if folder else None)
        entries = results.alert.nonzero()[0]
        raised = Tables(rows).objects(results, entries).to_pylist() if len(entries) else []

        if folder:
            folder.add_rows(rows)
        with ledger.transaction():
            lines = {alert["event"]: json.dumps(alert) for alert in raised}
            lines = {event: line for event, line in lines.items() if ledger.add_alert(event, line)}
            ledger.add_frame(frame.key)
            ledger.save_camera(name, camera.state(), camera.memory.take_unsaved(), MEMORY)
            ledger.progress = progress._replace(
                frames=progress.frames + 1,
                rows=progress.rows + len(events),
                events=max(progress.events, max(events) + 1),
            )
        if folder:
            first = [event in lines for event in rows.event[results.row].tolist()]
            folder.keep_finds(rows, results, frame.image)
            folder.add_results(rows, replace(results, alert=results.alert & first), lines.values())

    def _deliver(self) -> Iterator[list[dict[str, Any]]]:
        """Hand over the waiting alerts, and note just before and just after that it was done."""
        alerts = [json.loads(line) for line in self.ledger.alerts(Delivery.WAITING)]
        if not alerts:
            yield alerts
            return
        outcome = Delivery.DONE
        self.ledger.move_alerts(Delivery.WAITING, Delivery.UNDER_WAY)
        try:
            yield alerts
        except OSError:
            outcome = Delivery.WAITING
            raise
        finally:
            self.ledger.move_alerts(Delivery.UNDER_WAY, outcome)

    def _camera(self, name: str) -> Camera:
        if (camera := self._cameras.pop(name, None)) is None:
            camera = Camera(
                self.embedder,
                self.model.detector,
                self.finding,
                self.options,
                self.zones,
                self._events,
            )
            if earlier := self.ledger.camera(name):
                camera.restore(*earlier)
        self._cameras[name] = camera
        if len(self._cameras) > _CAMERAS_HELD:
            del self._cameras[next(iter(self._cameras))]
        return camera
