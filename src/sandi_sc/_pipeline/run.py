"""Running the steps, saving after each, and taking up a run where it stopped."""

import warnings
from collections.abc import Callable

from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.journal import JOURNAL, Journal
from sandi_sc._elements.notes import get_notes, get_shared, keys_with_role, set_notes, set_shared
from sandi_sc._elements.references import all_references, set_waiting
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.steps import drop_dependents, get_step
from sandi_sc._messages import SandiWarning, listing, warn
from sandi_sc._pipeline.companions import unused_companions
from sandi_sc._pipeline.dots import DOTS, withdraw_dots
from sandi_sc._pipeline.exports import check_exports, export, is_exported, remove_outdated_exports, why_not_exportable
from sandi_sc._pipeline.fingerprints import STATE, digest, fingerprint
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs
from sandi_sc._pipeline.step_warnings import keep_warnings, overheard, repeat_warnings
from sandi_sc._pipeline.steps import READ_OPTIONS, Step, check_input, read, resolved, steps
from sandi_sc._swap import recover_folder
from sandi_sc.io._store import read_as_saved

# Told a step's name and "started", "done", "reused" or "skipped: <reason>".
Listener = Callable[[str, str], None]

# Quicker to run again than to save.
_QUICK_STEPS = ("references", "gate", "classify")


def run(
    options: Options,
    outputs: Outputs,
    *,
    overwrite: bool = False,
    until: str | None = None,
    tell: Listener = lambda *_: None,
) -> SpatialData:
    """Take the input to a store, CSV files and exports, reusing what the same inputs and options have made there.

    With `overwrite`, whatever is there is replaced. Without it, only an earlier run's results are, and the references
    that people gave in them are kept. The step named by `until` is the last to run.
    """
    options = resolved(options)
    check_exports(options, outputs, overwrite)
    prints = _fingerprints(options, fingerprint(options, READ_OPTIONS))
    earlier = None if overwrite else _earlier_run(outputs)
    is_unsaved = earlier is not None and Journal(earlier).restore() > 0
    if earlier is not None and get_shared(earlier, STATE)["read"] == [prints["read"]] and _has_input(earlier, options):
        sdata = earlier
        repeat_warnings(sdata, "read")
        tell("read", "reused")
    else:
        tell("read", "started")
        with overheard() as heard:
            for hint in unused_companions(options):
                warn(hint)
            sdata = read(options)
        keep_warnings(sdata, "read", heard)
        set_shared(sdata, STATE, {"read": [prints["read"]]})
        if earlier is not None:
            _carry_references(earlier, sdata)
        tell("read", "done")
    check_input(sdata, options)
    wanted = steps(options)
    if until is not None:
        wanted = wanted[: [step.name for step in wanted].index(until) + 1]
    with warnings.catch_warnings():
        # Whatever a step drops is made again by a later one.
        warnings.filterwarnings("ignore", "(?s).*were dropped, as ", SandiWarning)
        if options.references is None:
            is_unsaved |= withdraw_dots(sdata)
            keep_warnings(sdata, "references", [])
        for step in wanted:
            if get_shared(sdata, STATE).get(step.name) == [prints[step.name], digest(step.trace(sdata))]:
                repeat_warnings(sdata, step.name)
                tell(step.name, "reused")
                continue
            tell(step.name, "started")
            reason = run_step(step, sdata, options)
            is_unsaved |= _record(sdata, step, options, prints[step.name], is_skipped=bool(reason))
            if is_unsaved and step.name not in _QUICK_STEPS:
                _save(sdata, options, outputs)
                is_unsaved = False
            tell(step.name, f"skipped: {reason}" if reason else "done")
    if is_unsaved:
        _save(sdata, options, outputs)
    outputs.write_sheets(sdata)
    _write_exports(sdata, options, outputs, tell)
    return sdata


def run_step(step: Step, sdata: SpatialData, options: Options) -> str | None:
    """Run a step and keep its warnings, or give the reason why it was skipped."""
    with overheard() as heard:
        reason = step.run(sdata, options)
    # What was dropped is news only at the time.
    keep_warnings(sdata, step.name, [text for text in heard if "were dropped, as " not in text])
    return reason


