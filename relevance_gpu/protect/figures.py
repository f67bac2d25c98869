"""The plots of a ranking and of the FGS test."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from relevance_gpu.files import atomic_write
from relevance_gpu.protect.ranking import Standing
from relevance_gpu.protect.study import EPSILONS, Findings
from relevance_gpu.protect.summary import attack_curves

_COLOURS = {"plain": "0.45", "augmented": "#0072b2", "calibrated": "#d55e00"}


def plot_ranking(ordered: list[Standing], path: Path) -> None:
    """A panel for each metric, with the recommended set on top and in colour."""
    figure = Figure(figsize=(9, 1.1 + 0.4 * len(ordered)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    titles = {
        "se": "SE: higher is better",
        "cr": "CR: higher is better",
        "cd": "CD: lower is better",
    }
    places, colours = range(len(ordered)), ["#0072b2"] + ["0.7"] * (len(ordered) - 1)
    for axes, (metric, title) in zip(panels, titles.items(), strict=True):
        spreads = [getattr(standing, metric) for standing in ordered]
        axes.barh(places, [s.mean for s in spreads], xerr=[s.std for s in spreads], color=colours)
        axes.set_title(title)
    panels[0].set_yticks(places, [standing.name for standing in ordered], parse_math=False)
    panels[0].invert_yaxis()
    panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    _save(figure, path)


def plot_attacks(findings: Findings, path: Path) -> None:
    """Error and CD against the size of the FGS step."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    errors, distances = figure.subplots(1, 2)
    for name, curve in attack_curves(findings, "error").items():
        style = "o--" if "least" in name else "o-"
        errors.plot(EPSILONS, curve, style, color=_COLOURS[name.partition(",")[0]], label=name)
    errors.set(xlabel="ε", title="Error: accepted and wrong", ylim=(0, 1))
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    distances.plot(EPSILONS, attack_curves(findings, "cd")["plain"], "o-", color=_COLOURS["plain"])
    distances.set(xlabel="ε", title="CD of the adversarial inputs")
    figure.legend(loc="outside right center", frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(path) as scratch:
        figure.savefig(scratch, dpi=100)
