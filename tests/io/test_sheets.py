import pandas as pd
import pytest

from sandi_sc._sheets import numbers, read_sheet, text, typed
from sandi_sc.io._images import _channel_list


def sheet(tmp_path, content):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    return read_sheet(tmp_path / "a.csv", {"x": ()}, ["x"])


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ('x,y\n"1,234.5",1\n2,1', 1234.5),
        ("x;y\n1.234,5;1\n2;1", 1234.5),
        ("x;y\n1\N{NO-BREAK SPACE}234,5;1\n2;1", 1234.5),
        ("x;y\n1,234;1", 1.234),
        ("x;y\n1.234;1", 1.234),
        ("x\ty\n1,234\t0,5", 1.234),
        ("x\ty\n1,234\t1\n0,5\t1", 1.234),
        ("x,y\n1.234,1", 1.234),
    ],
)
def test_numbers_in_either_convention(tmp_path, content, first):
    assert numbers(sheet(tmp_path, content), "x").iloc[0] == first


@pytest.mark.parametrize("content", ["x\ty\n1,234\t0.5", "x\ty\n1,234\t1", "x;y\n1.234;0,5", "x;y\n1.5;1\n2,5;1"])
def test_a_number_that_could_be_two_is_refused(tmp_path, content):
    with pytest.raises(ValueError, match=r"a.csv, row \d: column 'x' needs a plain number"):
        numbers(sheet(tmp_path, content), "x")


def test_names_that_look_alike_are_alike_and_errors_are_gaps(tmp_path):
    frame = sheet(tmp_path, "x,dose\nNai\N{COMBINING DIAERESIS}ve\N{NO-BREAK SPACE}T,#DIV/0!\nNaïve  T\0,2.5")
    assert list(text(frame, "x")) == ["Naïve T"] * 2
    assert typed(frame, "dose").dropna().to_dict() == {3: 2.5}


def test_padding_with_nul_leaves_other_rows_alone(tmp_path):
    assert list(text(sheet(tmp_path, "x,y\nT\0,1\nB,2\nT,3"), "x")) == ["T", "B", "T"]


def test_a_workbook_with_a_title_and_channels_out_of_order(tmp_path):
    rows = [["Panel of May", None], [None, None], ["Channel", "Marker "], [2, "NA"], [1, "DAPI"], [3, "None"]]
    pd.DataFrame(rows).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    assert _channel_list(tmp_path / "a.xlsx") == ["DAPI", "NA", "None"]
    (tmp_path / "a.csv").write_text("channel,stain\n1,DAPI\n")
    with pytest.raises(ValueError, match="names no channels in a column 'marker'"):
        _channel_list(tmp_path / "a.csv")
