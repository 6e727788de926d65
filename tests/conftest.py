import os
import signal
from pathlib import Path

import hypothesis
import pytest
from slides import copy_of, some_references

import sandi_sc as ss

os.environ["SANDI_SC_QUIET"] = "1"
os.environ["MPLBACKEND"] = "agg"
# A shell's background job ignores Ctrl-C, and so would the processes that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public data sets are not here; set SANDI_SC_DATA.")
    return folder


@pytest.fixture(scope="session")
def embedded_once():
    sdata = ss.datasets.tissue(3, size=384, rng=11)
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, epochs=4)
    return sdata


@pytest.fixture
def embedded(embedded_once):
    """Three simulated slides with a briefly trained default embedding."""
    return copy_of(embedded_once)


@pytest.fixture
def classified(embedded):
    """The same, phenotyped from five references a type."""
    ss.tl.set_references(embedded, some_references(embedded["sandi"], 5))
    ss.tl.classify(embedded)
    return embedded