def has_outdated_steps(sdata: SpatialData, options: Options) -> bool:
    """Tell whether a step after `read` last ran with other options, as when a run was stopped before it."""
    if (state := get_shared(sdata, STATE)) is None:
        return False
    prints = _fingerprints(resolved(options), state["read"][0])
    return any(name in state and state[name][0] != own for name, own in prints.items())


def write_report(sdata: SpatialData, outputs: Outputs, title: str, tell: Listener) -> None:
    """Write the report of a finished run."""
    tell("report", "started")
    ss.report(sdata, outputs.report, title=title)
    tell("report", "done")


def _fingerprints(options: Options, of_input: str) -> dict[str, str]:
    prints = {"read": of_input}
    for step in steps(options):
        prints[step.name] = fingerprint(options, step.options, [prints[name] for name in step.after or ["read"]])
    return prints


def _save(sdata: SpatialData, options: Options, outputs: Outputs) -> None:
    outputs.remove_sheets()
    ss.io.write(sdata, outputs.store, overwrite=True)
    remove_outdated_exports(sdata, outputs, options.exports)


def _write_exports(sdata: SpatialData, options: Options, outputs: Outputs, tell: Listener) -> None:
    remove_outdated_exports(sdata, outputs, options.exports)
    for kind in dict.fromkeys(options.exports):
        if is_exported(kind, outputs):
            tell(kind, "reused")
        elif reason := why_not_exportable(kind, sdata):
            tell(kind, f"skipped: {reason}")
        else:
            tell(kind, "started")
            export(kind, sdata, outputs)
            tell(kind, "done")


def _earlier_run(outputs: Outputs) -> SpatialData | None:
    recover_folder(outputs.store)
    taken = [path for path in (outputs.store, outputs.report, *outputs.sheets.values()) if path.exists()]
    earlier = read_as_saved(outputs.store) if (outputs.store / "zarr.json").exists() else None
    if taken and (earlier is None or get_shared(earlier, STATE) is None):
        raise FileExistsError(
            f"{outputs.store.parent} holds {listing(path.name for path in taken)}, which no earlier run made. Choose "
            "another place for the results, or allow replacing with `overwrite`."
        )
    return earlier


def _has_input(sdata: SpatialData, options: Options) -> bool:
    """Tell whether the store still has every image that was read."""
    role = "cycle" if options.cycles else "image"
    return keys_with_role(sdata, role) == [
        key for key, own in get_shared(sdata, "elements").items() if own.get("role") == role
    ]


def _carry_references(earlier: SpatialData, sdata: SpatialData) -> None:
    for name in (JOURNAL, DOTS):
        set_shared(sdata, name, get_shared(earlier, name))
    if len(listed := all_references(earlier)):
        set_waiting(sdata, listed.assign(cell=""))
        # Their positions are on the grid of that cycle, from which `register` moves them.
        for key in listed["image"].unique():
            if (cycle := get_notes(earlier, key).get("reference_cycle")) is not None:
                set_notes(sdata, key, reference_cycle=cycle)


def _record(sdata: SpatialData, step: Step, options: Options, made_from: str, is_skipped: bool) -> bool:
    """Note that a step has run and that those after it have not. Tell whether the object's results have changed."""
    table = own_table(sdata)
    leftover = get_step(table, step.name) if is_skipped and table is not None else None
    if leftover is not None:
        drop_dependents(table, leftover["writes"], f"`{step.name}` was skipped")
    outdated = {step.name}
    for later in steps(options):
        outdated |= {later.name} if outdated & set(later.after) else set()
    state = {name: entry for name, entry in get_shared(sdata, STATE).items() if name not in outdated}
    # A skipped step is asked again next time, as people may have given references since.
    set_shared(sdata, STATE, state if is_skipped else {**state, step.name: [made_from, digest(step.trace(sdata))]})
    return not is_skipped or leftover is not None
