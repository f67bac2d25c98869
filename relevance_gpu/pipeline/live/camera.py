"""One live camera: what its finder has learnt, and what it is following."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from relevance_gpu.data.records import Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.finders.events import Follower, Spread
from relevance_gpu.finders.memory import Memory, Notes
from relevance_gpu.finders.zones import Zones
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.finding import Finding
from relevance_gpu.pipeline.frames import FileFrames, LiveFrame
from relevance_gpu.pipeline.live.files import Frame
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.steps import Searches, objects_in

log = logging.getLogger(__name__)

MEMORY = 256
"""The frames in the usual view, and in the choice between fixed and moving."""


class Camera:
    """Args:
    embedder: Runs the encoder and the finder's networks.
    detector: A fitted model, which says how its rows are made.
    finding: How frames are searched.
    options: How they are read.
    zones: What is ignored in them.
    numbers: Gives each new event its number. Cameras share it.
    """

    def __init__(
        self,
        embedder: Embedder,
        detector: RelevanceDetector,
        finding: Finding,
        options: SourceOptions,
        zones: Zones,
        numbers: Iterator[int],
    ) -> None:
        self.embedder, self.detector, self.options, self.zones = embedder, detector, options, zones
        self.memory = Memory(MEMORY, stored=True)
        self._finder = finding.finder(finding.way_for(options.objects), self.memory)
        self._follower = Follower(numbers, Spread(detector.known_looks, detector.info.encoder))
        self._is_new = True

    def see(self, frame: Frame, searches: Searches) -> tuple[Objects, list[int]]:
        """The next frame's objects, and the event of each."""
        item = replace(frame.item, size=frame.image.size)
        if self._is_new and frame.ahead:  # a recording has a future, as a batch has
            ahead = [replace(each, size=item.size) for each in frame.ahead]
            self._finder.warm_up(FileFrames(ahead, self.embedder, self.zones, self.options))
        self._is_new = False
        encoder = self.embedder.encoder_for(self.detector.info.encoder)
        frames = LiveFrame([item], self.embedder, self.zones, frame.image, frame.clock is not None)
        objects = objects_in(frames, self._finder, encoder, self.detector.vocabulary, searches)
        return objects, self._follower.follow(objects, frame.clock)

    def state(self) -> dict[str, Any]:
        """What is being followed, as arrays and plain values."""
        return self._follower.state()

    def restore(self, state: dict[str, Any], notes: Iterator[Notes]) -> None:
        """Carry on from another camera's `state`, and what its `memory` kept."""
        self._follower.restore(state)
        self.memory.restore(notes, self.embedder.hardware.device)
        self._is_new = False
