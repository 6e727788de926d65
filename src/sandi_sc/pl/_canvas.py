"""What all figures share: axes, text that stays as typed, legends and scale bars."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

SMALL = 8.5
# In inches, at the size SMALL.
LINE, _LETTER = 0.19, 0.074
_LONGEST_NAME = 60
_LEGEND_ROWS = 24
_MOST_TICKS = 80
_is_offscreen = ContextVar("is_offscreen", default=False)


@contextmanager
def offscreen() -> Iterator[None]:
    """Make new figures without pyplot, so that no window or notebook shows them and nothing keeps them alive."""
    token = _is_offscreen.set(True)
    try:
        yield
    finally:
        _is_offscreen.reset(token)


def new_figure(width: float, height: float) -> Figure:
    """Make a figure of this size in inches."""
    if _is_offscreen.get():
        return FigureCanvasAgg(Figure((width, height), layout="compressed")).figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="compressed")


def get_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Give the user's axes, or those of a new figure."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one matplotlib Axes, not {type(ax).__name__}.")
    ax = ax or new_figure(width, height).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL)
    return ax


def plain(name: object) -> str:
    """Spell a user's name so that matplotlib shows it as typed, on one line, less the middle of a very long one."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[1 - _LONGEST_NAME // 2 :]}"
    return text.replace("$", r"\$")


def text_width(names: Iterable[object]) -> float:
    """Estimate the inches that the longest name takes."""
    return _LETTER * max((len(plain(name)) for name in names), default=0)


def set_title(ax: Axes, title: str) -> None:
    """Title the axes; names in it must be `plain`."""
    ax.set_title(title, loc="left", fontsize=10)


def legend_width(names: Sequence[object]) -> float:
    """Estimate the inches that `add_legend` takes."""
    return math.ceil(len(names) / _LEGEND_ROWS) * (text_width(names) + 0.55)


def legend_height(names: Sequence[object]) -> float:
    """Estimate the inches that a figure needs to hold `add_legend`."""
    return LINE * min(len(names), _LEGEND_ROWS) + 1


def add_legend(ax: Axes, colors: Mapping[str, str]) -> None:
    """List names with their colours, right of the axes."""
    legend = ax.legend(
        [Patch(facecolor=color, edgecolor="0.4", linewidth=0.3) for color in colors.values()],
        # Some versions of matplotlib drop a label that starts with an underscore.
        ["name"] * len(colors),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=max(1, math.ceil(len(colors) / _LEGEND_ROWS)),
        frameon=False,
        fontsize=SMALL,
        handlelength=1,
        handleheight=1,
        labelspacing=0.35,
    )
    for text, name in zip(legend.get_texts(), colors, strict=True):
        text.set_text(plain(name))


def set_names(ax: Axes, axis: str, names: Sequence[object], room: float = 0) -> None:
    """Label the positions 0, 1, 2... of an axis, or some of very many. Names wider than `room` are slanted."""
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS) or 1)
    is_slanted = axis == "x" and text_width(names) > room
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    getattr(ax, f"set_{axis}ticks")(ticks, [plain(names[tick]) for tick in ticks], **slant)
    ax.tick_params(axis, length=0)


def spaced_out(positions: np.ndarray, gap: float) -> list[int]:
    """Choose of rising positions the last, and each earlier one that is at least `gap` before the next chosen."""
    chosen: list[int] = []
    for index in reversed(range(len(positions))):
        if not chosen or positions[chosen[0]] - positions[index] >= gap:
            chosen.insert(0, index)
    return chosen


def add_scale_bar(ax: Axes, length_of_one: float, unit: str) -> None:
    """Draw a bar of a round length, where one unit of the axes is `length_of_one` long."""
    width = abs(np.diff(ax.get_xlim())[0]) * length_of_one
    decade = 10 ** math.floor(math.log10(width / 5))
    length = decade * max(step for step in (1, 2, 5) if step == 1 or step * decade <= width / 5)
    bar = AnchoredSizeBar(
        ax.transData,
        length / length_of_one,
        f"{length:g} {unit}",
        "lower right",
        0.3,
        0.5,
        fontproperties={"size": SMALL},
    )
    bar.size_bar.get_children()[0].set_linewidth(2)
    bar.patch.set(alpha=0.85, linewidth=0)
    ax.add_artist(bar)
