"""The one reader of tables that people type or export."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from sandi_sc._files import PathLike
from sandi_sc._messages import listing

Sheet: TypeAlias = PathLike | pd.DataFrame
# Our name for a column, and the other headings that mean it.
Headings = Mapping[str, Sequence[str]]

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_SAMPLED_ROWS = 1000
_GAPS = ("", "na", "n/a", "nan", "null", "none")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
_CLEAR_MARK = re.compile(r"(?![+-]?[1-9]\d{0,2}[.,]\d{3}$)[+-]?\d+([.,])\d+")


def read_sheet(source: Sheet, headings: Headings, required: Sequence[str | tuple[str, ...]]) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file, or take a DataFrame, and give known columns our names.

    The header is the first row that has the `required` columns (of a tuple, any one), whatever their letter case,
    spaces and underscores. Empty rows and columns are skipped. A file's cells come as stripped text, empty where
    blank, so `NA` stays a name; `numbers` and `typed` convert them. Its rows are indexed by their line.
    """
    known = {_plain(spelling): name for name, others in headings.items() for spelling in (name, *others)}
    needs = [(need,) if isinstance(need, str) else need for need in required]

    def missing(header: Sequence[object]) -> list[str]:
        found = {known.get(_plain(cell)) for cell in header}
        return [" or ".join(need) for need in needs if not found.intersection(need)]

    if isinstance(source, pd.DataFrame):
        by_index = missing(list(source.columns)) and any(source.index.names)
        frame = source.reset_index(drop=not by_index).dropna(how="all")
        origin = "The table"
    else:
        path = Path(source).expanduser()
        origin = path.name
        readings = _readings(path)
        starts = [
            (len(missing(row)), len(row) < 2 and bool(missing(row)), line, key)
            for key, rows in readings.items()
            for line, row in enumerate(rows)
        ]
        if not starts:
            raise ValueError(f"{origin} is empty.")
        lacking, _, line, key = min(starts, key=lambda start: start[:3])
        body = [] if lacking else _all_rows(path, key)[line + 1 :]
        frame = _frame(readings[key][line], body, line + 2, origin)
        frame.attrs["decimal_comma"] = _has_decimal_commas(body, key)
    if absent := missing(list(frame.columns)):
        raise ValueError(f"{origin} has no column {listing(absent)}; its columns are {listing(frame.columns, 20)}.")
    # Our own spelling wins over another heading with the same meaning, which then stays an ordinary column.
    exact = {name for name in headings if _plain(name) in map(_plain, frame.columns)}
    names = [known.get(_plain(cell), str(cell)) for cell in frame.columns]
    frame.columns = [
        str(cell) if name in exact and _plain(name) != _plain(cell) else name
        for cell, name in zip(frame.columns, names, strict=True)
    ]
    if frame.columns.has_duplicates:
        raise ValueError(f"{origin} has several columns for {listing(frame.columns[frame.columns.duplicated()])}.")
    frame.attrs["origin"] = origin
    return frame


def find_column(frame: pd.DataFrame, headings: Sequence[str]) -> str | None:
    """Give the column that has the first of these headings, in any letter case and spacing."""
    return next((name for heading in headings for name in frame.columns if _plain(name) == _plain(heading)), None)


def text(frame: pd.DataFrame, name: str) -> pd.Series:
    """Give a column as stripped text, empty where blank."""
    column = frame[name]
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    cells = column.astype(object).where(column.notna(), "").astype(str).astype(object)
    # Not `unique`, which takes text to end at a NUL, as fixed-width exports leave.
    return cells.map({cell: _tidy(cell) for cell in set(cells.tolist())}).astype(object)


def numbers(frame: pd.DataFrame, name: str) -> pd.Series:
    """Give a column that must hold a finite number in every row."""
    values = _parsed(frame, name)
    if (bad := ~np.isfinite(values)).any():
        row = bad.idxmax()
        raise ValueError(
            f"{frame.attrs['origin']}, row {row}: column {name!r} needs a plain number, such as 1234.5, but holds "
            f"{frame[name][row]!r}."
        )
    return values


