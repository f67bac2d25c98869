"""Finding the usual image, from which relevance is measured as a direction."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

_SUSPECT = 0.25  # the centred cosine to a relevant class above which an image is not usual
_ORIGIN_WEIGHT = 3.0  # in images: keeps a tiny batch from being its own centre
_CONVOY = (0.4, 0.7)  # over these shares of suspects, the batch loses its say
_ROUNDS = 3


def usual_view(
    stored: Tensor, batch: Tensor, prototypes: Tensor, typical: Tensor
) -> tuple[Tensor, Tensor]:
    """The centre [D], and which rows of `stored`, then `batch`, are usual. All have length 1.

    The centre is the mean of the images that do not look relevant. A batch that is mostly relevant
    would drag the first estimate onto itself and hide, so it is first judged from outside: against
    the `stored` images or, without any, by how much of it is as close to a prototype as `typical`
    [P] says that half of the examples are.
    """
    if len(stored):
        outside = _settle(stored, prototypes)
        halfway = (outside + _mean(batch)) / 2
        suspects = _suspect(batch, prototypes, halfway).float()
    else:
        outside = batch.new_zeros(batch.shape[1])
        suspects = 2.0 * (batch @ normalize(prototypes, dim=1).T >= typical).any(1)
    low, high = _CONVOY
    doubt = ((suspects.sum() / max(len(batch), 1) - low) / (high - low)).clamp(0, 1)
    points = torch.cat([stored, batch])
    centre = torch.lerp(_settle(points, prototypes), outside, doubt)
    return centre, ~_suspect(points, prototypes, centre)


def _settle(points: Tensor, prototypes: Tensor) -> Tensor:
    centre = _mean(points)
    for _ in range(_ROUNDS):
        centre = _mean(points, ~_suspect(points, prototypes, centre))
    return centre


def _mean(points: Tensor, kept: Tensor | None = None) -> Tensor:
    weights = points.new_ones(len(points)) if kept is None else kept.float()
    return weights @ points / (weights.sum() + _ORIGIN_WEIGHT)


def _suspect(points: Tensor, prototypes: Tensor, centre: Tensor) -> Tensor:
    cosines = normalize(points - centre, dim=1) @ normalize(prototypes - centre, dim=1).T
    return pad(cosines, (0, 1)).amax(1) > _SUSPECT
