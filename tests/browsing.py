"""Headless Chromium, the app as a process of its own, and the labelling screen as a user works it."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_FLAGS = ("gpu", "quic", "background-networking", "component-update", "sync")
# Only a failure waits this long.
PATIENCE_MS = 300_000


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--disable-{flag}" for flag in _FLAGS])
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser):
    page = browser.new_page(viewport={"width": 1440, "height": 860})
    page.set_default_timeout(PATIENCE_MS)
    return page


@contextmanager
def running_app(*arguments, cwd=None):
    """Yield the process of `sandi-sc app` and the address that it prints."""
    command = [
        sys.executable,
        "-c",
        "from sandi_sc._cli import app; app()",
        "app",
        "--no-browser",
        *map(str, arguments),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.kill()


def shown_cell(page):
    """Wait until a cell is ready to be labelled, and name it."""
    return page.wait_for_function("() => document.querySelector('.labelling')?.dataset.cell").json_value()


def press(page, key):
    """Press a key on the cell that is shown, wait for another, and name the first."""
    cell = shown_cell(page)
    page.keyboard.press(key)
    page.wait_for_function("old => (document.querySelector('.labelling').dataset.cell ?? old) !== old", arg=cell)
    return cell


def type_names(page):
    return page.locator(".type [data-type]").evaluate_all("rows => rows.map(row => row.dataset.type)")


def add_type(page, name):
    page.keyboard.press("n")
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    expect(page.get_by_label("New type")).to_have_value("")
    expect(page.locator(".labelling")).to_be_focused()
