"""The `sandi-sc` command. The library is imported inside the commands, so that `--help` is instant."""

import inspect
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand, TyperGroup

import sandi_sc
from sandi_sc._app import MISSING_APP


class _BareFlags:
    """Leaves `<bool>` out of the help, where it would suggest that a flag takes a value."""

    def get_params(self, ctx: Any) -> Any:
        params = super().get_params(ctx)  # type: ignore[misc]
        for flag in (param for param in params if getattr(param, "is_flag", False)):
            flag.display_type_rich = lambda ctx: None
        return params


class _Command(_BareFlags, TyperCommand): ...


class _Group(_BareFlags, TyperGroup): ...


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_INPUT, _CELLS, _NAMES, _MACHINES = "Input", "Cells", "Phenotypes", "Machines"
# The library's messages name functions and arguments in backticks. These are their options here.
_OPTION_FOR = {
    "ss.io.add_masks": "--masks",
    "ss.io.add_points": "--points",
    "ss.io.read_cycles": "--cycles",
    "ss.io.read_images": "--plain",
    "ss.io.set_pixel_size": "--pixel-size",
    "exports": "--export",
    "label_key": "--reference-column",
    "overwrite=True": "--overwrite",
    "thresholds": "--threshold",
    "time": "--time",
}
_STEPS = ("register", "quantify", "gate", "embed", "classify", "cluster")


