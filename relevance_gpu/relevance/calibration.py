"""Turning an order and a level into the log-odds that an image is relevant."""

import torch
from torch import Tensor

_SLOPE = 10.0
_MIDPOINT = 0.47
_KNOTS = 64
_TRUST = (30, 200)


class Calibration:
    """Gives the n-th image by order the n-th highest level of a population.

    The order decides which images come first, and the level how many are relevant. A scene with
    few usual images cannot order them, and there the level stands alone.
    """

    def __init__(self, order: Tensor, level: Tensor, usual_count: Tensor) -> None:
        # Knots crowd towards the top, where the alerts are.
        from_top = torch.logspace(0, 1, _KNOTS, len(order), dtype=torch.float64)
        ranks = (len(order) - from_top.round().long()).unique().to(order.device)
        self.orders, self.levels = order.sort().values[ranks], level.sort().values[ranks]
        low, high = _TRUST
        self.trust = ((usual_count - low) / (high - low)).clamp(0, 1)

    def logits(self, order: Tensor, level: Tensor) -> Tensor:
        return _SLOPE * (torch.lerp(level, self._matched(order), self.trust) - _MIDPOINT)

    def _matched(self, order: Tensor) -> Tensor:
        """Linear between the knots, and at a fixed slope beyond them."""
        inside = order.clamp(self.orders[0], self.orders[-1])
        above = torch.searchsorted(self.orders, inside)
        below = (above - 1).clamp_min(0)
        along = (inside - self.orders[below]) / (self.orders[above] - self.orders[below] + 1e-12)
        return torch.lerp(self.levels[below], self.levels[above], along) + 0.5 * (order - inside)
