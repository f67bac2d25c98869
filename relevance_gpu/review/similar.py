"""More like this: the review's searches, in its own run and in earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass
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

_SHOWN = 60
_FETCHED = 5 * _SHOWN  # the frames of one event come up together, and only the best is shown


@dataclass(frozen=True)
class Wanted:
    """What to look for: words, or the object in a `row` of a `run`. Run 0 is the review's own."""

    words: str = ""
    row: int | None = None
    run: int = 0
    everywhere: bool = False


class Similar:
    """Searches `session`'s run, and `earlier` ones. Left out, those are the runs beside it."""

    def __init__(self, session: Session, earlier: Sequence[Path] | None = None) -> None:
        self.session, self.given = session, earlier is not None
        own = session.folder.resolve()
        if earlier is None:
            earlier = sorted(path.parent for path in own.parent.glob(f"*/{RUN_FILE}"))
        for folder in earlier:
            if not (folder / RUN_FILE).is_file():
                raise InputError(f"{folder} holds no {RUN_FILE}. Give the --out of a `triage`.")
        self._others = [f for f in dict.fromkeys(each.resolve() for each in earlier) if f != own]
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
        for hit in self._one_an_event(search, hits, wanted)[:_SHOWN]:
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
        if run or not 0 <= row < len(stored.rows):
            return search.embedding(run, row)
        return stored.looks[row].numpy()

    def _one_an_event(self, search: Search, hits: list[Hit], wanted: Wanted) -> list[Hit]:
        """The best hit of each event, but for the event that the search began from."""
        seen, count = set(), len(self.session.saved.rows)
        if wanted.row is not None and (wanted.run or wanted.row < count):
            seen.add((wanted.run, search.event(wanted.run, wanted.row)))
        kept = []
        for hit in hits:
            # A run that is being watched may be ahead of the review.
            is_read = hit.run or hit.row < count
            if is_read and (event := (hit.run, search.event(hit.run, hit.row))) not in seen:
                seen.add(event)
                kept.append(hit)
        return kept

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
        return Search([self.session.folder, *others], self.session.model.pipeline.embedder)
