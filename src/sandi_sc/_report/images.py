"""The sections on what was read, how it was aligned, and the cells found in it."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc import pl
from sandi_sc._elements.cells import candidate_cells
from sandi_sc._elements.images import Image, get_image, get_images
from sandi_sc._elements.notes import KEY, get_notes, keys_with_role
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.sizes import describe_giants, giant_cells
from sandi_sc._messages import counted, listing
from sandi_sc._report.blocks import Section
from sandi_sc.pl._registration import is_registered, recorded_shifts, worst_first

MOST_PICTURES = 4
# How far an image may be from the median of all before it is pointed out.
_ODD_AREA, _ODD_COUNT = 2, 10


def _analysed_images(sdata: SpatialData) -> list[Image]:
    """Open all images but raw cycles, if there are any."""
    return get_images(sdata) if set(sdata.images) - set(keys_with_role(sdata, "cycle")) else []


def describe_data(section: Section, sdata: SpatialData, table: AnnData | None) -> None:
    """List the images and their channels."""
    cycles = keys_with_role(sdata, "cycle")
    images = _analysed_images(sdata) or [get_image(sdata, key) for key in cycles]
    facts = [counted(len(images), "image")]
    facts += [f"made from {counted(len(cycles), 'raw image')}"] * bool(cycles and is_registered(sdata))
    facts += [] if table is None else [f"with {counted(table.n_obs, 'cell')}"]
    channels = dict.fromkeys(name for image in images for name in image.channels)
    section.say(f"{', '.join(facts)}." + f" Channels: {', '.join(channels)}." * bool(channels))
    if not images:
        return
    notes = [get_notes(sdata, image.key) for image in images]
    frame = pd.DataFrame(
        {
            "Image": [image.key for image in images],
            "Specimen": [own.get("specimen") for own in notes],
            "Width": [image.shape[1] for image in images],
            "Height": [image.shape[0] for image in images],
            "Channels": [len(image.channels) for image in images],
            "µm a pixel": np.array([image.pixel_size for image in images], float),
        }
    )
    section.tabulate("Images.", pd.concat([frame, pd.DataFrame([own.get("metadata", {}) for own in notes])], axis=1))
    if unknown := [image.key for image in images if image.pixel_size is None]:
        section.problems.append(f"The pixel size of {listing(unknown)} is unknown, so lengths are not given in µm.")


def describe_registration(section: Section, sdata: SpatialData) -> None:
    """Show the shifts, and the cycles that matched worst."""
    if not is_registered(sdata):
        return
    frame = worst_first(recorded_shifts(sdata))
    names = frame["image"] + " cycle " + frame["cycle"].astype(str)
    for is_odd, what in (
        (frame["status"] == "failed", "could not be aligned, so their markers are missing"),
        ((frame["status"] == "consensus") & (frame["reason"] != ""), "took the other fields' shift, unchecked"),
        (frame["quench"].isin(["failed", "unpaired"]), "had no quench image subtracted"),
    ):
        if is_odd.any():
            section.problems.append(f"These cycles {what}: {listing(names[is_odd])}.")
    if frame.empty:
        return section.say("Each field has one cycle, so there was nothing to align.")
    section.say(f"{(frame['status'] == 'ok').sum():,} of {counted(len(frame), 'cycle')} matched their reference.")
    columns = ["image", "cycle", "status", "score", "dy", "dx", "angle", "error", "quench", "reason"]
    section.tabulate("Cycles, the worst first. Shifts and errors are in pixels, angles in degrees.", frame[columns])
    section.draw("Shifts by field and cycle.", partial(pl.shifts, sdata))
    present = frame[[bool(keys_with_role(sdata, "cycle", key)) for key in frame["image"]]]
    for row in present[present["reason"] != "there is no image"].head(MOST_PICTURES // 2).itertuples():
        caption = f"Cycle {row.cycle} of {row.image}, among the worst matches. Agreement with the reference is white."
        section.draw(caption, partial(pl.registration, sdata, row.image, row.cycle))


def describe_cells(section: Section, sdata: SpatialData) -> None:
    """Show the outlines, starting with the images whose cells are unlike the others'."""
    keys = [image.key for image in _analysed_images(sdata) if len(candidate_cells(sdata, image)) == 1]
    if keys and (table := own_table(sdata)) is not None:
        frame = _cell_counts(table, keys, list(sdata.points))
        for remark, own in frame[frame["Remark"] != ""].groupby("Remark", sort=False):
            section.problems.append(f"{remark} in {listing(own['Image'])}.")
        section.tabulate("Cells by image, any with a remark first.", frame)
        if len(giants := giant_cells(table)):
            section.problems.append(describe_giants(giants))
            section.tabulate("Cells too large to be one.", _giants(table, giants))
        keys = list(frame["Image"])
    for key in keys[:MOST_PICTURES]:
        section.draw(f"Cells in a part of {key}.", partial(pl.segmentation, sdata, key))


def _giants(table: AnnData, giants: pd.Series) -> pd.DataFrame:
    obs, area = table.obs.loc[giants.index], f"Area ({table.uns[KEY]['unit']}²)"
    return pd.DataFrame({"Cell": giants.index, "Image": obs["image"], area: obs["area"], "Times the median": giants})


def _cell_counts(table: AnnData, keys: list[str], points: list[str]) -> pd.DataFrame:
    by_image = table.obs.groupby(table.obs["image"].to_numpy(str))
    counts, areas = by_image.size().reindex(keys, fill_value=0), by_image["area"].median().reindex(keys)
    # A point's area is that of the disc around it, which says nothing of the cell.
    is_disc = by_image["region"].first().reindex(keys).isin(points)
    areas, discs, unit = areas.mask(is_disc), 2 * np.sqrt(areas.where(is_disc) / np.pi), table.uns[KEY]["unit"]
    incomplete = counts - by_image["complete"].sum().reindex(keys, fill_value=0)
    usual_area = areas.median() if areas.notna().any() else np.nan
    remarks = {
        "There are no measured cells": counts == 0,
        "Some cells lack a marker's value": incomplete > 0,
        "Cells are over twice the usual area": areas > _ODD_AREA * usual_area,
        "Cells are under half the usual area": areas < usual_area / _ODD_AREA,
        "There are under a tenth of the usual number of cells": counts < counts.median() / _ODD_COUNT,
    }
    frame = pd.DataFrame(
        {
            "Image": keys,
            "Cells": counts,
            f"Median area ({unit}²)": areas,
            f"Diameter of the disc around each point ({unit})": discs,
            "Lacking a marker": incomplete,
            "Excluded": by_image["excluded"].sum().reindex(keys) if "excluded" in table.obs else np.nan,
            "Remark": np.select(list(remarks.values()), list(remarks), ""),
        }
    )
    return frame.iloc[np.argsort((frame["Remark"] == "").to_numpy(), kind="stable")]
