"""Small tensor operations that every stage needs."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

WITHOUT_FLOAT64 = {"mps"}


def with_float64(device: torch.device) -> torch.device:
    """`device`, or the CPU in place of an Apple GPU. Everything after the networks runs there."""
    return torch.device("cpu") if device.type in WITHOUT_FLOAT64 else device


def as_points(
    values: Any, name: str, dimension: int | None = None, directions: bool = False
) -> Tensor:
    """Return `values` as a finite, non-empty float32 tensor [N, D], on the device it came on.

    If they are to serve as `directions`, no row may be all zeros.
    """
    try:
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an [N, D] array of numbers: {error}") from error
    points: Tensor = values.detach().float()
    if points.ndim != 2 or points.numel() == 0:
        raise InputError(f"{name} must be a non-empty [N, D] array, not {list(points.shape)}.")
    if dimension is not None and points.shape[1] != dimension:
        raise InputError(
            f"{name} has dimension {points.shape[1]}, but {dimension} is expected. "
            "Embed everything with the same encoder."
        )
    sizes = torch.maximum(points.amax(1), -points.amin(1))
    least, most = torch.stack(sizes.aminmax()).tolist()
    if not math.isfinite(most):
        row = int((~sizes.isfinite()).nonzero()[0])
        raise InputError(f"{name} holds NaN or infinity, first in row {row}. Remove such rows.")
    if directions and least == 0:
        row = int(sizes.argmin())
        raise InputError(
            f"Row {row} of {name} is all zeros, which shows nothing. Remove such rows."
        )
    return points


def unit(points: Tensor) -> Tensor:
    """Rows scaled to length 1, however tiny or huge they were. Zero rows stay zero."""
    largest = points.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(points.dtype).tiny)
    return torch.nn.functional.normalize(points / largest, dim=-1)


def shuffled(count: int, seed: int, device: torch.device) -> Tensor:
    """A permutation that is the same on every device and leaves the global generator alone."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).to(device)


def sample(points: Tensor, limit: int, seed: int) -> Tensor:
    """At most `limit` rows, drawn without replacement."""
    if len(points) <= limit:
        return points
    return points[shuffled(len(points), seed, points.device)[:limit]]


def distinct_rows(points: Tensor, limit: int, seed: int) -> Tensor:
    """The places of at most `limit` rows, with one for all copies. Their order decides nothing."""
    factor = 2 * int(torch.randint(1 << 61, (), generator=torch.Generator().manual_seed(seed))) + 1
    keys, order = (fingerprints(points) * factor).sort()
    return order[torch.nn.functional.pad(keys[1:] != keys[:-1], (1, 0), value=True)][:limit]


def group_sums(points: Tensor, groups: Tensor, count: int) -> Tensor:
    """The sum [count, D] of each group. Repeatable on CUDA too."""
    sums = points.new_zeros(count, points.shape[1])
    if points.is_cuda:
        return sums.index_put_((groups,), points, accumulate=True)  # sorts, where index_add_ races
    return sums.index_add_(0, groups, points)


def group_means(points: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean [count, D] of each group; zero for an empty one."""
    sizes = points.new_zeros(count).index_add_(0, groups, points.new_ones(len(groups)))
    return group_sums(points, groups, count) / sizes.clamp_min(1)[:, None]


def place_in_group(groups: Tensor, seed: int) -> Tensor:
    """Number each group's rows 0, 1, 2, … in a random order."""
    order = shuffled(len(groups), seed, groups.device)
    ordered, by_group = groups[order].sort(stable=True)
    places = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter_(0, order[by_group], places)


def fingerprints(points: Tensor) -> Tensor:
    """A 64-bit hash [N] of each float32 row's bits, the same on every device."""
    generator = torch.Generator().manual_seed(0)
    factors = torch.randint(1 << 62, points.shape[1:], generator=generator).to(points.device)
    tiles = (tile.contiguous().view(torch.int32) for tile in points.split(4096))
    return torch.cat([(tile * (2 * factors + 1)).sum(1) for tile in tiles])


def row_argmax(values: Tensor) -> Tensor:
    """`values.argmax(1)`. On a CPU, NumPy's is vectorised and torch's is not."""
    return torch.from_numpy(values.numpy().argmax(1)) if values.is_cpu else values.argmax(1)


def full_precision(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` to ignore a caller's autocast and TF32, which are meant for the encoder.

    TF32 keeps three digits of a product, and a distance is a small difference of large products.
    """

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with ExitStack() as stack:
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(device, enabled=False))
            _exact_products(stack)
            return function(*args, **kwargs)

    return wrapped


def _exact_products(stack: ExitStack) -> None:
    """Multiply in full float32 until `stack` closes, by whichever of torch's switches was used."""
    try:
        before = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller set `fp32_precision`, and torch refuses a mix of the two
        libraries: tuple[Any, ...] = torch.backends.cuda, torch.backends.mkldnn
        for backend in (library.matmul for library in libraries):
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
    else:
        if before != "highest":
            stack.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")
