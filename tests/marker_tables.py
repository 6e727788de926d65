"""Tables of marker means with known types."""

import numpy as np
import pandas as pd
from anndata import AnnData

MARKERS = ["CD3", "CD4", "FOXP3", "CD20", "Na/K ATPase"]
TYPES = {
    "CD4 T cell": (1, 1, 0, 0, 0),
    "Treg": (1, 1, 1, 0, 0),
    "B cell": (0, 0, 0, 1, 0),
    "Unassigned": (0, 0, 0, 0, 1),
}


def marker_table(each=60, seed=0):
    """Cells are near 10 where negative and near 100 where positive; `obs["truth"]` has their types."""
    truth = np.repeat(list(TYPES), each)
    levels = 10 + 90 * np.array([TYPES[name] for name in truth])
    means = (levels * np.random.default_rng(seed).lognormal(0, 0.12, levels.shape)).astype(np.float32)
    obs = pd.DataFrame({"truth": truth}, [f"cell{row}" for row in range(len(truth))])
    return AnnData(means, obs, pd.DataFrame(index=MARKERS))
