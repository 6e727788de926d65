"""Self-supervised embeddings of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.images import ImageKey
from sandi_sc._elements.notes import get_shared
from sandi_sc._elements.placements import Placement, place_rows
from sandi_sc._elements.steps import check_writable, record_step
from sandi_sc._elements.table import Cells, cell_mask, counted_cells, get_table, obs_column
from sandi_sc._files import PathLike
from sandi_sc._messages import check_choice, check_count
from sandi_sc._nn.device import resolve_device
from sandi_sc._phenotyping import paper, recipe_default, recipe_paper
from sandi_sc._phenotyping.encoder import Encoder
from sandi_sc.tl._cohort import Located, locate
from sandi_sc.tl._fitted import EMBEDDING, record_of, step_name, stored

if TYPE_CHECKING:
    from sandi_sc.tl._phenotyper import Phenotyper

_FEWEST_TRAINING_CELLS = 5


def embed(
    sdata: SpatialData,
    recipe: str = "default",
    train_cells: Cells | None = None,
    encoder: "Phenotyper | PathLike | None" = None,
    batch_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    *,
    channels: Sequence[str] | None = None,
    epochs: int | None = None,
    device: str = "auto",
    image_key: ImageKey = None,
    table_key: str | None = None,
    key_added: str = EMBEDDING,
) -> None:
    """Learn, with no labels, a vector for each cell in which cells that look alike lie close together.

    Parameters
    ----------
    recipe
        `"default"` trains in seconds on any panel. `"paper"` is SANDI as published, and takes minutes.
    train_cells
        The cells to learn from, as a boolean mask over the table or obs names; all are embedded either way. Cells in
        excluded areas and those called `background` are never learnt from.
    encoder
        A `Phenotyper` or its file. Nothing is trained, and the cells are embedded into its space.
    batch_key
        A column of `obs` whose groups were stained apart. Each group's markers are scaled so that their positive
        cells are equally bright. Default recipe only.
    rng
        The seed; the same one gives the same result on the same machine.
    channels
        The markers to use; by default all in the table.
    epochs
        The length of training; by default 20 for the default recipe and 100 for the paper's.
    device
        `"auto"`, `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"`.
    image_key
        The images to embed; the cells of others get NaN, unless the same `encoder` has embedded them.

    Returns
    -------
    Writes `obsm["X_sandi"]` (NaN for a cell with a NaN marker), with the default recipe `obs["sharpness"]`, and the
    encoder and its training losses in `uns["sandi"]["embed"]`. What was computed from an earlier embedding is dropped.
    """
    get_shared(sdata, "elements")
    table = get_table(sdata, table_key)
    check_choice("recipe", recipe, ("default", "paper"))
    check_writable(table, [f"obsm/{key_added}"])
    parameters = {"recipe": recipe, "batch_key": batch_key, "rng": rng, "epochs": epochs}
    if encoder is not None:
        from sandi_sc.tl._phenotyper import Phenotyper

        if train_cells is not None or channels is not None or epochs is not None:
            raise ValueError(
                "With `encoder` nothing is trained, so `train_cells`, `channels` and `epochs` do not apply."
            )
        fitted = (encoder if isinstance(encoder, Phenotyper) else Phenotyper.load(encoder)).encoder
        fields = apply_encoder(sdata, table, fitted, batch_key, device, image_key, key_added)
        record_embedding(table, fitted, fields, {"batch_key": batch_key}, key_added)
        return drop_stale_copies(sdata)
    if epochs is not None:
        check_count("epochs", epochs)
    wanted = cell_mask(table, train_cells, "train_cells") & counted_cells(table)
    batches, target = _batch_numbers(table, batch_key, recipe), resolve_device(device)
    placements = place_rows(sdata, table, image_key)
    names = [channels] if isinstance(channels, str) else None if channels is None else list(channels)
    located = locate(sdata, table, placements, names, needs_means=recipe == "default")
    training = np.flatnonzero(wanted & located.usable)
    if len(training) < _FEWEST_TRAINING_CELLS:
        raise ValueError(
            f"There are {len(training)} cells to learn from; at least {_FEWEST_TRAINING_CELLS} are needed."
        )
    scale = _scale(located, training, recipe)
    cohort, generator, sharpness = located.cohort(scale, batches), np.random.default_rng(rng), None
    if recipe == "paper":
        fitted, history = recipe_paper.fit_encoder(cohort, training, generator, target, epochs)
        features = recipe_paper.encode(fitted, cohort, target)
    else:
        fitted, history, features, sharpness = recipe_default.fit_and_encode(
            cohort, training, _is_brightfield(placements), generator, target, epochs
        )
    fitted = replace(fitted, settings={**fitted.settings, "channels": list(located.channels), "diameter": scale})
    fields = _fields(table, cohort.rows, features, sharpness, key_added)
    parameters["training_cells"] = fitted.settings["training_cells"]
    record_embedding(table, fitted, fields, parameters, key_added, history)
    drop_stale_copies(sdata)


def apply_encoder(
    sdata: SpatialData,
    table: AnnData,
    encoder: Encoder,
    batch_key: str | None,
    device: str,
    image_key: ImageKey,
    key: str = EMBEDDING,
) -> dict[str, np.ndarray]:
    """Give the fields that embedding a table's cells with a fitted encoder would write."""
    recipe = encoder.settings["recipe"]
    batches, target = _batch_numbers(table, batch_key, recipe), resolve_device(device)
    placements = place_rows(sdata, table, image_key)
    located = locate(sdata, table, placements, encoder.settings["channels"], needs_means=recipe == "default")
    cohort = located.cohort(encoder.settings["diameter"], batches)
    if recipe == "paper":
        fields = _fields(table, cohort.rows, recipe_paper.encode(encoder, cohort, target), None, key)
    else:
        fields = _fields(table, cohort.rows, *recipe_default.encode(encoder, cohort, target), key)
    earlier = (record_of(table, f"obsm/{key}") or {}).get("arrays", {})
    if all(np.array_equal(array, earlier.get(name, ())) for name, array in encoder.arrays.items()):
        # The other images' cells are in this space already.
        others = np.setdiff1d(np.arange(table.n_obs), np.concatenate([own.rows for own in placements]))
        for field, values in fields.items():
            place, name = field.split("/")
            if name in getattr(table, place):
                values[others] = np.asarray(getattr(table, place)[name])[others]
    return fields


