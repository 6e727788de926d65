"""The Python code that does what the app does."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from spatialdata import SpatialData

from sandi_sc._elements.notes import KEY
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.table import PIXEL_POSITIONS
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs


class Saved(NamedTuple):
    """What the store on disk holds, which is all that the code can read."""

    has_labels: bool = False
    types: int = 0
    is_gated: bool = False

    @classmethod
    def of(cls, sdata: SpatialData | None) -> "Saved":
        """Describe an object that was just read or written."""
        if sdata is None or KEY not in sdata.tables:
            return cls()
        references = get_references(table := sdata.tables[KEY])
        return cls(bool((references["source"] == PERSON).any()), references["label"].nunique(), "gate" in table.obs)


def script(options: Options, outputs: Outputs, steps: Collection[str], is_gated: bool, saved: Saved) -> str:
    """Write the calls of these steps with these options. `is_gated` tells whether any marker rule applies."""

    def call(function: str, *arguments: object, used: str = "", on: str | None = "sdata", **more: object) -> str:
        named = {name: getattr(options, name) for name in options.given(*used.split())} | more
        parts = [on, *map(_literal, arguments), *(f"{name}={_literal(value)}" for name, value in named.items())]
        return f"ss.{function}({', '.join(filter(None, parts))})"

    if "read" not in steps:
        reading = call("io.read", outputs.store, on=None)
    elif options.cycles:
        reading = call("io.read_cycles", options.source, used="panel pattern pixel_size", on=None)
    else:
        reading = call("io.read_images", options.source, used="pixel_size channel_names z time", on=None)
    given_cells = [call(f"io.add_{name}", path) for name in ("masks", "points") if (path := getattr(options, name))]
    calls = {
        "register": [call("im.register", used="reference_cycle")],
        "read": [call("io.add_metadata", options.metadata)] if options.metadata else [],
        "cells": given_cells or [call("im.segment", used="nucleus membrane positive_only diameter model")],
        "quantify": [call("im.quantify")],
        "gate": [call("tl.gate", used="rules", as_references=options.phenotypes)] if is_gated else [],
        "embed": [call("tl.embed")],
        "cluster": [call("tl.cluster")],
    }
    labels = [
        "\n# Your labels, as last saved into the app's store.",
        f"saved = {call('io.read', outputs.store, on=None)}[{KEY!r}]",
        f"places = [table.obsm[{PIXEL_POSITIONS!r}].round(2).tolist() for table in (saved, sdata[{KEY!r}])]",
        "assert places[0] == places[1], 'The labels are of other cells. Run the steps in the app first.'",
        f"ss.tl.set_references(sdata, saved.obs.query({f'reference_source == {PERSON!r}'!r})['reference_label'])",
    ]
    has_types = saved.types > 1 or (is_gated and options.phenotypes and not saved.is_gated)
    # Code that starts from the files must not replace the store that holds the labels.
    written = Outputs.at(outputs.beside("from_python")) if "read" in steps else outputs
    lines = [
        "import sandi_sc as ss\n",
        f"sdata = {reading}",
        *(line for step, own in calls.items() if step in steps for line in own),
        *(labels if saved.has_labels and "read" in steps else []),
        "\n# In a notebook, label cells here with ss.annotate(sdata).",
        call("tl.classify") + "\n" if has_types else f"# With labels of two types: {call('tl.classify')}\n",
        call("io.write", written.store),
        call("io.write_csv", written.sheets["cells"]),
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _literal(value: object) -> str:
    return repr(str(value) if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value)
