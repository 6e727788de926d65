"""Putting the page together."""

import re
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined
from spatialdata import SpatialData

import sandi_sc
from sandi_sc._elements.notes import KEY, get_shared
from sandi_sc._elements.references import all_references
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.steps import get_step
from sandi_sc._elements.table import get_table
from sandi_sc._files import PathLike, replacing
from sandi_sc._messages import listing, progress
from sandi_sc._report import cells, images, methods, space
from sandi_sc._report.blocks import Section
from sandi_sc.tl._population import open_population

# Where a run keeps a step's warnings: in the step's record in the table or, by step, in `attrs["sandi"]`.
WARNINGS = "warnings"
_STEPS_OF = {
    "Data": ("read",),
    "Registration": ("register",),
    "Cells": ("references", "cells", "quantify"),
    "Gates": ("gate",),
    "Phenotypes": ("embed", "classify"),
    "Clusters": ("cluster",),
}
# Warnings of what the sections find out for themselves.
_CHECKED_HERE = re.compile(
    "^Alignment failed|showed too little to be matched|^No background was subtracted|^No cells were found"
    "|^There are no cells in|only NaN pixels|^The cells form no separate groups|^Some cells are over"
)


def report(
    sdata: SpatialData,
    path: PathLike,
    *,
    title: str = "sandi_sc report",
    cluster_key: str | None = None,
    table_key: str | None = None,
) -> None:
    """Write one HTML page about every step that has run, with the problems first.

    The page holds its own pictures and tables, runs no script and loads nothing, so it can be sent as it is.

    Parameters
    ----------
    path
        The file, ending in `.html`. An earlier one is replaced once the new one is whole.
    cluster_key
        The column of types; by default `phenotype`, or `gate` if there is only that.

    Returns
    -------
    Nothing. Writes the file, and notes the types' colours in the table's `uns`, as the figures do.
    """
    get_shared(sdata, "elements")
    if not str(path).lower().endswith((".html", ".htm")):
        raise ValueError(f"The report is a web page, so its name must end in .html, unlike {str(path)!r}.")
    has_table = table_key is not None or cluster_key is not None or KEY in sdata.tables or len(sdata.tables) == 1
    table = get_table(sdata, table_key) if has_table else None
    if table is None and not sdata.images:
        raise ValueError("There is nothing to report on. Start with `ss.io.read_images`, or give `table_key`.")
    cluster_key = cluster_key or next(
        (key for key in ("phenotype", "gate") if table is not None and key in table.obs), None
    )
    population = None if cluster_key is None else open_population(sdata, cluster_key, None, table_key)
    parts = {
        "Data": lambda section: images.describe_data(section, sdata, table),
        "Registration": lambda section: images.describe_registration(section, sdata),
        "Cells": lambda section: images.describe_cells(section, sdata),
        "Gates": lambda section: cells.describe_gates(section, table),
        "Phenotypes": lambda section: cells.describe_phenotypes(section, population, table_key),
        "Clusters": lambda section: cells.describe_clusters(section, table, cluster_key),
        "Space": lambda section: space.describe_space(section, population, table_key),
        "Methods": lambda section: methods.describe_methods(section, sdata, table, population),
    }
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    with replacing(path) as scratch:
        # A place that cannot be written to should be known before the work is done.
        scratch.touch()
        sections = [Section(name) for name in parts]
        for section in progress(sections, "Writing the report"):
            parts[section.title](section)
            given = [text for step in _STEPS_OF.get(section.title, ()) for text in warnings_of(sdata, step)]
            section.problems += [text for text in given if not _CHECKED_HERE.search(text)]
        page = templates.get_template("page.html").render(
            title=title,
            version=sandi_sc.__version__,
            date=date.today().isoformat(),
            sections=[section for section in sections if section.blocks or section.problems],
        )
        scratch.write_text(page, encoding="utf-8", errors="replace")


def warnings_of(sdata: SpatialData, step: str) -> list[str]:
    """Give what a run's step warned of, as far as it still holds."""
    table = own_table(sdata)
    record = {} if table is None else get_step(table, step) or {}
    kept = map(str, [*get_shared(sdata, WARNINGS, {}).get(step, ()), *record.get(WARNINGS, ())])
    # References change without `quantify` running again, so those with no cell are counted anew.
    given = [text for text in kept if "references lie on no cell" not in text]
    if step == "quantify" and record and len(lost := (listed := all_references(sdata)).query("cell == ''")):
        places = (f"{own.label} on {own.image} at x = {own.x:.0f}, y = {own.y:.0f}" for own in lost.itertuples())
        given.append(
            f"{len(lost):,} of {len(listed):,} references lie on no cell, or on one with another label: "
            f"{listing(places, 3)}."
        )
    return given
