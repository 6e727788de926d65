"""How training went, and how right the phenotypes are."""

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from spatialdata import SpatialData

from sandi_sc._elements.colors import PALETTE
from sandi_sc._elements.steps import get_step
from sandi_sc._elements.table import get_table
from sandi_sc.pl._canvas import SMALL, get_axes, set_title, spaced_out
from sandi_sc.pl._heatmap import SEQUENTIAL, draw_heatmap
from sandi_sc.tl._fitted import EMBEDDING, step_name

if TYPE_CHECKING:
    from sandi_sc.tl._evaluate import Evaluation


def training(
    data: SpatialData | AnnData, use_rep: str = EMBEDDING, *, table_key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the encoder's loss by epoch.

    Parameters
    ----------
    use_rep
        The key of `obsm` that `ss.tl.embed` wrote.

    Returns
    -------
    The axes.
    """
    record = get_step(get_table(data, table_key), step_name("embed", use_rep))
    if record is None or not len(record["history"]["training"]):
        raise ValueError(f"No encoder was trained for {use_rep!r} on this table. Run `ss.tl.embed` first.")
    ax = get_axes(ax, 5, 3.2)
    for name, color in zip(("training", "validation"), PALETTE, strict=False):
        if len(losses := record["history"][name]):
            ax.plot(np.arange(1, len(losses) + 1), losses, ".-", color=color, label=name.capitalize())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.legend(frameon=False, fontsize=SMALL)
    return ax


def confusion(scores: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of `ss.tl.evaluate`: numbers of cells, coloured by their share of the true type.

    Returns
    -------
    The axes.
    """
    counts = _checked(scores).confusion.rename_axis(index="True", columns="Predicted")
    shares = 100 * counts.div(counts.sum(axis=1), axis=0)
    texts = counts.map(lambda count: f"{count:,.0f}" if count else "")
    ax = draw_heatmap(shares, ax, cmap=SEQUENTIAL, limits=(0, 100), label="% of the true type", texts=texts)
    set_title(ax, f"F1: weighted {scores.weighted_f1:.3f}, macro {scores.macro_f1:.3f}")
    return ax


def label_budget(scores: "Evaluation", *, ax: Axes | None = None) -> Axes:
    """Draw F1 against the number of references, from `ss.tl.evaluate`: the mean and standard deviation of the draws.

    Returns
    -------
    The axes.
    """
    if _checked(scores).curve.empty:
        raise ValueError("There are too few labelled cells for a label-budget curve.")
    ax = get_axes(ax, 5, 3.4)
    counts = np.unique(scores.curve["n_references"])
    # Once the rare types have run out, a larger budget adds only a few references.
    counts = counts[spaced_out(np.log(counts), 0.08 * np.ptp(np.log(counts)))]
    curve = scores.curve[scores.curve["n_references"].isin(counts)]
    for name, color in zip(("weighted", "macro"), PALETTE, strict=False):
        draws = curve.groupby("n_references")[f"{name}_f1"]
        mean, spread = draws.mean(), draws.std().fillna(0)
        ax.fill_between(mean.index, mean - spread, mean + spread, color=color, alpha=0.2, linewidth=0)
        ax.plot(mean.index, mean, "o-", color=color, markersize=4, label=name.capitalize())
    ax.set(xscale="log", xlabel="References", ylabel="F1", ylim=(None, min(ax.get_ylim()[1], 1.005)))
    ax.set_xticks(counts, [f"{count:,.0f}" for count in counts])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(frameon=False, fontsize=SMALL, loc="lower right")
    return ax


def _checked(scores: "Evaluation") -> "Evaluation":
    if not hasattr(scores, "confusion"):
        raise TypeError(f"This figure takes the result of `ss.tl.evaluate`, not {type(scores).__name__}.")
    return scores
