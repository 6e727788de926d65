"""The figures with which to check alignment and outlines."""

import base64
import io
import json
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._app.calls import Json, exposed
from sandi_sc._elements.cells import candidate_cells
from sandi_sc._elements.images import get_image, get_images
from sandi_sc.pl._canvas import offscreen
from sandi_sc.pl._registration import is_registered, recorded_shifts, worst_first
from sandi_sc.pl._tissue import Window, close_up


class Inspection:
    """Draws parts of an object's images."""

    def __init__(self, sdata: SpatialData) -> None:
        self._sdata = sdata

    @exposed
    def contents(self) -> Json:
        """List the images, and the moved cycles with the most suspect first."""
        images = get_images(self._sdata)
        shifts = worst_first(recorded_shifts(self._sdata)) if is_registered(self._sdata) else None
        return {
            "images": [
                {"name": own.key, "channels": own.channels, "hasCells": bool(candidate_cells(self._sdata, own))}
                for own in images
            ],
            "shifts": [] if shifts is None else json.loads(shifts.to_json(orient="records")),
        }

    @exposed
    def alignment(self, image: str, cycle: int, side: int, centre: Sequence[float] | None) -> Json:
        """Draw a cycle on the reference, before and after."""
        return self._drawn(image, side, centre, lambda own: ss.pl.registration(self._sdata, image, cycle, window=own))

    @exposed
    def outlines(self, image: str, channels: Sequence[str], side: int, centre: Sequence[float] | None) -> Json:
        """Draw the cells' outlines."""
        return self._drawn(
            image,
            side,
            centre,
            lambda own: ss.pl.segmentation(self._sdata, image, channels=channels or None, window=own),
        )

    def _drawn(self, key: str, side: int, centre: Sequence[float] | None, draw: Callable[[Window], Axes]) -> Json:
        """Draw the square around (x, y), moved onto the image, and tell where it lies."""
        image = get_image(self._sdata, key)
        if centre is None:
            box = close_up(self._sdata, image, side)
            centre = (box.left + box.right) / 2, (box.top + box.bottom) / 2
        size = np.minimum(side, image.shape[::-1])
        corner = np.clip(centre - size / 2, 0, image.shape[::-1] - size).astype(int)
        left, top, right, bottom = np.r_[corner, corner + size].tolist()
        picture = io.BytesIO()
        with offscreen():
            draw((left, top, right, bottom)).figure.savefig(picture, format="png", dpi=150)
        png = base64.b64encode(picture.getvalue()).decode()
        return {"png": png, "window": [left, top, right, bottom], "shape": image.shape}
