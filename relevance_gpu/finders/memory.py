"""What the finders have learnt of some cameras. A watch stores it, and carries on from it."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.finders.usual_view import UsualView

Notes = dict[str, np.ndarray]
"""What is kept of one picture: its `layout`, its `survey`, or both."""


class Memory:
    """The layouts and the usual view of at most `size` pictures."""

    def __init__(self, size: int, stored: bool = False) -> None:
        self.usual_view = UsualView(size)
        self.layouts: deque[Tensor] = deque(maxlen=size)
        self._unsaved: dict[str, list[Tensor]] | None = (
            {"layout": [], "survey": []} if stored else None
        )

    def add_layout(self, layout: Tensor) -> None:
        self.layouts.append(layout)
        self._keep("layout", layout)

    def add_surveys(self, surveys: Sequence[Tensor | None]) -> range:
        """As `UsualView.remember`."""
        for survey in surveys:
            if survey is not None:
                self._keep("survey", survey)
        return self.usual_view.remember(surveys)

    def take_unsaved(self) -> list[Notes]:
        """What was added since the last call, oldest first."""
        unsaved, notes = self._unsaved or {}, []
        while any(unsaved.values()):
            notes.append(
                {name: rows.pop(0).cpu().numpy() for name, rows in unsaved.items() if rows}
            )
        return notes

    def restore(self, notes: Iterable[Notes], device: torch.device) -> None:
        for note in notes:
            if "layout" in note:
                self.layouts.append(torch.tensor(note["layout"], device=device))
            if "survey" in note:
                self.usual_view.remember([torch.tensor(note["survey"], device=device)])

    def _keep(self, name: str, row: Tensor) -> None:
        if self._unsaved is not None:
            self._unsaved[name].append(row)
