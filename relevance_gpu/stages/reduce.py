"""Dimension reduction.

There is deliberately no `transform`: UMAP starts a new point among its nearest training points,
so it lands beside them however novel it is. Known images and batch are always reduced together.
"""

import inspect
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from relevance_gpu.ops.backends import note_backend
from relevance_gpu.ops.compiling import give_numba_a_folder
from relevance_gpu.ops.tensors import full_precision, unit
from relevance_gpu.stages.own import own_reduction

_NEIGHBOURS = 15


def uses_cuml(device: torch.device) -> bool:
    return device.type == "cuda" and find_spec("cuml") is not None


def umap_backend(device: torch.device) -> str:
    return "cuML" if uses_cuml(device) else "umap-learn (on the host)"


def reduced(points: Tensor, method: Any, dimensions: int, seed: int) -> Tensor:
    """The `points` after `method`, which is `none`, `umap` or a user's own reducer."""
    if not isinstance(method, str):
        return own_reduction(method, points, seed)
    return umap_embed(points, dimensions, seed) if method == "umap" else points


def umap_embed(points: Tensor, dimensions: int, seed: int) -> Tensor:
    """UMAP with its default settings. Copies of a point land on the same spot."""
    distinct, rows = points.unique(dim=0, return_inverse=True)
    # The fewest rows from which each library can make its first, spectral layout.
    if len(distinct) < (2 * dimensions + 4 if uses_cuml(points.device) else max(dimensions + 2, 4)):
        note_backend(f"PCA to {dimensions}-D", "torch (too few rows for UMAP)")
        return principal_components(distinct, dimensions)[rows]
    note_backend(f"UMAP to {dimensions}-D", umap_backend(points.device))
    options = {
        "n_components": dimensions,
        "n_neighbors": min(_NEIGHBOURS, len(distinct) - 1),
        "random_state": seed,
    }
    if uses_cuml(points.device):
        from cuml.manifold import UMAP

        layout = UMAP(**options, output_type="cupy").fit_transform(distinct)
        return torch.from_dlpack(layout)[rows]
    give_numba_a_folder()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about TensorFlow, and threads under a seed
        from umap import UMAP

        if "compatibility_layout" in inspect.signature(UMAP).parameters:  # from 0.6
            options["compatibility_layout"] = False
        layout = UMAP(**options).fit_transform(distinct.cpu().numpy())
    return torch.from_numpy(layout).to(points)[rows]


@full_precision
def principal_components(points: Tensor, dimensions: int) -> Tensor:
    """Coordinates [N, dimensions] along the axes of most variance, padded with zeros."""
    centred = points - points.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).double())[1].flip(1)[:, :dimensions]
    return torch.nn.functional.pad(centred @ axes.to(points), (0, dimensions - axes.shape[1]))


def map_2d(points: Tensor, umap: bool, seed: int) -> Tensor:
    """A layout [N, 2] to look at: by UMAP, or by t-SNE, which has no minute of compiling."""
    if umap:
        return umap_embed(points, 2, seed)
    components = principal_components(unit(points), 50)
    if len(points) <= _NEIGHBOURS:
        return components[:, :2]
    return tsne(components, min(30, len(points) // 3), seed)


def tsne(points: Tensor, perplexity: float, seed: int) -> Tensor:
    """Positions [N, 2] by scikit-learn, on the host."""
    from sklearn.manifold import TSNE

    model = TSNE(perplexity=perplexity, max_iter=400, random_state=seed)
    return torch.from_numpy(model.fit_transform(points.cpu().numpy())).to(points)
