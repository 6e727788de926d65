import weakref
from collections import Counter
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandi_sc._tiles import TILE_SIZE, Box, Job, gather, grid, lazy, stream, streaming

PIXELS = np.random.default_rng(0).integers(0, 1000, (2, 40, 50))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 39)] * 2, *[st.integers(1, 30)] * 2), max_size=12), st.integers(7, 50))
def test_results_are_those_of_plain_slicing_in_the_jobs_order(places, chunk):
    array = da.from_array(PIXELS, chunks=(1, chunk, chunk)) + 1
    boxes = [Box(top, left, top + height, left + width).clipped(PIXELS.shape) for top, left, height, width in places]
    jobs = [Job(np.array, [(array, box)]) for box in boxes]
    for run in (gather, stream):
        for box, result in zip(boxes, run(jobs, ""), strict=True):
            np.testing.assert_array_equal(result, PIXELS[(..., *box.slices)] + 1)


class Decoder:
    """Makes chunks that take no memory, and counts how often each is made and how many are alive at once."""

    def __init__(self):
        self.decoded, self.alive, self.most_alive = Counter(), [], 0

    def __call__(self, box):
        self.decoded[box] += 1
        chunk = np.broadcast_to(np.uint8(1), box.shape)
        self.alive = [own for own in self.alive if own() is not None] + [weakref.ref(chunk)]
        self.most_alive = max(self.most_alive, len(self.alive))
        return chunk


@pytest.mark.parametrize("columns", [4, 24])
def test_tiles_with_margins_decode_each_chunk_about_once_and_hold_few_however_wide_the_slide(monkeypatch, columns):
    monkeypatch.setattr(streaming, "_GROUP_BYTES", 11 * 4 * TILE_SIZE**2)
    decoder, shape = Decoder(), (8 * TILE_SIZE, columns * TILE_SIZE)
    array = lazy(lambda box: Job(partial(decoder, box), []), shape, np.uint8)
    boxes = [Box(box.top - 20, box.left - 20, box.bottom, box.right).clipped(shape) for box in grid(shape)]
    with dask.config.set(scheduler="synchronous"):
        assert gather([Job(np.shape, [(array, box)]) for box in boxes], "") == [box.shape for box in boxes]
    assert decoder.decoded.total() <= (1 if columns == 4 else 1.1) * len(boxes)
    assert decoder.most_alive < 24