def record_embedding(
    table: AnnData,
    encoder: Encoder,
    fields: Mapping[str, np.ndarray],
    parameters: Mapping[str, Any],
    key: str = EMBEDDING,
    history: Mapping[str, list[float]] | None = None,
) -> None:
    """Write an embedding and its encoder to a table."""
    losses = {name: np.array((history or {}).get(name, []), float) for name in ("training", "validation")}
    fitted = {**stored(encoder.settings, encoder.arrays), "history": losses}
    reads = [f"obs/{parameters['batch_key']}"] if parameters.get("batch_key") else []
    # Patches that were sized in µm are wrong once the pixel size is corrected.
    reads += ["obs/area"] * (encoder.settings["diameter"]["µm"] is not None)
    parameters = {**parameters, "recipe": encoder.settings["recipe"]}
    record_step(table, step_name("embed", key), parameters, fields, reads=reads, fitted=fitted)


def _fields(
    table: AnnData, rows: np.ndarray, features: np.ndarray, sharpness: np.ndarray | None, key: str
) -> dict[str, np.ndarray]:
    fields = {f"obsm/{key}": features}
    if sharpness is not None and key == EMBEDDING:
        fields["obs/sharpness"] = sharpness
    for field, values in fields.items() if len(rows) < table.n_obs else ():
        fields[field] = np.full((table.n_obs, *values.shape[1:]), np.nan, np.float32)
        fields[field][rows] = values
    return fields


def _batch_numbers(table: AnnData, batch_key: str | None, recipe: str) -> np.ndarray | None:
    if batch_key is None:
        return None
    if recipe == "paper":
        raise ValueError("The paper's recipe does not correct for batches; leave out `batch_key`, or use the default.")
    column = obs_column(table, batch_key, "batch_key")
    if column.hasnans:
        raise ValueError(f"obs[{batch_key!r}] is missing for {column.isna().sum():,} cells; each needs a batch.")
    return pd.factorize(column)[0]


def _scale(located: Located, training: np.ndarray, recipe: str) -> dict[str, Any]:
    sizes = np.array([own.image.pixel_size or np.nan for own in located.placements])
    if recipe == "paper" and np.allclose(sizes, paper.PIXEL_SIZE, rtol=0.04):
        return {"px": paper.PATCH / recipe_paper.SPAN, "µm": paper.PATCH / recipe_paper.SPAN * paper.PIXEL_SIZE}
    return located.scale(training)


def _is_brightfield(placements: Sequence[Placement]) -> bool:
    """Let a few images vote, since one crop may hold nothing but tissue."""
    return bool(np.mean([own.image.is_brightfield() for own in placements[:: len(placements) // 5 + 1]]) > 0.3)
