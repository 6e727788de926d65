"""How the cycles lay before and after alignment."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.cycles import RawCycle, by_field, get_cycles
from sandi_sc._elements.images import get_image
from sandi_sc._elements.notes import get_notes, keys_with_role
from sandi_sc._elements.places import matrix_between, spaces_of
from sandi_sc._messages import listing
from sandi_sc._tiles import Box
from sandi_sc.im._register import shifts_frame
from sandi_sc.pl._canvas import add_legend, add_scale_bar, get_axes, plain, set_title
from sandi_sc.pl._composite import limits_of, read_channels
from sandi_sc.pl._heatmap import SEQUENTIAL, draw_heatmap
from sandi_sc.pl._tissue import Window, checked_box, close_up

_CLOSE_UP = 320
_MOST_PIXELS = 1024
_SEVERITY = {"ok": 0, "consensus": 1, "failed": 2}


def registration(
    sdata: SpatialData,
    image_key: str | None = None,
    cycle: int | None = None,
    *,
    window: Window | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Overlay a cycle, in magenta, on the reference, in green, before and after alignment. Agreement is white.

    Parameters
    ----------
    image_key, cycle
        The field and the cycle; by default the one with the worst status, and then the lowest score.
    window
        The part to show, as `(left, top, right, bottom)` in pixels; by default 320 pixels a side.

    Returns
    -------
    The axes, which hold both pictures.
    """
    frame = worst_first(recorded_shifts(sdata))
    chosen = frame[
        frame["image"].eq(image_key or frame["image"]) & frame["cycle"].eq(frame["cycle"] if cycle is None else cycle)
    ]
    fields = by_field(get_cycles(sdata))
    rounds = {(key, raw.cycle): raw for key, own in fields.items() for raw in own if not raw.is_quench}
    row = next(
        (own for own in chosen.itertuples() if {(own.image, own.cycle), (own.image, own.reference)} <= set(rounds)),
        None,
    )
    if row is None:
        raise KeyError(
            f"No such cycle was moved. The fields are {listing(fields)}, and the cycles other than the reference are "
            f"{listing(sorted(set(frame['cycle'])), 20)}."
        )
    stack, moving = get_image(sdata, row.image), rounds[row.image, row.cycle]
    box = close_up(sdata, stack, _CLOSE_UP) if window is None else checked_box(window, stack)
    fixed = _plane(sdata, rounds[row.image, row.reference], box, np.eye(3))
    before, after = _plane(sdata, moving, box, np.eye(3)), np.zeros_like(fixed)
    source, target = spaces_of(sdata, stack.key), spaces_of(sdata, moving.image.key)
    if row.status != "failed" and source.keys() & target.keys():
        after = _plane(sdata, moving, box, matrix_between(source, target))

    height, width = box.shape
    ax = get_axes(ax, 10, float(np.clip(4.2 * height / width, 1.5, 8)) + 0.7)
    for left, plane in ((0, before), (1.02 * width, after)):
        ax.imshow(np.dstack([plane, fixed, plane]), extent=(left, left + width, height, 0), interpolation="antialiased")
    ax.set(xlim=(0, 2.02 * width), yticks=[])
    motion = f"After: dy {row.dy:.2f} px, dx {row.dx:.2f} px, {row.angle:.2f}° ({row.status})"
    ax.set_xticks([0.5 * width, 1.52 * width], ["Before", "Alignment failed" if row.status == "failed" else motion])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    add_scale_bar(ax, stack.pixel_size or 1, "µm" if stack.pixel_size else "px")
    add_legend(ax, {f"Cycle {row.reference}": "#00ff00", f"Cycle {row.cycle}": "#ff00ff"})
    set_title(ax, plain(row.image))
    return ax


def shifts(sdata: SpatialData, *, ax: Axes | None = None) -> Axes:
    """Show how far each cycle of each field was moved. Grey failed; a ring, or brackets, took the consensus.

    Returns
    -------
    The axes.
    """
    frame = recorded_shifts(sdata)
    frame["length"] = np.hypot(frame["dy"], frame["dx"])
    frame["text"] = [
        {"ok": "{:.1f}, {:.1f}", "consensus": "({:.1f}, {:.1f})", "failed": "failed"}[row.status].format(row.dy, row.dx)
        if row.cycle != row.reference
        else "reference"
        for row in frame.itertuples()
    ]
    table = frame.pivot(index="image", columns="cycle").reindex(frame["image"].unique()).rename_axis(None)
    limits = (0, max(1, frame["length"].max()))
    texts = table["text"].fillna("")
    ax = draw_heatmap(table["length"], ax, cmap=SEQUENTIAL, limits=limits, label="Length of shift (px)", texts=texts)
    if not ax.texts:
        ax.scatter(*np.nonzero((table["status"] == "consensus").to_numpy())[::-1], 16, "white", edgecolors="black")
    set_title(ax, "Shifts: dy, dx in pixels" if ax.texts else "Shifts")
    return ax


def is_registered(sdata: SpatialData) -> bool:
    """Tell whether `register` has run."""
    return any(get_notes(sdata, key).get("shifts") for key in keys_with_role(sdata, "image"))


def recorded_shifts(sdata: SpatialData) -> pd.DataFrame:
    """Give the table that `register` returned, with each row's `image`."""
    keys = keys_with_role(sdata, "image")
    if not (rows := [{"image": key, **row} for key in keys for row in get_notes(sdata, key).get("shifts", [])]):
        raise ValueError("No cycles have been aligned. Run `ss.im.register` first.")
    return shifts_frame(rows)


def worst_first(frame: pd.DataFrame) -> pd.DataFrame:
    """Order the cycles that were moved by how much they need a look."""
    moved = frame[frame["cycle"] != frame["reference"]]
    return moved.iloc[np.lexsort((moved["score"], -moved["status"].map(_SEVERITY)))]


def _plane(sdata: SpatialData, raw: RawCycle, box: Box, matrix: np.ndarray) -> np.ndarray:
    """Sample a cycle's nuclear stain, or all its channels, from 0 to 1, where `matrix` takes the (x, y) of `box`."""
    step = math.ceil(max(box.shape) / _MOST_PIXELS)
    y, x = np.mgrid[box.top : box.bottom : step, box.left : box.right : step] + 0.5
    x, y = (own[0] * x + own[1] * y + own[2] - 0.5 for own in matrix[:2])
    source = Box(int(y.min()), int(x.min()), int(y.max()), int(x.max())).grown(2 * step).clipped(raw.image.shape)
    if not all(source.shape):
        return np.zeros(x.shape)
    rows = raw.nuclear_rows[:1] or range(len(raw.markers))
    planes = read_channels(sdata, raw.image, rows, source, step).astype(np.float32)
    scaled = np.max([np.interp(np.nan_to_num(plane), limits_of(plane) + (0, 1e-9), (0, 1)) for plane in planes], axis=0)
    return ndimage.map_coordinates(scaled, [(y - source.top) / step, (x - source.left) / step], order=1).clip(0, 1)
