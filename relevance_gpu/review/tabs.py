"""The review's views, a page at a time: the four buckets, and the lists of its own."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from relevance_gpu.buckets import BUCKETS
from relevance_gpu.exports.formats import FORMATS
from relevance_gpu.exports.survey import SURVEY_FILE
from relevance_gpu.pages.species import species
from relevance_gpu.pages.view import Entries, Json, Mask, groups
from relevance_gpu.review.actions import findings_of
from relevance_gpu.review.audit import ROUND
from relevance_gpu.review.filters import Filter
from relevance_gpu.review.session import Session
from relevance_gpu.review.similar import Similar, Wanted
from relevance_gpu.store.results import NO, UNANSWERED, YES

TABS = (*BUCKETS, "name", "ask", "audit", "answered", "classes", "places", "search")
_GROUPS_A_PAGE = 10
_IMAGES_A_GROUP = 32
_IMAGES_A_PAGE = 120
_QUESTIONS = 8


@dataclass(frozen=True)
class Query:
    """What a page asks of a tab, beyond its page and group."""

    by: Filter = field(default_factory=Filter)
    wanted: Wanted = field(default_factory=Wanted)
    held: Sequence[int] = ()
    """Rows that the page is holding in place, and wants described wherever they now rank."""
    window: str | None = None
    """The browser tab that asks."""


class Tabs:
    def __init__(self, session: Session, similar: Similar | None = None) -> None:
        self.session, self.similar = session, similar or Similar(session)
        self._asked = np.empty(0, np.int64)

    def view(
        self, tab: str, page: int = 0, key: int | None = None, query: Query | None = None
    ) -> Json:
        """A page of `tab`. In a bucket, `key` opens one group, for as long as it has members."""
        session, query = self.session, query or Query()
        audit, results, viewer = session.audit, session.results, session.viewer
        among = query.by.mask(results, session.places)
        lists: dict[str, Callable[[], Json]] = {
            "name": lambda: self._screenful(among),
            "ask": self._questions,
            "audit": self._audit_round,
            "answered": lambda: self._answered(page, among),
            "classes": lambda: {"examples": dict(enumerate(viewer.examples))},
            "places": lambda: {
                "places": session.places.describe(viewer, among),
                "species": species(findings_of(session, query.by), session.folder / SURVEY_FILE),
            },
            "search": lambda: self.similar.view(query.wanted),
        }
        own = lists[tab]() if tab in lists else self._bucket(BUCKETS.index(tab), page, key, among)
        return viewer.summary(among) | {
            "tab": tab,
            "key": None,
            "page": 0,
            "pages": 1,
            "groups": [],
            "examples": viewer.examples_of(own.get("groups", [])),
            **own,
            "held": self._held(query.held, by_event=tab in BUCKETS),
            "revision": session.keep_ranking(),
            "moved": session.run.threshold is not None,
            "answered": int((results.leads & results.settled & among).sum()),
            "audit": audit and asdict(audit.estimate(results.answer[self._entries(audit.rows)])),
            "undo": (change := session.change_for(query.window)) and asdict(change),
            "map": session.map.describe(viewer),
            "classes": viewer.classes(),
            "cameras": session.places.cameras,
            "days": session.places.days,
            "rows": len(session.stored.rows),
            "cropped": session.run.detector.settings.views > 1,
            "likely": session.likely,
            "readsText": session.reads_text,
            "hasNames": session.stored.namer is not None,
            "behind": session.behind,
            "formats": {name: each.purpose for name, each in FORMATS.items()},
            "hasPlaces": session.places.has_any,
        }

    def _held(self, rows: Sequence[int], by_event: bool) -> dict[int, Json]:
        """A bucket's thumbnail goes on standing for its event when another frame comes to lead."""
        results, viewer = self.session.results, self.session.viewer
        entries, leaders = self._entries(list(rows)).tolist(), dict[int, int]()
        if by_event and len(rows):
            side = 2 * self.session.stored.event[results.row].astype(np.int64) + results.unknown
            leading = np.flatnonzero(results.leads & np.isin(side, side[entries]))
            by_side = dict(zip(side[leading], leading.tolist(), strict=True))
            leaders = {e: by_side.get(side[e], e) for e in entries if not results.settled[e]}

        def described(entry: int) -> Json:
            if (leader := leaders.get(entry, entry)) == entry or results.settled[leader]:
                return viewer.image(leader) | {"leader": int(results.row[leader])}
            led = viewer.image(leader)
            standing = {name: led[name] for name in ("bucket", "key", "leads")}
            return viewer.image(entry) | standing | {"leader": led["row"]}

        return dict(zip(rows, map(described, entries), strict=True))

    def _bucket(self, bucket: int, page: int, key: int | None, among: Mask) -> Json:
        results, viewer = self.session.results, self.session.viewer
        ranked = groups(results, bucket, among)
        members = results.leads & (results.bucket == bucket) & among
        counts = {
            "groupCount": len(ranked),
            "total": int(members.sum()),
            "open": int((~results.settled[members]).sum()),
        }
        for entries in ranked:
            if results.group[entries[0]] == key:
                part, paging = _paged(len(entries), _IMAGES_A_PAGE, page)
                opened = {"key": key, "groups": [viewer.group(entries, entries[part])]}
                return counts | paging | opened
        part, paging = _paged(len(ranked), _GROUPS_A_PAGE, page if key is None else 0)
        shown = [viewer.group(each, each[:_IMAGES_A_GROUP]) for each in ranked[part]]
        return counts | paging | {"groups": shown}

    def _answered(self, page: int, among: Mask) -> Json:
        results, viewer = self.session.results, self.session.viewer
        unnamed, named = (results.leads & among & (results.named == side) for side in (False, True))
        lists = {
            name: np.flatnonzero(unnamed & (results.answer == answer))
            for name, answer in (("Relevant", YES), ("Irrelevant", NO))
        }
        for number in np.unique(results.answer_class[named]):
            members = np.flatnonzero(named & (results.answer_class == number))
            lists[f"Named {results.classes[number]}"] = members
        part, paging = _paged(max(map(len, lists.values())), _IMAGES_A_PAGE // 2, page)
        shown = [viewer.listing(name, each, each[part]) for name, each in lists.items()]
        return paging | {"groups": [listing for listing in shown if listing["images"]]}

    def _screenful(self, among: Mask) -> Json:
        screens, viewer = self.session.screens, self.session.viewer
        proposals = [
            viewer.listing(each.name or "", *[self._entries(each.rows)] * 2)
            | {"proposed": each.name, "recognised": each.recognised}
            | {"relevant": screens.matters(each)}
            for each in screens.next(among)
        ]
        return {"groups": proposals, "naming": screens.progress(among)}

    def _questions(self) -> Json:
        """The same questions until all are answered, so that none moves under the operator."""
        if self.session.results.settled[self._entries(self._asked)].all():
            self._asked = self.session.run.suggest_rows(_QUESTIONS)
        return self._round("Are these relevant?", self._entries(self._asked))

    def _audit_round(self) -> Json:
        entries = self._entries(self.session.audit.rows if self.session.audit else [])
        for start in range(0, len(entries), ROUND):
            sample = entries[start : start + ROUND]
            if (self.session.results.answer[sample] == UNANSWERED).any():
                return self._round(f"Random sample {start // ROUND + 1}", sample)
        return {}

    def _round(self, name: str, entries: Entries) -> Json:
        listing = self.session.viewer.listing(name, entries, entries)
        return {"groups": [listing] if len(entries) else []}

    def _entries(self, rows: list[int] | np.ndarray) -> Entries:
        return self.session.results.entry_of[np.asarray(rows, np.int64)]


def _paged(count: int, size: int, page: int) -> tuple[slice, Json]:
    """A page's part of a list. A page past the end is the last, since answers shorten lists."""
    pages = max(1, -(-count // size))
    page = min(max(page, 0), pages - 1)
    return slice(page * size, (page + 1) * size), {"page": page, "pages": pages}
