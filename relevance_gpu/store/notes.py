"""review.json: what belongs to one run and not to its model. It holds no answers."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from relevance_gpu.errors import InputError
from relevance_gpu.store.run import StoredRun

NOTES_FILE = "review.json"
SEASON_NOTES_FILE = ".review.json"
"""The notes on several runs together, in the folder round them."""
FORMAT = 1


@dataclass(frozen=True)
class Notes:
    threshold: float | None = None
    """Where the reviewer has moved the threshold to."""
    audit: dict[str, Any] | None = None
    """The audit's `population`, and the `rows` of its sample."""

    @classmethod
    def read(cls, path: Path, run: StoredRun) -> Self:
        """The notes on `run`. Those on an earlier run in the same folder do not count."""
        if not path.is_file():
            return cls()
        try:
            notes = json.loads(path.read_bytes())
            if (notes["format"], notes["run"]) != (FORMAT, run.name):
                return cls()
            audit = notes["audit"] and {key: notes["audit"][key] for key in ("population", "rows")}
            return cls(notes["threshold"], audit)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it; it holds no answers.") from error

    def write(self, path: Path, run: StoredRun) -> None:
        path.write_text(json.dumps({"format": FORMAT, "run": run.name} | asdict(self)))