def typed(frame: pd.DataFrame, name: str) -> pd.Series:
    """Give a column of a file as numbers or booleans if it holds only those, and else as text with blanks missing."""
    if "decimal_comma" not in frame.attrs:
        return frame[name]
    cells = text(frame, name)
    cells = cells.where(~cells.isin(_SPREADSHEET_ERRORS), "")
    lower = cells.str.lower()
    filled = ~lower.isin(_GAPS)
    if filled.any() and lower[filled].isin(["true", "false"]).all():
        return (lower == "true").astype("boolean").where(filled)
    values = _parsed(frame, name)
    # Leading zeros and very long numbers mark identifiers, which a number would change.
    if filled.any() and values[filled].notna().all() and not cells.str.match(r"0\d|\d{16}").any():
        return values.astype(np.int64) if cells.str.fullmatch(r"[+-]?\d+").all() else values
    return cells.where(cells != "")


def _parsed(frame: pd.DataFrame, name: str) -> pd.Series:
    """Read numbers in either convention; NaN where they could be in both, as 1,234 often is."""
    column = frame[name]
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(np.float64)
    has_commas = frame.attrs.get("decimal_comma")
    plain = pd.to_numeric(column, errors="coerce").astype(np.float64)
    if not has_commas and plain.notna().all():
        return plain
    cells = text(frame, name).str.replace("\N{MINUS SIGN}", "-")
    by_point, by_comma = (_with_mark(cells, *marks) for marks in (".,", ",."))
    if by_point.count() != by_comma.count():
        return max(by_point, by_comma, key=pd.Series.count)
    if cells.str.contains(",").any():
        return by_comma if has_commas else by_point.where(by_point == by_comma)
    return by_point.where(by_point == by_comma) if has_commas else by_point


def _with_mark(cells: pd.Series, decimal: str, thousands: str) -> pd.Series:
    is_grouped = cells.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{thousands} ]\d{{3}})+([{decimal}]\d*)?")
    bare = cells.str.replace(f"[{thousands} ]", "", regex=True).where(is_grouped, cells.str.replace(thousands, "?"))
    return pd.to_numeric(bare.str.replace(decimal, "."), errors="coerce").astype(np.float64)


def _has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    """Tell by the first numbers whose mark cannot be one of thousands, or else by the semicolons of such locales."""
    marks = {found[1] for row in rows[:_SAMPLED_ROWS] for cell in row if (found := _CLEAR_MARK.fullmatch(cell.strip()))}
    if marks or separator != ";":
        return marks == {","}
    return any("," in cell for row in rows for cell in row)


def _tidy(cell: str) -> str:
    """Spell alike what looks alike: accents as one character, and any run of blanks or controls as one space."""
    return re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", cell)).strip()


def _plain(heading: object) -> str:
    return re.sub(r"[\s_.\-#()\[\]]+", "", str(heading)).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")


def _readings(path: Path) -> dict[str, list[list[str]]]:
    """Give the first rows as each separator would split them, or those of each worksheet."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    if _is_workbook(path):
        return _worksheets(path, _TITLE_ROWS)
    return {separator: _all_rows(path, separator, _TITLE_ROWS) for separator in _SEPARATORS}


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _worksheets(path: Path, most: int | None) -> dict[str, list[list[str]]]:
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, nrows=most, engine="openpyxl")
    except BadZipFile as error:
        raise ValueError(f"{path.name} is damaged, or is not an xlsx workbook.") from error
    return {name: sheet.to_numpy().tolist() for name, sheet in sheets.items()}


def _all_rows(path: Path, key: str, most: int | None = None) -> list[list[str]]:
    if _is_workbook(path):
        return _worksheets(path, most)[key]
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(islice(csv.reader(file, delimiter=key, skipinitialspace=True), most))
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path.name} is not UTF-8 text ({error}). Save it as 'CSV UTF-8' or as xlsx.") from error


def _frame(header: list[str], rows: list[list[str]], first_line: int, origin: str) -> pd.DataFrame:
    header = [cell.strip() for cell in header]
    width = max(map(len, [header, *rows]))
    cells = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    frame = pd.DataFrame(cells, range(first_line, first_line + len(rows)), range(width), object)
    filled = frame != ""
    if (overlong := filled.iloc[:, len(header) :].any(axis=1)).any():
        raise ValueError(
            f"{origin}, row {overlong.idxmax()}: there are more values than headings. Is the separator also used "
            "inside a value, as a decimal comma is?"
        )
    # Joined exports repeat their header.
    is_data = filled.any(axis=1) & (frame.iloc[:, : len(header)] != header).any(axis=1)
    kept = [index for index, cell in enumerate(header) if cell or filled[index].any()]
    return frame.loc[is_data, kept].set_axis([header[index] or f"column_{index + 1}" for index in kept], axis=1)
