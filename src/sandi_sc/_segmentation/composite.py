"""The nuclear stain of a false-colour picture, in which cyan and magenta markers add to its blue."""

import dask.array as da
import numpy as np

from sandi_sc._segmentation.field import survey

_FEWEST_PIXELS = 50


def pure_blue(pixels: da.Array) -> da.Array:
    """Give `(1, y, x)` blue less the share that comes with red and with green, from lazy red, green and blue.

    That share is the little blue that is left where a colour is strong, so it is 0 for independent channels.
    """
    sample = survey([(pixels, None)])[0].reshape(3, -1)
    red, green, blue = sample[:, np.isfinite(sample).all(axis=0)]
    result = pixels[2:].astype(np.float32)
    for plane, own, other in ((pixels[:1], red, green), (pixels[1:2], green, red)):
        strong = (own > np.percentile(own, 80)) & (own > 2 * other) if len(own) else own > 0
        if strong.sum() >= _FEWEST_PIXELS:
            result = result - np.float32(min(np.percentile(blue[strong] / own[strong], 25), 1)) * plane
    return da.maximum(result, 0)
