"""The Python code that does what the app does."""

from collections.abc import Collection
from pathlib import Path

from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs


def script(options: Options, outputs: Outputs, steps: Collection[str], is_gated: bool) -> str:
    """Write the calls of these steps with these options. `is_gated` tells whether any marker rule applies."""

    def call(function: str, *arguments: object, used: str = "", on: str | None = "sdata", **more: object) -> str:
        given = {name: getattr(options, name) for name in used.split()}
        named = {name: value for name, value in given.items() if value != getattr(Options, name)} | more
        parts = [on, *map(_literal, arguments), *(f"{name}={_literal(value)}" for name, value in named.items())]
        return f"ss.{function}({', '.join(filter(None, parts))})"

    if "read" not in steps:
        reading = call("io.read", outputs.store, on=None)
    elif options.cycles:
        reading = call("io.read_cycles", options.source, used="panel pattern pixel_size", on=None)
    else:
        reading = call("io.read_images", options.source, used="pixel_size channel_names", on=None)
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
    lines = [
        "import sandi_sc as ss\n",
        f"sdata = {reading}",
        *(line for step, own in calls.items() if step in steps for line in own),
        "\n# In a notebook, label cells here with ss.annotate(sdata).",
        call("tl.classify") + "\n",
        "# The app's own store, with your labels, is not replaced unless you add overwrite=True." * ("read" in steps),
        call("io.write", outputs.store),
        call("io.write_csv", outputs.sheets["cells"]),
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _literal(value: object) -> str:
    return repr(str(value) if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value)
