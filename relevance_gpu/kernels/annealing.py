"""What a Sinkhorn kernel computes, and on which schedule.

Write the points of two clusters as x = μ + x̃ and y = ν + ỹ, about their centres. The cost
½‖x − y‖² is −x̃·ỹ plus terms in x alone and in y alone, which the potentials absorb. So

    2 S(a, b) = ‖μ − ν‖² + 2 T(a, b) − T(a, a) − T(b, b),

exactly, where T is the entropic transport cost of −x̃·ỹ. A kernel's `transport` returns T for a
list of pairs. Each pass updates both potentials from their old values; all passes but the first
and last average old and new. The last two passes run at ε = blur².

With a diameter d, the passes are GeomLoss's: ε = d², d², d², d² scaling², …, starting from the
potentials that are zero for the uncentred cost. Without one, ε falls geometrically from σ, the
root mean square of x̃·ỹ: far above σ the plan is still uniform, so passes there are wasted.
"""

import math
from dataclasses import dataclass
from numbers import Real

from relevance_gpu.errors import InputError

# The fewest steps from σ down to blur².
MIN_RUNGS = 3
# Where no |x̃·ỹ| exceeds this share of blur², the plan is all but uniform and T = −σ² / 2 blur².
# That is closer than float32 could iterate to. It covers single points, whose T is 0.
WEAK_COUPLING = 0.02
# ε is kept within this factor of the pair's scale. Beyond it float32 sees a hard maximum, or a
# plain mean, anyway.
EPSILON_RANGE = 1e20


@dataclass(frozen=True)
class Annealing:
    """The settings of a schedule."""

    blur: float
    scaling: float
    diameter: float | None

    def __post_init__(self) -> None:
        _require_between("blur", self.blur, math.inf)
        _require_between("scaling", self.scaling, 1)
        if self.diameter is not None:
            _require_between("diameter", self.diameter, math.inf)

    @property
    def fixed_passes(self) -> int:
        """The number of GeomLoss's passes, or 0 if each pair chooses its own."""
        if self.diameter is None:
            return 0
        rungs = (math.log(self.blur) - math.log(self.diameter)) / math.log(self.scaling)
        return max(math.ceil(rungs), 0) + 4

    @property
    def squares(self) -> tuple[float, float, float]:
        """diameter² (0 if there is none), blur² and scaling²: the schedule in terms of ε."""
        return float(self.diameter or 0) ** 2, float(self.blur) ** 2, float(self.scaling) ** 2


def _require_between(name: str, value: object, upper: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < upper):
        wanted = "a positive number" if upper == math.inf else f"above 0 and below {upper}"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