def _option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(sandi_sc.__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From multiplex tissue images to named cells."""


@app.command(cls=_Command)
def run(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A folder of raw cycles or of images, or one image.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the store, CSV files and report.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh, replacing the results in OUT.")] = False,
    export: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Also write geojson, images, masks, h5ad or phenotyper. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of every random choice.")] = 0,
    cycles: Annotated[
        bool | None, _option(_INPUT, "What INPUT holds; by default its names tell.", "--cycles/--plain")
    ] = None,
    panel: Annotated[Path | None, _option(_INPUT, "Cycles: a sheet of cycle, channel and marker.")] = None,
    pattern: Annotated[
        str | None, _option(_INPUT, "Cycles: how files are named, as 'c{cycle}_f{fov}_{channel}'.")
    ] = None,
    reference_cycle: Annotated[int | None, _option(_INPUT, "Cycles: the one that the others are moved onto.")] = None,
    channel_names: Annotated[Path | None, _option(_INPUT, "Plain images: a sheet with a column 'marker'.")] = None,
    by_marker: Annotated[
        bool | None,
        _option(_INPUT, "Plain images: whether a folder is one image, a file a marker.", "--by-marker/--by-image"),
    ] = None,
    z: Annotated[str | None, _option(_INPUT, "Plain images: a focal plane, from 0, or 'max' to project them.")] = None,
    time_point: Annotated[int | None, _option(_INPUT, "Plain images: a time point, from 0.", "--time")] = None,
    pixel_size: Annotated[float | None, _option(_INPUT, "µm a pixel, if the files do not say.")] = None,
    metadata: Annotated[Path | None, _option(_INPUT, "A sheet with a row for each image or specimen.")] = None,
    nucleus: Annotated[list[str] | None, _option(_CELLS, "A nuclear channel; by default found by name.")] = None,
    membrane: Annotated[list[str] | None, _option(_CELLS, "A membrane channel, for whole cells. Repeatable.")] = None,
    positive_only: Annotated[
        bool, _option(_CELLS, "Keep only cells with a membrane marker.", "--positive-only")
    ] = False,
    diameter: Annotated[float | None, _option(_CELLS, "A cell's width in pixels; by default estimated.")] = None,
    model: Annotated[Path | None, _option(_CELLS, "A segmenter saved from train_segmenter.")] = None,
    masks: Annotated[Path | None, _option(_CELLS, "Your own masks, in place of segmentation.")] = None,
    points: Annotated[Path | None, _option(_CELLS, "A sheet of image, x and y, in place of segmentation.")] = None,
    rules: Annotated[Path | None, _option(_NAMES, "Marker rules; by default those for common immune types.")] = None,
    threshold: Annotated[list[str] | None, _option(_NAMES, "Set one by hand, as CD3=450. Repeatable.")] = None,
    references: Annotated[Path | None, _option(_NAMES, "Named dots: GeoJSON, XML, a sheet, or a folder.")] = None,
    reference_column: Annotated[str | None, _option(_NAMES, "The column with the dots' names.")] = None,
    phenotyper: Annotated[
        Path | None, _option(_NAMES, "A file from --export phenotyper, in place of learning.")
    ] = None,
    phenotypes: Annotated[bool, _option(_NAMES, "Learn phenotypes from gated cells and references.")] = True,
    device: Annotated[
        str, _option(_MACHINES, "Where the networks run: auto (the default), cpu, cuda or mps.")
    ] = "auto",
    scheduler: Annotated[
        str | None, _option(_MACHINES, "A dask scheduler, as tcp://HOST:8786, whose workers take the tiles.")
    ] = None,
) -> None:
    """Align, segment, measure, name and cluster the cells. Run it again to resume, or to redo what options change."""
    thresholds, plane = dict(map(_threshold, threshold or [])), _plane(z)
    with _plain_messages(), ExitStack() as stack:
        if scheduler is not None:
            from sandi_sc._pipeline.cluster import on_cluster

            stack.enter_context(on_cluster(scheduler))
        from sandi_sc._messages import counted
        from sandi_sc._pipeline.options import Options
        from sandi_sc._pipeline.outputs import Outputs
        from sandi_sc._pipeline.run import run as run_pipeline
        from sandi_sc._pipeline.run import write_report

        options = Options(
            source,
            cycles=cycles,
            panel=panel,
            pattern=pattern,
            pixel_size=pixel_size,
            channel_names=channel_names,
            by_marker=by_marker,
            z=plane,
            time=time_point,
            metadata=metadata,
            reference_cycle=reference_cycle,
            masks=masks,
            points=points,
            nucleus=tuple(nucleus or ()),
            membrane=tuple(membrane or ()),
            positive_only=positive_only,
            diameter=diameter,
            model=model,
            rules=rules,
            thresholds=thresholds,
            references=references,
            label_key=reference_column,
            phenotyper=phenotyper,
            phenotypes=phenotypes,
            seed=seed,
            device=device,
            exports=tuple(export or ()),
        )
        outputs = Outputs.at(out)
        sdata = run_pipeline(options, outputs, overwrite=overwrite, tell=_Log())
        write_report(sdata, outputs, source.absolute().name, _Log())
    typer.echo(f"{counted(sdata.tables['sandi'].n_obs, 'cell')}, in {outputs.store} and {outputs.sheets['cells']}")
    typer.echo(f"The report is {outputs.report}")
    if export and outputs.exports.exists():
        typer.echo(f"The exports are in {outputs.exports}")


@app.command(cls=_Command)
def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder, or that of an earlier demo.")] = Path(
        "sandi_demo"
    ),
    size: Annotated[int, typer.Option(min=256, max=4096, help="The side of each of the two fields, in pixels.")] = 512,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the simulation and the run.")] = 0,
) -> None:
    """Simulate raw cycles, take them to phenotypes, and check those against the truth. Takes about a minute."""
    with _plain_messages():
        from sandi_sc._demo import demo as run_demo

        checks = run_demo(out, _Log(), size=size, seed=seed)
    typer.echo("Against the simulator's truth:")
    for check in checks:
        typer.echo(f"  {check.name:<38}{check.value:.3f}  {'ok' if check.is_good else 'WORSE THAN EXPECTED'}")
    typer.echo(f"The store, the CSV files, report.html and overview.png are in {out}")
    if not all(check.is_good for check in checks):
        raise typer.Exit(1)


@app.command("app", cls=_Command)
def open_app(
    path: Annotated[Path | None, typer.Argument(help="A folder of images, one image, or saved results.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; by default a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
) -> None:
    """Run the steps and label cells in your browser. Ctrl+C saves and stops."""
    with _plain_messages():
        if find_spec("tornado") is None:
            raise ValueError(MISSING_APP)
        from sandi_sc._app.server import serve

        serve(path, port, browser)


def _threshold(text: str) -> tuple[str, float]:
    marker, _, value = text.rpartition("=")
    try:
        return marker, float(value if marker else "")
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not like CD3=450.", param_hint="--threshold") from None


def _plane(text: str | None) -> int | Literal["max"] | None:
    if text is None or text.isdecimal():
        return None if text is None else int(text)
    if text != "max":
        raise typer.BadParameter(f"{text!r} is neither 'max' nor a focal plane, counted from 0.", param_hint="--z")
    return "max"


class _Log:
    """Prints a line for each step."""

    started = 0.0

    def __call__(self, step: str, state: str) -> None:
        if state == "started":
            self.started = time.monotonic()
        else:
            typer.echo(
                f"{step:<10} {_with_options(state)}"
                + f" in {time.monotonic() - self.started:.1f} s" * (state == "done")
            )


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show our warnings, and errors about the input, as sentences. `SANDI_SC_DEBUG` brings tracebacks back."""
    if os.environ.get("SANDI_SC_DEBUG"):
        yield
        return
    with warnings.catch_warnings():
        warnings.simplefilter("always", sandi_sc.SandiWarning)
        warnings.showwarning = _show_warning
        try:
            yield
        except (ValueError, KeyError, OSError) as error:
            _say("Error", error.args[0] if isinstance(error, KeyError) else error)
            raise typer.Exit(1) from error
        except MemoryError as error:
            _say("Error", "The computer ran out of memory. Close other programs, or work on fewer images.")
            raise typer.Exit(1) from error
        except KeyboardInterrupt:
            _say("Stopped", "Nothing is half-written. The same command resumes a run.")
            raise typer.Exit(130) from None


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, sandi_sc.SandiWarning):
        _say("Warning", message)


def _say(kind: str, message: object) -> None:
    typer.echo(f"{kind}: {_with_options(str(message))}", err=True)


def _with_options(text: str) -> str:
    return re.sub(r"`([A-Za-z_][^` ]*)`", _as_option, text)


def _as_option(found: re.Match[str]) -> str:
    """Give the option for a Python name, or say that there is none."""
    name, step = found[1], found[1].rpartition(".")[2]
    if name in _OPTION_FOR:
        return _OPTION_FOR[name]
    if name in inspect.signature(run).parameters:
        return f"--{name.replace('_', '-')}"
    return f"`{step}`" if step in _STEPS else f"{found[0]} (in Python)"
