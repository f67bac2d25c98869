"""Letting objects that look alike pool their evidence."""

from torch import Tensor

from relevance_gpu.ops.neighbours import nearest
from relevance_gpu.ops.tensors import distinct_rows, unit
from relevance_gpu.scorers.relevance import tuned

_COMPANY = 4096  # the most objects that neighbours are taken from, which keeps the cost linear


class Pool:
    """For each of `looks` [N, D], its nearest among the `company` [S, D]. Copies count once."""

    def __init__(self, looks: Tensor, company: Tensor, seed: int) -> None:
        drawn = distinct_rows(company, _COMPANY, seed)
        distances, rows = nearest(unit(looks), unit(company[drawn]), tuned.NEIGHBOURS)
        self.rows = drawn[rows].T.contiguous()  # [k, N]
        self.weights = (distances.square() / (-2 * tuned.ALIKE)).exp().T.contiguous()
        self.total = 1 + self.weights.sum(0)

    def __call__(self, own: Tensor, values: Tensor) -> Tensor:
        """The mean [N] of each object's `own` value and its neighbours' `values` [S]."""
        for rows, weights in zip(self.rows, self.weights, strict=True):
            own = own.addcmul(weights, values.index_select(0, rows))
        return own / self.total
