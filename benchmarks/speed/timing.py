"""What the speed benchmarks share."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor


def seconds(call, repeats=1):
    """Give the best wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def in_new_process(function, *arguments):
    """Call a function where nothing is imported yet, and where the peak of memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(title, frame):
    """Print a frame as a Markdown table, to about three digits."""

    def text(value):
        if isinstance(value, str) or value != value:
            return value if value == value else ""
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"

    rows = [[title, *frame.columns], ["---"] * (frame.shape[1] + 1)]
    rows += [[name, *map(text, values)] for name, *values in frame.itertuples()]
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)
