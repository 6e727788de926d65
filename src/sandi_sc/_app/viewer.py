"""Cells as the page draws them: planes of pixels, which it colours itself so that contrast follows the hand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._app.calls import Json, packed
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import is_ours
from sandi_sc._segmentation.channels import is_colour_picture, nuclear_channels
from sandi_sc.pl._composite import (
    MARKER_COLORS,
    MOST_MARKERS,
    NUCLEAR_COLOR,
    SAMPLED_CELLS,
    Composite,
    contrast_limits,
    standing_out,
)
from sandi_sc.pl._cutouts import Cutout, cells_on_images, cut_out

# A picture's side in pixels and in cell diameters, on the stage and in a gallery.
_LARGE, _SMALL = (128, 6.4), (48, 2.2)
# The outline is drawn on a finer grid than the pixels.
_FINER = 3
_STRIP = 6
# More markers that are bright in one cell only add up to white.
_MIXED = 2


class Viewer:
    """Knows where a table's cells lie and which markers stand out in each."""

    def __init__(self, sdata: SpatialData, table: AnnData) -> None:
        self._sdata, self.images = sdata, cells_on_images(sdata, table)
        self.image_of, self.centres = np.full(table.n_obs, -1), np.zeros((table.n_obs, 2), np.float32)
        for number, own in enumerate(self.images):
            self.image_of[own.rows], self.centres[own.rows] = number, own.centres
        pictures = [own.image for own in self.images]
        self.channels = [name for name in pictures[0].channels if all(name in own.channels for own in pictures)]
        if not self.channels:
            raise ValueError("The images have no channel in common, so their cells cannot be compared.")
        self._is_colour, nuclear = is_colour_picture(self.channels), nuclear_channels(self.channels)
        self._nuclear, self._markers = nuclear[:1], [name for name in self.channels if name not in nuclear]
        self._limits = contrast_limits(pictures, self.channels)
        self._measured = [name for name in self._markers if name in table.var_names and is_ours(table)]
        self._scores = np.zeros((table.n_obs, 0), np.float32)
        if self._measured and not self._is_colour:
            means = marker_means(table)[:, table.var_names.get_indexer(self._measured)]
            sample = pd.DataFrame(means[:: 1 + len(means) // SAMPLED_CELLS])
            spread = sample.std().where(lambda own: own > 0).to_numpy(np.float32)
            self._scores = np.nan_to_num((means - sample.median().to_numpy(np.float32)) / spread)
            # The sampled tiles may hold no cell of a rare type, and their noise must not pass for its marker.
            for name, bright in zip(self._measured, sample.quantile(0.999).fillna(-np.inf), strict=True):
                self._limits[name][1] = max(self._limits[name][1], bright)

    def describe(self) -> Json:
        """Give the images, the channels with their limits, and for a small panel the `fixed` colours of all."""
        shown = Composite.of(self.channels if self._is_colour else self._mix(self._markers, MOST_MARKERS), self._limits)
        limits = self._limits | dict(zip(shown.channels, shown.limits.T, strict=True))
        fixed = None if len(self._measured) > MOST_MARKERS else list(zip(shown.channels, shown.colors, strict=True))
        return {
            "images": [{"name": own.image.key, "shape": own.image.shape} for own in self.images],
            "channels": [{"name": name, "limits": limits[name].astype(float).tolist()} for name in self.channels],
            "fixed": fixed,
            "nuclear": [(name, NUCLEAR_COLOR) for name in self._nuclear],
            "palette": MARKER_COLORS,
            "isColour": self._is_colour,
            "isLight": shown.is_light,
        }

    def strongest(self, rows: Sequence[int] | np.ndarray) -> pd.Series:
        """Give the markers that stand out most in these cells, in standard deviations above the typical cell."""
        scores = np.median(self._scores[rows], axis=0).astype(float)
        return pd.Series(scores, self._measured[: len(scores)]).nlargest(_STRIP)

    def cut(
        self, rows: Sequence[int], channels: Sequence[str], telling: pd.Series, is_small: bool = False
    ) -> list[Json]:
        """Cut out cells in these channels, and in those that `telling`, from `strongest`, suggests."""
        mix = self._mix(standing_out(telling), _MIXED)
        names = list(dict.fromkeys([*(channels or mix), *(() if is_small else (*mix, *telling.index))]))
        side, view = _SMALL if is_small else _LARGE
        cutouts = cut_out(self._sdata, self.images, rows, names, _FINER * side, view)
        return [{"mix": mix, **_packed_cutout(own, names)} for own in cutouts]

    def _mix(self, markers: Sequence[str], most: int) -> list[str]:
        return [*self._nuclear, *markers[:most]] or self.channels[:1]


def _packed_cutout(cutout: Cutout, names: Sequence[str]) -> Json:
    values = cutout.values[_FINER // 2 :: _FINER, _FINER // 2 :: _FINER]
    return {
        "side": len(values),
        "planes": [(name, packed(values[..., index], "<f4")) for index, name in enumerate(names)],
        "outline": packed(np.flatnonzero(cutout.outline), "<i4"),
        "outlineSide": len(cutout.outline),
    }
