"""Running a user's own stage: a function of tensors, or an estimator of scikit-learn's kind."""

from typing import Any

import torch
from torch import Tensor

from relevance_gpu.errors import InputError
from relevance_gpu.ops.backends import note_backend


def name_of(part: Any) -> str:
    return getattr(part, "__name__", type(part).__name__)


def own_reduction(part: Any, points: Tensor, seed: int) -> Tensor:
    """The `points` [N, D] as [N, M]."""
    note_backend("reduction", name_of(part))
    reduced = _applied(part, "fit_transform", points, seed)
    return _checked(reduced, points, 2, "reducer", "a row of numbers for each point").to(points)


def own_labels(part: Any, points: Tensor, seed: int) -> Tensor:
    """A cluster number [N] for each of the `points`. A negative one is noise."""
    note_backend("clusters", name_of(part))
    labels = _applied(part, "fit_predict", points, seed)
    return _checked(labels, points, 1, "clusterer", "a number for each point").long()


def own_distances(part: Any, queries: list[Tensor], references: list[Tensor]) -> Tensor:
    """The distances [Q, R], from one call for each pair of clusters."""
    like, wanted = references[0], "one number, 0 or more, for two clusters"
    values = [_as_tensor(part(one, other)) for one in queries for other in references]
    if any(value is None or value.numel() != 1 for value in values):
        raise InputError(f"Your distance must return {wanted}.")
    matrix = torch.stack([value.reshape(()).to(like) for value in values if value is not None])
    rounding = 1e-4 * matrix.abs().max()
    if not (matrix.isfinite() & (matrix >= -rounding)).all():
        raise InputError(f"Your distance must return {wanted}, but gave {matrix.min():g}.")
    return matrix.clamp_min(0).view(len(queries), len(references))


def own_scores(part: Any, batch: Tensor, known: Tensor, relevant: Tensor) -> Tensor:
    """A score [N] for each row of `batch`, from the `known` rows and which are `relevant`."""
    scores = part(batch, known, relevant)
    return _checked(scores, batch, 1, "scorer", "a number for each row of the batch").to(batch)


def _applied(part: Any, method: str, points: Tensor, seed: int) -> Any:
    if not hasattr(part, method):
        return part(points)
    from sklearn.base import clone

    estimator = clone(part, safe=False)  # the user's object is never fitted
    if getattr(estimator, "random_state", seed) is None:
        estimator.random_state = seed
    try:
        return getattr(estimator, method)(points.cpu().numpy())
    except ValueError as error:  # such as more clusters than points
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name_of(part)} refused {len(points)} points: {cause}") from error


def _checked(result: Any, points: Tensor, axes: int, stage: str, wanted: str) -> Tensor:
    values = _as_tensor(result)
    if values is None or values.ndim != axes or len(values) != len(points):
        found = type(result).__name__ if values is None else list(values.shape)
        raise InputError(f"Your {stage} must return {wanted}. For {len(points)}, it gave {found}.")
    if not values.isfinite().all():
        raise InputError(f"Your {stage} returned NaN or infinity.")
    return values.to(points.device)


def _as_tensor(result: Any) -> Tensor | None:
    try:
        return torch.as_tensor(result).detach()
    except (TypeError, ValueError, RuntimeError):
        return None
