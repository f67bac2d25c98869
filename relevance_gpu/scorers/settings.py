"""The detector's options, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args, get_origin

from relevance_gpu.errors import InputError, require_among
from relevance_gpu.scorers.parts import METHODS, PREFIX, is_own, labelled, own_parts
from relevance_gpu.stages.cluster import Method

Novelty = Literal[
    "contrast",
    "gem",
    "mahalanobis",
    "normalised_mahalanobis",
    "relative_mahalanobis",
    "knn",
    "max_softmax",
    "energy",
]
Distance = Literal["euclidean", "mahalanobis", "kl", "hellinger", "total_variation", "wasserstein"]

_THESIS = {"novelty": "gem", "reduce": "umap", "dimensions": 10, "clusters": 34}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": _THESIS | {"distance": "euclidean"},
    "thesis-full": _THESIS | {"distance": "wasserstein", "split": True},
}
_ONLY_FOR_CLUSTER_DISTANCES = ("reduce", "split", "unit", "combine")


@dataclass(frozen=True)
class Settings:
    """What `RelevanceDetector(**settings)` accepts.

    `scorer`, `distance`, `clusterer` and `reduce` also take a user's own object: see `parts`.
    """

    scorer: str = "kin"
    """What scores relevance: `kin`, `scene`, or `clusters`, which a `distance` also chooses."""
    distance: Distance = "wasserstein"
    """How the `clusters` scorer measures from a cluster to a relevant class."""
    novelty: Novelty = "contrast"
    keep: float | None = None
    """The share of new images of known classes that count as known. None takes the
    published 0.95, but `contrast` says new where it is in doubt: 0.82 with names, else 0.8."""
    leeway: float = 0.0
    """Under `kin` with no `keep`, a likeness may fall this far short of the examples' own and count
    as known, however alike those are. The pipeline sets it for the default encoder."""
    threshold: float = 0.5
    """An image is relevant at this relevance and above."""
    clusterer: Method = "kmeans"
    clusters: int | None = None
    """K; None takes the square root of the batch's size."""
    reduce: Literal["none", "umap"] = "none"
    dimensions: int = 10
    """What UMAP reduces to."""
    split: bool = False
    """Score novelty on the reduced points, and cluster known and unknown images apart."""
    unit: Literal["cluster", "point"] = "cluster"
    """Whether distances run from each cluster or from each image."""
    combine: Literal["mean", "nearest_cluster", "nearest_point"] = "mean"
    """How the distances to several relevant classes become one."""
    sample: int = 200
    """The most points taken from a cluster or class for a distance."""
    backend: str = "auto"
    """What computes Wasserstein distances; see `cluster_distances`."""
    calibrated: bool = True
    """False where the `clusters` scorer keeps the relevance that it gave up to version 0.2."""
    views: int = 1
    """2 where each row is an object's embedding followed by that of its frame."""
    meaning: int = 0
    """How many columns at the end of a row hold its meaning. `fit` takes it from the vocabulary."""
    parts: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The user's own objects, by the setting that holds their label. They are never stored."""

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        require_among(options, cls().stored, "detector option")
        plain: dict[str, Any] = {  # NumPy's numbers could not be saved as JSON
            k: v.item() if hasattr(v, "item") else v for k, v in labelled(options).items()
        }
        by_distance = "distance" in plain or is_own(plain.get("reduce"))
        plain.setdefault("scorer", "clusters" if by_distance else cls.scorer)
        return cls(**plain, parts=own_parts(options))

    @property
    def stored(self) -> dict[str, Any]:
        """The settings as JSON."""
        return {name: value for name, value in vars(self).items() if name != "parts"}

    def part(self, name: str) -> Any:
        """The setting `name`: one of our methods' names, or the user's own object."""
        setting = getattr(self, name)
        if is_own(setting) and name not in self.parts:
            raise InputError(
                f"The model was fitted with your own {setting.removeprefix(PREFIX)}. Give it "
                f"again as the detector's setting `{name}`, as you gave it to fit."
            )
        return self.parts[name] if is_own(setting) else setting

    def require_parts(self) -> None:
        for name in self.stored:
            self.part(name)

    def require_same(self, options: Mapping[str, Any]) -> None:
        """Refuse `options` that would change these stored settings."""
        require_among(options, self.stored, "detector option")
        for name, value in labelled(options).items():
            if value != getattr(self, name):
                raise InputError(
                    f"A model keeps the settings that it was fitted with: its {name} is "
                    f"{getattr(self, name)}, not {value}. Give others to fit."
                )

    def with_parts(self, options: Mapping[str, Any]) -> Self:
        """These stored settings, given their objects again."""
        self.require_same(options)
        return replace(self, parts={**self.parts, **own_parts(options)})

    def keeping_parts(self, earlier: Self) -> Self:
        """These settings, with those objects of the `earlier` ones that they name."""
        named = {k: v for k, v in earlier.parts.items() if getattr(earlier, k) == getattr(self, k)}
        return replace(self, parts=named)

    @property
    def name(self) -> str:
        """What the scorer is called in tables and charts."""
        return self.distance if self.scorer == "clusters" else self.scorer

    @property
    def share_kept(self) -> float:
        """`keep`, or its default for this novelty."""
        return self.keep or (0.95 if self.novelty != "contrast" else 0.82 if self.meaning else 0.8)

    @property
    def keeps_recognised(self) -> bool:
        """Whether a recognised member of a relevant class stays relevant under any threshold."""
        return self.calibrated or self.scorer != "clusters"

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if get_origin(each.type) is Literal and not (each.name in METHODS and is_own(value)):
                require_among([value], get_args(each.type), each.name)
        for name in ("dimensions", "sample", "clusters"):
            if (name, getattr(self, name)) != ("clusters", None):
                require_count(getattr(self, name), name, least=1)
        if self.keep is not None:
            require_share(self.keep, "keep", ends=False)
        if self.views not in (1, 2):
            raise InputError(f"views must be 1 or 2, not {self.views!r}.")
        require_share(self.leeway, "leeway", ends=True)
        require_share(self.threshold, "threshold", ends=True)
        if not isinstance(self.split, bool):
            raise InputError(f"split must be true or false, not {self.split!r}.")
        if self.scorer != "clusters":
            for name in _ONLY_FOR_CLUSTER_DISTANCES:
                if getattr(self, name) != getattr(Settings, name):
                    raise InputError(
                        f"{name} needs a cluster distance: set distance=euclidean, say."
                    )
        elif self.combine == "nearest_point" and self.distance != "euclidean":
            raise InputError("Two points have only one distance: use distance=euclidean.")


def require_count(value: Any, name: str, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_share(value: Any, name: str, ends: bool) -> None:
    number = hasattr(value, "__float__") and not isinstance(value, bool)
    if not number or not (0 <= value <= 1 if ends else 0 < value < 1):
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")
