import pytest
from browsing import CHROMIUM, chromium, new_page

import sandi_sc as ss


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("There is no Chromium on PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that fails its test if a script throws, or if it asks another computer for anything."""
    page, faults = new_page(browser), []
    page.on("pageerror", lambda error: faults.append(error) if "/static/" not in (error.stack or "") else None)
    page.on(
        "request", lambda own: faults.append(own.url) if "://127.0.0.1:" not in own.url and "://" in own.url else None
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture
def store(embedded, tmp_path):
    ss.io.write(embedded, tmp_path / "cells.zarr")
    return tmp_path / "cells.zarr"
