from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandi_sc.io._cycle_names import Name, look_like_cycles, parse_pattern, parse_usual

MARKERS = ("DAPI", "CD20", "HLA_DR", "S100", "p16", "Cy5", "F4-80", "C1q")
LAYOUTS = [
    ("{s}_cycle{c}_{m}_s{f}", ("w1GFP", "w2DAPI", "w3Cy5")),
    ("{s}_cycle{c}_{m}_s{f}", ("CD3", "CD8")),
    ("cycle{c}_fov{f}_{m}", MARKERS),
    ("cycle{c}_fov{f}_{m}", ("CD3", "CD8")),
    ("cycle{c}_fov{f}_{m}", ("405_DAPI", "488_CD3", "647_CD8")),
    ("R{c}_pos0{f}_{m}", MARKERS),
    ("{s}-Round{c}-Field{f}-{m}", MARKERS),
    ("{s}Cycle0{c}Pos{f}_{m}", ("ch00", "ch01")),
    ("{m}_cycle{c}_fov{f}", MARKERS),
    ("cycle {c}/{m}", MARKERS),
    ("{c}/{m}", MARKERS),
    ("cycle{c}/{s}_{m}", MARKERS),
    ("cycle{c}/{s}_{m}_s{f}", ("w1GFP", "w2DAPI")),
    ("cycle{c}/{m}/fov{f}", ("DAPI", "CD3")),
    ("{s}/cycle{c}/fov{f}_{m}", MARKERS),
    ("{s}/cycle{c}/{s}_cycle{c}_fov{f}_{m}", MARKERS),
    ("2024010{c}_cycle{c}/{s}_fov{f}_{m}", MARKERS),
    ("X01_Y01_t{c}_{m}", ("c1", "c2")),
    ("{s}_cycle{c}_fov{f}", ("",)),
    ("cyc00{c}_reg00{f}/{s}", ("",)),
]


@pytest.mark.parametrize(("layout", "markers"), LAYOUTS)
@pytest.mark.parametrize("specimens", [("Bx001",), ("Bx001", "Bx002")])
def test_usual_layouts(layout, markers, specimens):
    expected = {
        layout.format(s=s, c=c, f=f, m=m): Name(s if "{s}" in layout else "", f if "{f}" in layout else 1, c, False, m)
        for s, c, f, m in product(specimens, (1, 2, 3), (1, 7), markers)
    }
    found = parse_usual(list(expected), lambda _: markers != ("",))
    if layout.startswith("X01"):
        expected = {path: Name("X01_Y01", 1, name.cycle, False, name.channel) for path, name in expected.items()}
    assert found == expected


@pytest.mark.parametrize(
    "layout",
    ["A_cycle1_quench_{}_s1", "A_cycle1_{}_s1_Quenched", "A_quench1_{}_s1", "A_cycle1q_{}_s1", "quench/A_cycle1_{}_s1"],
)
def test_quench_images(layout):
    channels = ("w1DAPI", "w2GFP")
    stained = [f"A_cycle{cycle}_{channel}_s1" for cycle in (1, 2) for channel in channels]
    found = parse_usual(stained + [layout.format(channel) for channel in channels], lambda _: True)
    assert not any(found[path].is_quench for path in stained)
    assert [found[layout.format(own)] for own in channels] == [Name("A", 1, 1, True, own) for own in channels]


def test_a_specimen_called_s1_is_no_field():
    paths = [f"S{specimen}_cycle{cycle}_DAPI_s3" for specimen in (1, 2) for cycle in (1, 2)]
    assert {name.specimen: name.fov for name in parse_usual(paths, lambda _: True).values()} == {"S1": 3, "S2": 3}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 120), min_size=2, max_size=4), st.sets(st.integers(0, 999), min_size=1, max_size=3))
def test_numbers_are_kept_as_written(cycles, fields):
    expected = {
        f"Bx_12_cycle{c:02}_fov{f:03}_{m}": Name("Bx_12", f, c, False, m)
        for c, f, m in product(cycles, fields, MARKERS[:2])
    }
    assert parse_usual(list(expected), lambda _: True) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "{specimen}.{cycle}.{fov}.{channel}.tif",
        "{specimen}.{cycle}.{field}.{channel}",
        r"(?P<specimen>\w+)\.(?P<cycle>\d+)\.(?P<fov>\d+)\.(?P<channel>\w+)\.tif",
    ],
)
def test_patterns(pattern):
    found = parse_pattern(["run/A.2.10.CD3", "notes"], [".tif"] * 2, pattern)
    assert found == {"run/A.2.10.CD3": Name("A", 10, 2, False, "CD3")}


@pytest.mark.parametrize("pattern", ["{fov}_{channel}", "{cycle}_{colour}", "(?P<cycle>"])
def test_bad_patterns(pattern):
    with pytest.raises(ValueError, match="`pattern`"):
        parse_pattern(["1_a"], [".tif"], pattern)


def test_plain_images_do_not_look_like_cycles():
    assert look_like_cycles(["R1_DAPI", "R2_DAPI"]) and look_like_cycles(["cycle1", "cycle2"])
    assert not any(
        map(look_like_cycles, (["mouse_R1", "mouse_R2"], ["a_cycle1", "b_cycle1"], ["slide1", "slide2"], []))
    )
