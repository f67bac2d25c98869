"""Figures in one style. They use no global state and need no display."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from relevance_gpu.ops.files import atomic_write
from relevance_gpu.stages.distance import METRICS
from relevance_gpu.stages.metrics import auroc, average_precision, pr_curve, roc_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""After Okabe and Ito: distinct under the common kinds of colour blindness."""
BUCKET_COLOURS = {"OOD_I": "#BBBBBB", "ID_I": "#56B4E9", "ID_R": "#009E73", "OOD_R": "#D55E00"}


@contextmanager
def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.5, 4), **options: Any
) -> Iterator[tuple["Figure", Any]]:
    """A figure and its axes, to be drawn on inside the block. A `$` in a name stays text."""
    from matplotlib import cycler, rc_context  # type: ignore[attr-defined]
    from matplotlib.figure import Figure

    style: Any = {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 9,
        "legend.frameon": False,
        "text.parse_math": False,
    }
    with rc_context(style):
        figure = Figure(size, dpi=150, layout="constrained")
        yield figure, figure.subplots(rows, columns, **options)


def save_figure(figure: "Figure", path: Path) -> None:
    """Write atomically, in the format that the suffix names."""
    with atomic_write(path) as scratch:
        figure.savefig(scratch)


def colour_of(scorer: str) -> str:
    """Each cluster distance keeps its colour from plot to plot. Any other scorer has the first."""
    return COLOURS[1 + METRICS.index(scorer)] if scorer in METRICS else COLOURS[0]


def roc_figure(scores: Mapping[str, Tensor], truth: Tensor, title: str) -> "Figure":
    """A ROC curve for each named score."""
    with new_figure() as (figure, axes):
        for name, values in scores.items():
            fpr, tpr = roc_curve(values, truth)
            axes.plot(
                fpr.cpu(),
                tpr.cpu(),
                color=colour_of(name),
                label=f"{name} ({auroc(values, truth):.3f})",
            )
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        axes.set(title=title, xlabel="False positive rate", ylabel="True positive rate")
        figure.legend(loc="outside right upper")
    return figure


def pr_figure(scores: Mapping[str, Tensor], truth: Tensor, title: str) -> "Figure":
    """A precision-recall curve for each named score, with its average precision."""
    with new_figure() as (figure, axes):
        for name, values in scores.items():
            recall, precision = pr_curve(values, truth)
            label = f"{name} ({average_precision(values, truth):.3f})"
            axes.plot(recall.cpu(), precision.cpu(), color=colour_of(name), label=label)
        axes.axhline(float(truth.float().mean()), linestyle=":", color="grey", linewidth=1)
        axes.set(title=title, xlabel="Recall", ylabel="Precision", ylim=(0, 1.02))
        figure.legend(loc="outside right upper")
    return figure


def draw_bands(
    axes: "Axes",
    curves: Mapping[str, Mapping[int, Sequence[float]]],
    colour: Callable[[str], str | None] = lambda _: None,
) -> None:
    """A line of means, in a band of ± one standard deviation, for each name: x → values."""
    import numpy as np
    from matplotlib.ticker import MaxNLocator

    for name, curve in curves.items():
        mean, std = (np.array([f(values) for values in curve.values()]) for f in (np.mean, np.std))
        (line,) = axes.plot(
            list(curve), mean, marker="o", markersize=3, color=colour(name), label=name
        )
        axes.fill_between(list(curve), mean - std, mean + std, color=line.get_color(), alpha=0.12)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def map_figure(points: Tensor, panels: Mapping[str, Sequence[str]]) -> "Figure":
    """The same 2-D `points` once for each panel, coloured by that panel's buckets."""
    size = (4 * len(panels), 4.2)
    with new_figure(1, len(panels), size, squeeze=False) as (figure, grid):
        for axes, (title, buckets) in zip(grid[0], panels.items(), strict=True):
            for bucket, colour in BUCKET_COLOURS.items():
                rows = [row for row, name in enumerate(buckets) if name == bucket]
                axes.scatter(*points.cpu()[rows].T, s=7, color=colour, linewidths=0, label=bucket)
            axes.set_title(title)
            axes.set_axis_off()
        legend = grid[0, 0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside lower center", ncols=4, markerscale=2.5)
    return figure
