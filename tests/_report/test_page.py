import base64
import csv
import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import tifffile
from cohorts import scattered, table_of
from matplotlib import pyplot
from spatialdata import SpatialData
from studies import NAMES, study

import sandi_sc as ss

TITLE = '"><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, sdata, path, **options):
        super().__init__()
        self.tags, self.texts, self.section = [], {}, None
        ss.report(sdata, path, **options)
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.section = dict(attrs)["id"] if tag == "section" else self.section

    def handle_data(self, data):
        self.texts[self.section] = self.texts.get(self.section, "") + data


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    sdata, folder = study(), tmp_path_factory.mktemp("report")
    ss.io.add_metadata(sdata, pd.DataFrame({"image": list(sdata.images), "<i>arm</i>": ["<b>a</b>", "@b"] * 2}))
    ss.tl.nearest_distance(sdata, "T cell")
    ss.tl.neighborhood_enrichment(sdata, radius=15)
    pooled = ss.tl.compare_distances(sdata, (NAMES["Tumour"], NAMES["Fibroblast"]), "T cell").iloc[0]
    ss.io.write(sdata, folder / "store.zarr")
    page = Page(ss.io.read(folder / "store.zarr"), folder / "new" / "page.html", title=TITLE)
    page.difference = pooled["difference"]
    return page


def test_every_step_of_a_saved_study_is_shown_with_problems_first(page):
    assert list(page.texts)[1:] == ["problems", "data", "cells", "gates", "phenotypes", "clusters", "space", "methods"]
    assert "could not be made" not in page.texts["problems"]
    assert f"a difference of {page.difference:.1f} µm" in page.texts["space"]
    assert "cells within 15 µm" in page.texts["methods"]
    assert "reference cells named by the user" in page.texts["methods"]
    assert "to: T cell; " in page.texts["methods"]
    assert not any(text in page.texts["methods"] for text in ('["', '{"', "null", "diameter"))
    assert not pyplot.get_fignums()


def test_the_page_loads_nothing_and_names_stay_text(page):
    assert not {"script", "link", "b", "i"} & {tag for tag, _ in page.tags}
    assert all(own[name].startswith(("data:", "#")) for _, own in page.tags for name in ("src", "href") if name in own)
    assert not any("onerror" in own for _, own in page.tags)
    assert TITLE in page.texts[None]
    assert NAMES["Tumour"] in page.texts["phenotypes"]


def test_names_stay_text_in_the_downloads(page):
    files = [base64.b64decode(own["href"].split(",")[1]) for _, own in page.tags if "download" in own]
    cells = {cell for file in files for row in csv.reader(io.StringIO(file.decode("utf-8-sig"))) for cell in row}
    assert {"'=1+1", "'@b"} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_a_failed_cycle_leads_the_page(tmp_path):
    truth = ss.datasets.cycles(tmp_path / "raw", 1, size=128)
    for path in truth.folder.rglob("*.tif*"):
        if "cycle3" in path.name.lower() and "quench" not in path.name.lower():
            pixels = tifffile.imread(path)
            tifffile.imwrite(path, np.random.default_rng(0).poisson(9, pixels.shape).astype(pixels.dtype))
    sdata = ss.io.read_cycles(truth.folder, truth.panel, pixel_size=0.5)
    assert list(Page(sdata, tmp_path / "raw.html").texts)[1:] == ["problems", "data", "methods"]
    with pytest.warns(ss.SandiWarning):
        ss.im.register(sdata)
        ss.io.add_points(sdata, truth.cells)
        ss.im.quantify(sdata)

    problems = Page(sdata, tmp_path / "page.html").texts["problems"]

    assert "could not be aligned, so their markers are missing: 'Bx001_fov1 cycle 3'" in problems
    assert "lack a marker's value" in problems
    assert "could not be made" not in problems


def test_a_question_that_no_longer_applies_costs_only_its_own_part(tmp_path):
    table = table_of({"a": scattered(np.random.default_rng(0), {"A": 9, "B": 9, "細胞": 9})})
    ss.tl.compare_distances(table, ["A", "B"], "細胞", max_distance=100)
    table.obs["phenotype"] = table.obs["phenotype"].cat.rename_categories({"A": "C"})
    page = Page(SpatialData(tables={"theirs": table}), tmp_path / "page.html")
    assert page.texts["problems"].count("could not be made") == 1
    assert "`groups` names 'A'" in page.texts["problems"]
    assert "Composition" in page.texts["space"]


def test_a_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    (path := tmp_path / "page.html").write_text("earlier")
    sdata = ss.datasets.tissue(1, size=48)

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ss.pl, "segmentation", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ss.report(sdata, path)
    with pytest.raises(ValueError, match="end in .html"):
        ss.report(sdata, tmp_path / "cells.csv")
    assert [own.read_text() for own in tmp_path.iterdir()] == ["earlier"]


def test_the_page_measures_as_the_user_did(tmp_path):
    table = table_of({"a": scattered(np.random.default_rng(0), {"A": 9, "B": 9})})
    table.obs["core"] = np.where(np.arange(18) % 2, "left", "right")
    ss.tl.neighborhood_enrichment(table, radius=150)
    pyplot.close(ss.pl.enrichment(table).figure)
    pictures = []
    for library_key in ("image", "core"):
        ss.tl.nearest_distance(table, "A", library_key=library_key)
        page = Page(SpatialData(tables={"theirs": table}), tmp_path / "page.html")
        pictures.append([own["src"] for tag, own in page.tags if tag == "img"][-1])
    assert "cells within 150 µm" in page.texts["methods"]
    assert pictures[0] != pictures[1]


def test_more_images_add_no_pictures(tmp_path):
    counts = []
    for n_images in (5, 9):
        sdata = ss.datasets.tissue(n_images, size=64)
        ss.im.quantify(sdata)
        ss.report(sdata, tmp_path / "report.html", cluster_key="true_type")
        counts.append((tmp_path / "report.html").read_text(encoding="utf-8").count("<img"))
    assert counts[0] == counts[1] > 8
