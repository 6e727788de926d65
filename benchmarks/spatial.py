"""Error rates of the spatial statistics on simulated tissue.

Usage: python benchmarks/spatial.py [errors] [transfer]
"""

import sys

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

import sandi_sc as ss
from sandi_sc._simulation.tissue import simulate_tissue

GROUPS = ("PD1+CD8+", "PD1-CD8+")
N_FIELDS, N_TRIALS = 40, 1000


def table_of(images):
    obs = pd.concat(
        [pd.DataFrame({"image": str(index), "phenotype": types}) for index, (_, types) in enumerate(images)]
    )
    obs = obs.astype("category").set_axis(np.arange(len(obs)).astype(str))
    return AnnData(obs=obs, obsm={"spatial": np.concatenate([xy for xy, _ in images])}, uns={"sandi": {"unit": "µm"}})


def errors():
    """Each trial takes some of a pool of 512 µm fields, and deals the PD1 status of their CD8 T cells out anew."""
    rng = np.random.default_rng(0)
    fields = [simulate_tissue((256, 256), own, pixel_size=2, attraction=0) for own in rng.spawn(N_FIELDS)]

    def dealt(field, attraction, positive_share, by_specimen):
        positions, types = 2 * field.centres, field.types.copy()
        cd8 = np.flatnonzero(np.isin(types, GROUPS))
        distance = np.linalg.norm(positions[cd8, None] - positions[types == "Treg"], axis=2).min(axis=1)
        odds = np.exp(np.log(1 + attraction) * rng.choice([-1, 1])) if by_specimen else 1 + attraction
        weight = 1 + (odds - 1) * np.exp(-((distance / 20) ** 2))
        types[cd8] = GROUPS[1]
        types[rng.choice(cd8, max(1, round(positive_share * len(cd8))), False, weight / weight.sum())] = GROUPS[0]
        return positions, types

    cases = {
        "no attraction": (0, 0.4, False),
        "no attraction, rare group": (0, 0.03, False),
        "attraction or repulsion, by specimen": (3, 0.4, True),
        "attraction 3": (3, 0.4, False),
    }
    print(f"Share of {N_TRIALS} trials with p <= 0.05: ours, and a Mann-Whitney test on all cells")
    for name, case in cases.items():
        for n_specimens in (3, 9) if case[2] else (1, 3, 9):
            found = []
            for _ in range(N_TRIALS):
                table = table_of([dealt(fields[index], *case) for index in rng.choice(N_FIELDS, n_specimens, False)])
                frame = ss.tl.compare_distances(
                    table, GROUPS, "Treg", n_permutations=199 if n_specimens == 1 else 1, rng=rng
                )
                ss.tl.nearest_distance(table, "Treg", 250)
                cells = [table.obs["distance_to_Treg"][table.obs["phenotype"] == group].dropna() for group in GROUPS]
                found.append([frame["p_value"].iloc[0], stats.mannwhitneyu(*cells).pvalue])
            print(f"{name}, {n_specimens} specimens:", *(np.array(found) <= 0.05).mean(axis=0), flush=True)


def transfer():
    sdata = ss.datasets.tissue_with_transcripts(4)
    ss.im.quantify(sdata)
    ss.tl.transfer(sdata, keys="area")
    obs = sdata.tables["table"].obs
    is_right = obs["sandi_cell"].astype(str) == obs["true_cell"].astype(str)
    print(f"Of {len(obs):,} cells, {is_right.mean():.2%} paired rightly and {obs['sandi_cell'].isna().mean():.2%} not")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("errors", "transfer"):
        {"errors": errors, "transfer": transfer}[part]()
