"""Each tutorial runs without a warning, and what its text says holds against the simulator's truth."""

import inspect
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.tutorials

FOLDER = Path(__file__).parents[1] / "tutorials"


# Each check runs in its notebook's kernel, and takes the notebook's variables of these names.
def check_phenotyping(ss, sdata, new, estimate):
    obs, unseen = sdata["sandi"].obs, new["sandi"].obs
    assert obs["is_reference"].sum() < 100 and set(obs["reference_label"].dropna()) == set(obs["true_type"])
    assert (obs["phenotype"].astype(str) == obs["true_type"].astype(str)).mean() > 0.97
    assert (unseen["phenotype"].astype(str) == unseen["true_type"].astype(str)).mean() > 0.97
    assert estimate.weighted_f1 > 0.85
    assert list(ss.io.read("phenotyped.zarr")["sandi"].obs["phenotype"]) == list(obs["phenotype"])


def check_raw_cycles(ss, pd, sdata, run, shifts):
    assert (shifts["status"] == "ok").all()
    assert (shifts[["dy", "dx", "angle"]] - run.shifts[["dy", "dx", "angle"]]).abs().max(axis=None) < 0.1
    obs, (x, y) = sdata["sandi"].obs, sdata["sandi"].obsm["spatial_px"].astype(int).T
    ids = [run.labels[image][row, column] for image, row, column in zip(obs["image"], y, x, strict=True)]
    truth = run.cells.set_index(["image", "cell_id"])["true_type"].reindex(list(zip(obs["image"], ids, strict=True)))
    assert len(obs) > 0.8 * len(run.cells)
    assert (
        truth.str.replace(r"PD1.CD8\+", "CD8 T cell", regex=True).to_numpy() == obs["cell_type"].to_numpy()
    ).mean() > 0.93
    counts = pd.crosstab(obs["cluster"].to_numpy(), truth.to_numpy())
    assert counts["PD1+CD8+"].idxmax() != counts["PD1-CD8+"].idxmax()
    assert len(pd.read_csv("cells.csv")) == len(obs) == ss.io.read("cycles.zarr")["sandi"].n_obs


def check_brightfield(ss, sdata, truth, simulated, colon, stains, picture):
    found = sdata["sandi"].obs["phenotype"].astype(str)
    assert (found == truth).mean() > 0.95
    assert ((found.value_counts() / simulated.astype(str).value_counts()).dropna().between(0.85, 1.15)).sum() == 5

    def on_brown(table):
        x, y = table.obsm["spatial_px"].astype(int).T
        brownness = picture[..., 0].astype(int) - picture[..., 2]
        around = zip((y - 5).clip(0), (x - 5).clip(0), strict=True)
        return [brownness[top : top + 11, left : left + 11].mean() > 10 for top, left in around]

    # The real picture has no labels, but a positive cell must lie where it is brown.
    assert ((stains["sandi"].obs["gate"] == "FHL2 positive") == on_brown(stains["sandi"])).mean() > 0.9
    ss.im.quantify(colon)
    assert sum(on_brown(colon["sandi"])) < 0.5 * sum(on_brown(stains["sandi"]))


def check_treg_cohort(pd, table, cells, abundance, distances, commonest):
    assert (table.obs["phenotype"].astype(str) == table.obs["true_type"].astype(str)).mean() > 0.95
    assert list(abundance.index[abundance["p_adjusted"] < 0.05]) == ["Treg"]
    assert abundance.loc["Treg", "median_non-responder"] > 2 * abundance.loc["Treg", "median_responder"]
    assert distances.loc["pooled", "ci_high"] < 0 and (distances["difference"] < 0).mean() > 0.75
    images, (first, second) = cells.obs["image"].to_numpy(), cells.obsp["spatial_connectivities"].nonzero()
    assert (images[first] == images[second]).all()
    kinds = cells.obs["phenotype"].cat.categories
    zscores = pd.DataFrame(cells.uns["phenotype_nhood_enrichment"]["zscore"], kinds, kinds)
    assert zscores.loc["Treg", "PD1+CD8+"] > zscores.loc["Treg", "PD1-CD8+"] + 2
    assert min(zscores.loc["Tumour", "Tumour"], zscores.loc["B cell", "B cell"]) > 10
    assert set(commonest) == {"Tumour", "Fibroblast", "B cell"}
    assert "Tumour" in pd.crosstab(table.obs["niche"], table.obs["true_type"], normalize="index")["Treg"].idxmin()


def check_transcriptomics(rna, paired, genes, shares, expression):
    assert (rna.obs["sandi_cell"].astype(str) == rna.obs["true_cell"].astype(str)).mean() > 0.97
    assert (rna.obs["phenotype"].astype(str) == rna.obs["true_type"].astype(str)).mean() > 0.95
    best = paired.uns["rank_genes_groups"]["names"][:2]
    assert "FOXP3" in best["Treg"] and "MS4A1" in best["B cell"] and set(best["Tumour"]) == {"KRT8", "EPCAM"}
    higher = dict(zip(genes["names"], genes["logfoldchanges"] > 0, strict=True))
    assert higher == {"PDCD1": True, "HAVCR2": True, "GZMK": False}
    for kind, gene in {"Tumour": "KRT8", "Fibroblast": "COL1A1", "B cell": "MS4A1"}.items():
        assert shares[kind].corr(expression[gene]) > 0.85


CHECKS = {
    "01_phenotyping": check_phenotyping,
    "02_raw_cycles": check_raw_cycles,
    "03_brightfield": check_brightfield,
    "04_treg_cohort": check_treg_cohort,
    "05_transcriptomics": check_transcriptomics,
}
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


@each_notebook
def test_it_runs_cleanly_and_finds_the_truth(path, tmp_path, monkeypatch):
    # The kernel then draws into the notebook, as it does for a reader.
    monkeypatch.delenv("MPLBACKEND")
    notebook, check = nbformat.read(path, as_version=4), CHECKS[path.stem]
    call = f"{check.__name__}{inspect.signature(check)}"
    notebook.cells.append(nbformat.v4.new_code_cell(inspect.getsource(check) + call))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "\n".join(output.get("text") or output["data"]["text/plain"] for output in outputs)
    assert not re.findall(r".*Warning.*", text)
    assert str(tmp_path.parent) not in text and str(FOLDER.parent) not in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4


@each_notebook
def test_it_is_stored_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
