"""Active learning."""

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.table import Cells, cell_mask, get_table
from sandi_sc._messages import check_choice, check_count
from sandi_sc._phenotyping.suggestions import MOST_SUGGESTIONS, STRATEGIES, covering
from sandi_sc.tl._fitted import check_classes, get_embedded, out_of_focus, reference_labels, teaching_cells

# As multiples of the median area: fragments, and clumps of several cells.
_USUAL_AREAS = (0.15, 8)


def suggest_references(
    data: SpatialData | AnnData,
    n: int = 12,
    strategy: str = "default",
    among: Cells | None = None,
    rng: int | np.random.Generator | None = 0,
    *,
    use_rep: str | None = None,
    table_key: str | None = None,
) -> list[str]:
    """Choose the cells whose labels would teach `classify` most. Label them with `set_references`, and ask again.

    Until references of two phenotypes exist, every strategy but `"random"` gives typical cells that cover the data.

    Parameters
    ----------
    n
        How many, up to 1,000. Rounds of 6 to 12 use the labels best.
    strategy
        `"default"` takes cells that are like many uncertain cells, and unlike the references and each other.
        `"paper"` takes, class by class, the cell farthest from the references. Also `"entropy"` and `"random"`.
    among
        The cells to choose from, as a boolean mask over the table or obs names.

    Returns
    -------
    Obs names, best first; fewer than `n` if there are no more. They are never references or in an excluded area. The
    default also passes over blurred cells, fragments and clumps while it has others.
    """
    table = get_table(data, table_key)
    check_choice("strategy", strategy, STRATEGIES)
    check_count("n", n, most=MOST_SUGGESTIONS)
    labels = reference_labels(table)
    embedded = get_embedded(table, use_rep).among(teaching_cells(table, labels))
    is_open = (cell_mask(table, among, "among") & pd.isna(labels))[embedded.rows]
    if strategy == "default" and (is_sound := is_open & ~_is_artefact(table)[embedded.rows]).sum() >= n:
        is_open = is_sound
    if not len(candidates := np.flatnonzero(is_open)):
        return []
    problem, classes = embedded.problem(labels)
    if len(classes) > 1:
        check_classes(classes)
    choose = STRATEGIES[strategy] if len(classes) > 1 or strategy == "random" else covering
    chosen = choose(problem, candidates, min(n, len(candidates)), np.random.default_rng(rng))
    return list(table.obs_names[embedded.rows[chosen]])


def _is_artefact(table: AnnData) -> np.ndarray:
    if "area" not in table.obs or not pd.api.types.is_numeric_dtype(table.obs["area"]):
        return out_of_focus(table)
    size = table.obs["area"].to_numpy(float) / table.obs["area"].median()
    return out_of_focus(table) | (size < _USUAL_AREAS[0]) | (size > _USUAL_AREAS[1])
