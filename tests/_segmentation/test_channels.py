import pytest

from sandi_sc._segmentation.channels import nuclear_channels


@pytest.mark.parametrize(
    "name", ["DAPI", "dapi_2", "DAPI (1)", "w1DAPI", "HOECHST1", "DNA1", "Ir191", "191Ir_DNA1", "dsDNA", "HH3", "H3"]
)
def test_nuclear_stains_are_known(name):
    assert nuclear_channels(["CD3", name]) == [name]


@pytest.mark.parametrize("name", ["pH3", "p-H3", "H3K27me3", "phospho-histone H3", "B7-H3", "DNA-PK", "DNAM1", "Ch3"])
def test_markers_of_some_cells_are_not_mistaken_for_them(name):
    assert nuclear_channels([name]) == []


def test_dyes_come_before_histones():
    assert nuclear_channels(["H3", "DNA2", "DAPI", "DAPI_2"]) == ["DAPI", "DAPI_2", "DNA2", "H3"]


@pytest.mark.parametrize("name", ["haematoxylin", "Hematoxylin OD"])
def test_an_unmixed_counterstain_comes_last(name):
    assert nuclear_channels([name, "DAB", "H3"]) == ["H3", name]
