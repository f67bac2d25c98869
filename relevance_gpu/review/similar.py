"""More like this: the review's searches, in its own run and in earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from relevance_gpu.data.records import Item
from relevance_gpu.errors import InputError
from relevance_gpu.pages.view import Json, facts
from relevance_gpu.pipeline.search import Hit, Search
from relevance_gpu.review.session import Session
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import RUN_FILE
from relevance_gpu.store.runs import Runs

_SHOWN = 60
_FETCHED = 5 * _SHOWN  # the frames of one event come up together, and only the best is shown


@dataclass(frozen=True)
class Wanted:
    """What to look for: words, or the object in a `row` of a `run`. Run 0 is the review's own,
    be that one run or several."""

    words: str = ""
    row: int | None = None
    run: int = 0
    everywhere: bool = False


class Similar:
    """Searches `session`'s run, and `earlier` ones. Left out, those are the runs beside it."""

    def __init__(self, session: Session, earlier: Sequence[Path] | None = None) -> None:
        self.session, self.given = session, earlier is not None
        self._own = [run.folder.resolve() for run in session.files.runs]
        if earlier is None:
            others = sorted(path.parent for path in self._own[0].parent.glob(f"*/{RUN_FILE}"))
        else:
            others = Runs.of(earlier).folders if earlier else []
        self._others = [f for f in dict.fromkeys(o.resolve() for o in others) if f not in self._own]
        self._left_out: list[str] = []

    def view(self, wanted: Wanted) -> Json:
        """The hits, in a group for each run. The run with the best hit comes first."""
        everywhere = bool(self._others) and (wanted.everywhere or self.given or wanted.run > 0)
        about: Json = {"others": len(self._others), "everywhere": everywhere, "fixed": self.given}
        try:
            search = self._everywhere if everywhere else self._here
            if wanted.row is not None:
                hits = search.like(self._embedding(search, wanted.run, wanted.row), _FETCHED)
                about["like"] = self._image(wanted.run, wanted.row)
            else:
                hits = search.like_words(wanted.words, _FETCHED) if wanted.words.strip() else []
        except InputError as error:
            return {"search": about | {"refusal": str(error)}}

        runs: dict[int, list[Json]] = {}
        for hit in self._one_an_event(search, self._as_shown(hits), wanted)[:_SHOWN]:
            image = self._image(hit.run, hit.row) | {"similarity": hit.similarity}
            runs.setdefault(hit.run, []).append(image)
        groups = [
            {"name": f"Run {search.folders[run].name}" if run else "This run"}
            | {"count": len(images), "images": images}
            for run, images in runs.items()
        ]
        return {"search": about | {"leftOut": self._left_out * everywhere}, "groups": groups}

    def item(self, run: int, row: int) -> Item:
        return self._everywhere.item(run, row)

    def pictures(self, run: int) -> Pictures:
        return Pictures(self._everywhere.folders[run])

    def _image(self, run: int, row: int) -> Json:
        if run:
            return facts(self.item(run, row)) | {"of": str(run), "row": row}
        return self.session.viewer.images_of([row])[0]

    def _embedding(self, search: Search, run: int, row: int) -> np.ndarray:
        """A box that a person has drawn is not in the run's file."""
        stored = self.session.stored
        if run:
            return search.embedding(run, row)
        if not 0 <= row < len(stored.rows):
            raise InputError(f"There is no row {row} in run {run}.")
        return stored.looks[row].numpy()

    def _as_shown(self, hits: list[Hit]) -> Iterator[Hit]:
        """Those of the review's own runs are given the rows that they have on the page."""
        season, count = self.session.files.season, len(self.session.saved.rows)
        for hit in hits:
            if hit.run >= len(self._own):
                yield hit
                continue
            row = season.row_of(hit.run, hit.row) if season else hit.row
            if row is not None and row < count:  # a watched run may be ahead of the review
                yield replace(hit, run=0, row=row)

    def _one_an_event(self, search: Search, hits: Iterable[Hit], wanted: Wanted) -> list[Hit]:
        """The best hit of each event, but for the event that the search began from."""

        def event(run: int, row: int) -> tuple[int, int]:
            return run, search.event(run, row) if run else int(self.session.stored.event[row])

        best: dict[tuple[int, int], Hit] = {}
        for hit in hits:
            best.setdefault(event(hit.run, hit.row), hit)
        if wanted.row is not None:
            best.pop(event(wanted.run, wanted.row), None)
        return list(best.values())

    @cached_property
    def _here(self) -> Search:
        return self._search([])

    @cached_property
    def _everywhere(self) -> Search:
        """A run that cannot be searched with this one is left out, and the page says why."""
        usable = []
        for folder in self._others:
            try:
                self._search([folder])
                usable.append(folder)
            except (InputError, OSError) as error:
                self._left_out.append(f"{folder.name} was left out. {error}")
        return self._search(usable)

    def _search(self, others: list[Path]) -> Search:
        return Search([*self._own, *others], self.session.model.pipeline.embedder, True)
