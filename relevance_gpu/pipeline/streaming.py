"""Objects and their tracks from one live camera, a frame at a time and in bounded memory."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.images import InMemory
from relevance_gpu.data.records import Box, Item, Objects
from relevance_gpu.data.tiles import view
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.encoders import Encoder
from relevance_gpu.objects.boxes import placed, surroundings
from relevance_gpu.objects.fixed import MIN_PICTURES, Surveyor, UsualView
from relevance_gpu.objects.layouts import Layouts, recurring
from relevance_gpu.objects.moving import Proposer, Sighting, merged
from relevance_gpu.objects.patches import NoFinderError, PatchNetwork, load_network
from relevance_gpu.objects.tracks import Tracker
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.events import Passage, unrelated_distance
from relevance_gpu.pipeline.finding import SMALL, TINY
from relevance_gpu.pipeline.sequences import clock_of

log = logging.getLogger(__name__)

MEMORY = 256
"""The frames in the usual view, and in the choice between fixed and moving."""

Glimpse = dict[str, np.ndarray]
"""What a stream remembers of one frame: its `layout` and its `survey`, if it made them."""


class ObjectStream:
    """One camera's frames as the detector's rows. Nothing is cached.

    Args:
        embedder: Runs the encoder and the finder.
        detector: A fitted model, which says how its rows are made.
        way: auto, fixed, moving or off. Left out: what the model was fitted with.
        numbers: Gives each new event its number. Streams may share it.
    """

    def __init__(
        self,
        embedder: Embedder,
        detector: RelevanceDetector,
        way: str | None = None,
        numbers: Iterator[int] | None = None,
    ) -> None:
        self.embedder, self.detector, self.way = embedder, detector, way or detector.info.objects
        self.chosen = self.way
        """The way that the last frame was searched: fixed, moving or off."""
        self.glimpse: Glimpse = {}
        """Of the last frame."""
        self._encoder = embedder.encoder_for(detector.info.encoder)
        self._numbers = numbers or count()
        self._usual, self._tracker = UsualView(MEMORY), Tracker(1.0, self._numbers)
        self._layouts: deque[Tensor] = deque(maxlen=MEMORY)
        self._passage: Passage | None = None
        self._video: str | None = None
        self._side = 0

    def see(
        self, item: Item, image: Image.Image, clock: float | None = None
    ) -> tuple[Objects, list[int]]:
        """The rows of the next frame, and the event of each.

        A frame that is left whole, or is empty, gives one row with no box.

        Args:
            item: What is known of the frame.
            image: Upright and in RGB.
            clock: In seconds, for a frame that follows on from the last but is in no video file.
        """
        picture, self.glimpse = InMemory(image), {}
        boxes = self._find(picture)
        squares = [surroundings(box, picture.size) for box in boxes]
        embeddings = self._run(self._encoder, picture, [None, *squares])
        own = embeddings[1:] if boxes else embeddings
        items = [replace(item, box=box) for box in boxes]
        rows = Objects(
            own,
            items or [replace(item, empty=self.chosen == "fixed")],
            self._encoder.settings,
            setting=embeddings[:1].expand_as(own),
        )
        events = self._follow(item, boxes, normalize(embeddings), clock)
        return rows.with_setting(self.detector.settings.views > 1), events

    def state(self) -> dict[str, Any]:
        """What is being followed, as arrays and plain values."""
        return {
            "tracker": self._tracker.state(),
            "passage": self._passage and vars(self._passage),
            "video": self._video,
            "side": self._side,
        }

    def restore(self, state: dict[str, Any], glimpses: Iterable[Glimpse]) -> None:
        """Carry on from another stream's `state`, and the glimpses of its last frames."""
        self._tracker.restore(state["tracker"])
        self._passage = state["passage"] and Passage(**state["passage"])
        self._video, self._side = state["video"], state["side"]
        device = self.embedder.hardware.device
        for glimpse in glimpses:
            if "layout" in glimpse:
                self._layouts.append(torch.tensor(glimpse["layout"], device=device))
            if "survey" in glimpse:
                self._usual.remember(torch.tensor(glimpse["survey"], device=device))

    def _follow(
        self, item: Item, boxes: list[Box], points: Tensor, clock: float | None
    ) -> list[int]:
        """`points` holds the whole frame's embedding, and then each object's."""
        if (video := None if item.seconds is None else item.path) != self._video:
            self._video, self._tracker, self._passage = video, Tracker(1.0, self._numbers), None
        continuous = clock is not None or item.seconds is not None
        clock = clock_of(item) if clock is None else clock
        unrelated = self._tracker.unrelated = unrelated_distance(points[:1], self.detector.known)
        scene, looks = np.split(points.cpu().numpy(), [1])
        if tracks := self._tracker.link(boxes, looks, scene[0], clock, continuous):
            return tracks
        if not (self._passage and self._passage.takes(scene, clock, continuous, unrelated)):
            self._passage = Passage(next(self._numbers), scene, clock, clock)
        return [self._passage.number]

    def _find(self, picture: InMemory) -> list[Box]:
        self.chosen = self._choose(picture) if self.way == "auto" else self.way
        if self.chosen == "off":
            return []
        try:
            return self._fixed(picture) if self.chosen == "fixed" else self._moving(picture)
        except NoFinderError as error:
            if self.way != "auto":
                raise
            cause = str(error).splitlines()[0]
            log.warning("%s\nThe frames are taken whole, which finds less.", cause)
            self.way = self.chosen = "off"
            return []

    def _choose(self, picture: InMemory) -> str:
        """A camera is taken to be fixed until it has shown otherwise."""
        if max(picture.size) < TINY:
            return "off"
        self._layouts.append(self._glimpsed("layout", Layouts(), picture))
        layouts = torch.stack(list(self._layouts))
        places = torch.arange(len(layouts), device=layouts.device)
        if len(layouts) < MIN_PICTURES or recurring(layouts, places).float().mean() > 0.5:
            return "fixed"
        return (
            "off" if max(picture.size) < SMALL and self.detector.settings.views == 1 else "moving"
        )

    def _fixed(self, picture: InMemory) -> list[Box]:
        self._side = self._side or max(picture.size)  # surveys are compared patch by patch
        survey = self._glimpsed("survey", Surveyor(self._network, self._side), picture)
        return placed([thing.box for thing in self._usual.see(survey)], (0, 0, *picture.size))

    def _moving(self, picture: InMemory) -> list[Box]:
        sightings: list[Sighting] = []
        windows: list[Box] = [(0, 0, *picture.size)]
        while windows:
            rows = self._run(Proposer(self._network), picture, [*windows]).cpu().numpy()
            seen = list(map(Sighting.of, rows, windows))
            sightings, windows = sightings + seen, [box for s in seen for box in s.closer_looks()]
            if self.way == "auto" and sightings[0].filled:  # a photograph of one subject
                return [sightings[0].subject] if self.detector.settings.views > 1 else []
        return merged(sightings)

    def _glimpsed(self, name: str, network: Encoder, picture: InMemory) -> Tensor:
        values = self._run(network, picture, [None])[0]
        self.glimpse[name] = values.cpu().numpy()
        return values

    def _run(self, network: Encoder, picture: InMemory, boxes: list[Box | None]) -> Tensor:
        views = np.stack([view(picture, box, network.size or 0) for box in boxes])
        inputs = torch.from_numpy(views).to(self.embedder.hardware.device)
        batches = inputs.split(network.batch_sizes[inputs.is_cuda])
        return torch.cat([self.embedder.forward(network, batch) for batch in batches])

    @cached_property
    def _network(self) -> PatchNetwork:
        return load_network().to(self.embedder.hardware.device)
