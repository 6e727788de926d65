"""Where a table keeps its embeddings and what was fitted to it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata.models import TableModel

from sandi_sc._elements.references import get_references
from sandi_sc._elements.steps import steps
from sandi_sc._elements.table import included_cells, is_ours
from sandi_sc._messages import listing
from sandi_sc._phenotyping.classifier import Problem

EMBEDDING = "X_sandi"
PHENOTYPE = "phenotype"
# The layout of an encoder's and a classifier's settings and arrays, in a table and in a file.
FORMAT = 1
MOST_CLASSES = 100


def step_name(step: str, key: str) -> str:
    """Name a step's record, so that results under another `key_added` stand beside the usual ones."""
    return step if key in (EMBEDDING, PHENOTYPE) else f"{step}_{key}"


def stored(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Give the entries of a step's record that hold its model."""
    return {"format": FORMAT, "settings": json.dumps(settings), "arrays": dict(arrays)}


def record_of(table: AnnData, field: str) -> dict[str, Any] | None:
    """Give the record, with its model, of the step that wrote a field."""
    record = next((own for own in steps(table).values() if field in own["writes"] and "arrays" in own), None)
    if record is not None and record["format"] > FORMAT:
        raise ValueError(f"{field} was made by a newer sandi_sc ({record['version']}). Upgrade sandi_sc.")
    return record


def image_numbers(table: AnnData) -> np.ndarray:
    """Give the number of each row's image; a table that does not tell has one."""
    key = "image" if is_ours(table) else table.uns.get(TableModel.ATTRS_KEY, {}).get("region_key", "image")
    return pd.factorize(table.obs[key], use_na_sentinel=False)[0] if key in table.obs else np.zeros(table.n_obs, int)


@dataclass(frozen=True, eq=False)
class Embedded:
    """The `rows` of a table that have an embedding, with its values, their images' numbers and its blocks."""

    rows: np.ndarray
    features: np.ndarray
    images: np.ndarray
    blocks: list[int]

    def among(self, mask: np.ndarray) -> "Embedded":
        """Keep the cells in a mask over the table."""
        if (kept := mask[self.rows]).all():
            return self
        return Embedded(self.rows[kept], self.features[kept], self.images[kept], self.blocks)

    def problem(self, labels: np.ndarray) -> tuple[Problem, list[str]]:
        """Pose the task of learning from `labels`, one a row of the table and mostly missing; give the classes."""
        own = labels[self.rows]
        rows = np.flatnonzero(pd.notna(own))
        classes, numbers = np.unique(own[rows].astype(str), return_inverse=True)
        return Problem(self.features, self.images, rows, numbers, self.blocks), classes.tolist()


def get_embedded(table: AnnData, use_rep: str | None) -> Embedded:
    """Give the cells that have finite values in `obsm[use_rep]`."""
    key = use_rep or EMBEDDING
    if key not in table.obsm:
        raise KeyError(
            f"There is no obsm[{key!r}]. Run `ss.tl.embed`, or choose from {listing(table.obsm)} with `use_rep`."
        )
    features = np.asarray(table.obsm[key], np.float32)
    record = record_of(table, f"obsm/{key}")
    blocks = json.loads(record["settings"]).get("blocks", []) if record else []
    whole = Embedded(
        np.arange(table.n_obs), features, image_numbers(table), blocks * (sum(blocks) == features.shape[1])
    )
    embedded = whole.among(np.isfinite(features @ np.ones(features.shape[1], np.float32)))
    if not len(embedded.rows):
        raise ValueError(f"obsm[{key!r}] is NaN for every cell. Run `ss.tl.embed` again.")
    return embedded


def reference_labels(table: AnnData) -> np.ndarray:
    """Give each row's reference label, missing for most."""
    return get_references(table)["label"].to_numpy(object)


def teaching_cells(table: AnnData, labels: np.ndarray) -> np.ndarray:
    """Mask the cells that a classifier learns from: the references, and all others outside excluded areas."""
    return included_cells(table) | pd.notna(labels)


def check_classes(classes: list[str]) -> None:
    """Refuse references from which nothing can be learnt."""
    if len(classes) < 2:
        found = f"all are {classes[0]!r}" if classes else "there are none"
        raise ValueError(
            f"Embedded reference cells of at least two phenotypes are needed, but {found}. Name some with "
            "`ss.tl.set_references`; `ss.tl.suggest_references` picks some. With a `Phenotyper`, run its `predict`."
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"The references have {len(classes):,} different names; the limit is {MOST_CLASSES}.")


def out_of_focus(table: AnnData) -> np.ndarray:
    """Mask the cells whose sharpness is far below that of the others."""
    if "sharpness" not in table.obs or record_of(table, "obs/sharpness") is None:
        return np.zeros(table.n_obs, bool)
    sharpness = table.obs["sharpness"].to_numpy(float)
    median, upper = np.nanpercentile(sharpness, [50, 75])
    return sharpness < median - max(0.45, 4 * (upper - median))
