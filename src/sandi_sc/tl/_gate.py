"""Naming cells by marker rules."""

import json
import numbers
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.names import one_spelling
from sandi_sc._elements.references import PERSON, get_references, named_types, put_references
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.steps import check_writable, get_step, record_step
from sandi_sc._elements.table import UNASSIGNED, get_table, is_ours, obs_column
from sandi_sc._messages import listing, warn
from sandi_sc._profiling.gates import Gated, gate_cells
from sandi_sc._profiling.rule_sheets import Rules, read_rules
from sandi_sc._profiling.rules import IMMUNE_RULES, Rule, find_marker, immune_rules, parse_rules, spell
from sandi_sc._profiling.thresholds import cut_at, find_cuts
from sandi_sc.tl._population import cells_to_fit, named_cells

OTHER = "Other"
_REFERENCES_A_TYPE = 50
_FEWEST_REFERENCES = 3


def gate(
    data: SpatialData | AnnData,
    rules: Rules | None = None,
    *,
    thresholds: Mapping[str, float] | None = None,
    library_key: str | None = None,
    as_references: bool = False,
    key_added: str = "gate",
    table_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Name the cells that meet marker rules, with a threshold found for each marker.

    A rule gives way to one that adds terms to it, as `CD3+ CD4+` does to `CD3+ CD4+ FOXP3+`. Among other rules that a
    cell meets, the one with the strongest signal wins.

    Parameters
    ----------
    rules
        A dict such as `{"Treg": "CD3+ CD4+ FOXP3+", "Macrophage": "CD68|CD163+ CD3-"}`; the same as lines
        `Treg: CD3+ CD4+ FOXP3+`, in a string or a `.txt` file; or a sheet with the columns `phenotype` and `rule`, or
        with `phenotype` and a column of + and - for each marker. By default, those of `ss.tl.IMMUNE_RULES` that the
        panel allows.
    thresholds
        Values of `X`, by marker, above which a cell is positive. They replace the automatic ones, which
        `ss.tl.gate_thresholds` shows.
    library_key
        The column of `obs` whose groups get automatic thresholds of their own; `specimen` in our table.
    as_references
        Also make up to 50 confidently gated cells of each type references for `ss.tl.classify`, and call those that
        clearly meet no rule `Other`. A person's references stay as they are.
    rng
        The seed for choosing those cells.

    Returns
    -------
    Writes, and removes the references of an earlier gate:

    - `obs["gate"]`: the rule's name, or `Unassigned` where no rule is met or a marker that would decide is NaN. Cells
      in excluded areas have no say in the thresholds, and are called `Excluded`.
    - `obs["gate_confident"]`: whether the cell lies well clear of every threshold that matters to it.
    - With `as_references`, the columns of `set_references`.
    """
    table = get_table(data, table_key)
    included, markers = cells_to_fit(table), list(map(str, table.var_names))
    means = np.where(included[:, None], marker_means(table), np.nan)
    parsed = _parsed(rules, markers)
    fields = [f"obs/{key_added}", f"obs/{key_added}_confident"]
    check_writable(table, fields)
    library_key = library_key or ("specimen" if is_ours(table) and "specimen" in table.obs else None)
    groups, libraries = _libraries(table, library_key)
    columns = sorted({column for rule in parsed.values() for term in rule for column in term.columns})
    given = _given(thresholds or {}, markers, columns)
    cuts = {
        i: [cut_at(means[:, i], given[i])] * len(libraries) if i in given else find_cuts(means[:, i], groups)
        for i in columns
    }
    gated = gate_cells(means, groups, cuts, list(parsed.values()))
    if unsplit := [markers[i] for i, own in cuts.items() if not own[0].is_split]:
        warn(
            f"The cells do not fall into a negative and a positive group for {listing(unsplit, 20)}, so all but far "
            "outliers count as negative. If that is wrong, give `thresholds`."
        )

    source = _step(key_added)
    _set_references(table, source, _chosen(gated, list(parsed), rng) if as_references else {})
    column = named_cells(gated.choice, [*parsed, UNASSIGNED], included)
    found = {
        "library": np.array(libraries, str),
        "marker": np.array([markers[i] for i in columns], str),
        "threshold": np.array([[cut.threshold for cut in cuts[i]] for i in columns]),
    }
    parameters = {
        "rules": {name: spell(rule, markers) for name, rule in parsed.items()},
        "thresholds": {markers[i]: value for i, value in given.items()},
        "library_key": library_key,
        "as_references": as_references,
        "rng": rng,
    }
    values = dict(zip(fields, (column, gated.is_confident), strict=True))
    record_step(table, source, parameters, values, reads=["X", "obs/excluded"], fitted={"thresholds": found})
    drop_stale_copies(data)


def gate_thresholds(data: SpatialData | AnnData, key: str = "gate", *, table_key: str | None = None) -> pd.DataFrame:
    """Give the thresholds behind a column of gates.

    Parameters
    ----------
    key
        The column that `gate` wrote.

    Returns
    -------
    A row for each marker and a column for each specimen, in units of `X`. Nothing is written.
    """
    record = get_step(get_table(data, table_key), _step(key))
    if record is None:
        raise KeyError(f"There is no gate {key!r}. Run `ss.tl.gate` first.")
    found = record["thresholds"]
    return pd.DataFrame(found["threshold"], pd.Index(list(found["marker"]), name="marker"), list(found["library"]))


def scarce_types(table: AnnData, known: Iterable[str]) -> np.ndarray:
    """Name the cells of types, beyond the `known` ones, that were too scarce to be among a gate's references."""
    references, names = get_references(table), np.full(table.n_obs, None, object)
    taught = {label.casefold() for label in known}
    for source in references["source"].dropna().unique():
        if record := get_step(table, source):
            gates, is_confident = (table.obs.get(field.removeprefix("obs/")) for field in record["writes"])
            if gates is None or is_confident is None:
                continue
            counts = gates[is_confident].value_counts()
            for name in json.loads(record["parameters"]["rules"]):
                if counts.get(name, 0) < _FEWEST_REFERENCES and name.casefold() not in taught:
                    names[(gates == name) & references["label"].isna()] = name
    return names


def _step(key: str) -> str:
    return key if key == "gate" else f"gate_{key}"


def _libraries(table: AnnData, library_key: str | None) -> tuple[np.ndarray, list[str]]:
    """Give each cell's group, numbered from 0, and the groups' names."""
    if library_key is None:
        return np.zeros(table.n_obs, int), ["all"]
    groups, names = pd.factorize(obs_column(table, library_key, "library_key"), use_na_sentinel=False)
    return groups, list(map(str, names))


def _parsed(rules: Rules | None, markers: Sequence[str]) -> dict[str, Rule]:
    if rules is None or rules is IMMUNE_RULES:
        if not (parsed := immune_rules(markers)):
            raise ValueError(f"No shipped rule can be met with the markers {listing(markers, 60)}. Give `rules`.")
        return parsed
    parsed = parse_rules(read_rules(rules), markers)
    if UNASSIGNED in parsed:
        raise ValueError(f"{UNASSIGNED!r} is the name for cells that meet no rule. Choose another.")
    return parsed


def _given(thresholds: Mapping[str, float], markers: Sequence[str], columns: Sequence[int]) -> dict[int, float]:
    given: dict[int, float] = {}
    for name, value in thresholds.items():
        if (column := find_marker(name, markers)) is None or column not in columns:
            raise KeyError(
                f"`thresholds` names {name!r}, but the rules use {listing((markers[i] for i in columns), 60)}."
            )
        if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
            raise ValueError(f"The threshold of {name!r} must be a number, not {value!r}.")
        given[column] = float(value)
    return given


def _chosen(gated: Gated, names: Sequence[str], rng: int | np.random.Generator | None) -> dict[int, str]:
    """Draw each type's references at random, so that they show its variety and not only its brightest cells."""
    generator = np.random.default_rng(rng)
    labels = pd.Categorical([*names, OTHER])[gated.choice]
    chosen: dict[int, str] = {}
    scarce = []
    for name in dict.fromkeys([*names, OTHER]):
        rows = np.flatnonzero(gated.is_confident & (labels == name))
        if len(rows) >= _FEWEST_REFERENCES:
            chosen |= dict.fromkeys(generator.permutation(rows)[:_REFERENCES_A_TYPE].tolist(), name)
        elif name in names and (labels == name).any():
            scarce.append(name)
    if scarce:
        warn(f"There are too few confidently gated cells of {listing(scarce)} to serve as references; label some.")
    return chosen


def _set_references(table: AnnData, source: str, chosen: Mapping[int, str]) -> None:
    references = get_references(table)
    earlier = (references["source"] == source).to_numpy()
    if chosen or earlier.any():
        references.loc[earlier] = None
        is_persons = (references["source"] == PERSON).to_numpy()
        rows = [row for row in chosen if not is_persons[row]]
        labels = one_spelling(pd.Series([chosen[row] for row in rows], dtype=object), named_types(references))
        references.iloc[rows, 0], references.iloc[rows, 1] = labels.to_numpy(), source
        put_references(table, references)
