"""The panel sheet: which marker each channel shows in each cycle."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from sandi_sc._messages import listing, warn
from sandi_sc._sheets import Sheet, read_sheet, text

_HEADINGS = {
    "cycle": ("cycle_number", "cycle_no", "cycles", "round", "round_number"),
    "channel": ("channel_number", "channel_no", "channels", "channel_name", "filter", "fluorophore", "dye"),
    "marker": ("marker_name", "markers", "target", "antigen", "antibody", "name"),
}
_NUMBERED = re.compile(r"(?:w|ch|c|channel)[ _]?(\d+)[ _-]?(.*)", re.IGNORECASE)


class Channel(NamedTuple):
    """A channel of a cycle, with its `position` from 0 if the cycle is one file."""

    cycle: int
    name: str
    position: int | None


def default_marker(channel: str) -> str:
    """Name a channel that no panel lists: `w1DAPI` shows `DAPI`."""
    return re.sub(r"^w\d[ _]?(?=[^\W_])", "", channel)


def read_panel(source: Sheet, channels: list[Channel]) -> dict[Channel, str]:
    """Give the marker of each channel that the sheet lists, and tell of what the sheet or the files lack."""
    sheet = read_sheet(source, _HEADINGS, ["cycle"])
    origin, rows = sheet.attrs["origin"], _long_form(sheet)
    meanings = _meanings(channels, rows)
    markers: dict[Channel, str] = {}
    unknown = []
    for cycle, name, marker in rows.itertuples(index=False):
        marker = " ".join(marker.split())
        found = meanings.get((cycle, _plain(name)), [])
        if marker and not found:
            unknown.append(f"{marker} (cycle {cycle}, {name})")
        if len({channel.name.lower() for channel in found}) > 1 and len({channel.position for channel in found}) == 1:
            raise ValueError(f"{origin}: {name!r} in cycle {cycle} could be {listing(own.name for own in found)}.")
        for channel in found:
            if markers.setdefault(channel, marker) != marker:
                raise ValueError(
                    f"{origin} gives both {markers[channel]!r} and {marker!r} for cycle {cycle}, {name!r}."
                )
    if not any(markers.values()):
        raise ValueError(f"No row of {origin} fits the files, which have {listing(map(_described, channels), 20)}.")
    if unknown:
        warn(f"{origin} lists {listing(unknown)}, for which there is no image.")
    if unlisted := [channel for channel in channels if channel not in markers]:
        warn(f"{origin} has no marker for {listing(map(_described, unlisted))}; they keep their channels' names.")
    return {channel: marker for channel, marker in markers.items() if marker}


def _described(channel: Channel) -> str:
    return f"cycle {channel.cycle}: {channel.name}"


def _long_form(sheet: pd.DataFrame) -> pd.DataFrame:
    """Give `cycle`, `channel` and `marker`, from a row for each channel or from a column for each."""
    origin = sheet.attrs["origin"]
    # Merged cells leave the cycle blank below its first row.
    typed = text(sheet, "cycle")
    typed = pd.Series(
        typed.to_numpy()[pd.Series(range(len(typed))).where(typed.to_numpy() != "", 0).cummax()], typed.index
    )
    numbers = typed.map(lambda cell: re.fullmatch(r"[^\W\d]*[ _]?(\d+)(?:[.,]0+)?", cell))
    if (bad := numbers.isna().to_numpy()).any():
        raise ValueError(
            f"{origin}, row {typed.index[bad][0]}: the cycle must be a number, not {typed[bad].iloc[0]!r}."
        )
    cycles = [int(number[1]) for number in numbers]
    if "marker" in sheet:
        rows = pd.DataFrame({"cycle": cycles, "marker": text(sheet, "marker").to_numpy()})
        order = (rows.groupby("cycle").cumcount() + 1).astype(str)
        rows.insert(1, "channel", text(sheet, "channel").to_numpy() if "channel" in sheet else order)
        return rows
    if "channel" in sheet or len(sheet.columns) == 1:
        raise ValueError(f"{origin} has no column 'marker'; its columns are {listing(sheet.columns, 20)}.")
    columns = {name: text(sheet, name).to_numpy() for name in sheet.columns.drop("cycle")}
    return (
        pd.DataFrame(columns, pd.Index(cycles, name="cycle"))
        .melt(var_name="channel", value_name="marker", ignore_index=False)
        .reset_index()
    )


def _plain(name: str) -> str:
    if number := re.fullmatch(r"(\d+)(?:[.,]0+)?", name):
        return str(int(number[1]))
    return re.sub(r"[\W_]+", "", name).lower()


def _meanings(channels: list[Channel], rows: pd.DataFrame) -> Mapping[tuple[int, str], list[Channel]]:
    """List the channels that each spelling may mean: `w1GFP` also goes by `GFP`, `w1` and `1`."""
    numbers = rows[rows["channel"].map(_plain).astype(object).str.isdecimal().astype(bool)]
    values = numbers["channel"].map(lambda name: int(_plain(name)))
    # MCMICRO's markers.csv counts on through the cycles.
    is_running = values.is_unique and sorted(values) == list(range(1, len(values) + 1))
    firsts = values.groupby(numbers["cycle"]).min() if is_running else {}
    meanings: dict[tuple[int, str], list[Channel]] = {}
    for channel in channels:
        spellings = set()
        if channel.position is not None:
            spellings.add(str(channel.position + firsts.get(channel.cycle, 0 if (values == 0).any() else 1)))
        elif numbered := _NUMBERED.fullmatch(channel.name):
            spellings |= {str(int(numbered[1])), _plain(numbered[2]), _plain(channel.name[: numbered.end(1)])}
        for spelling in spellings - {""}:
            meanings.setdefault((channel.cycle, spelling), []).append(channel)
    exact: dict[tuple[int, str], list[Channel]] = {}
    for channel in channels:
        exact.setdefault((channel.cycle, _plain(channel.name)), []).append(channel)
    return meanings | exact
