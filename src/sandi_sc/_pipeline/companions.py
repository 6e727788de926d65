"""Masks and marker sheets that lie with the images."""

from pathlib import Path

from sandi_sc._pipeline.options import Options
from sandi_sc.io._rasters import image_files

_MARKER_SHEETS = ("panel.csv", "panel.xlsx", "markers.csv", "channels.csv")


def images_and_masks(path: Path) -> tuple[Path, Path | None]:
    """Tell a folder's images from their masks, where each have a subfolder; the masks would be read as images."""
    images = next((path / name for name in ("images", "img") if (path / name).is_dir()), None)
    if images is None or not (path / "masks").is_dir() or image_files(path, is_deep=False):
        return path, None
    return images, path / "masks"


def marker_sheet_in(source: Path) -> Path | None:
    """Find a sheet of marker names among the images."""
    return next((source / name for name in _MARKER_SHEETS if (source / name).is_file()), None)


def unused_companions(options: Options) -> list[str]:
    """Tell of each such file in the input that no option takes up."""
    hints = []
    if not options.given("panel", "channel_names") and (sheet := marker_sheet_in(options.source)):
        option = "panel" if options.cycles else "channel_names"
        hints.append(f"{sheet} is not used. If it names the markers, give it as `{option}`.")
    if not options.given("masks", "points") and (masks := options.source / "masks").is_dir():
        hints.append(f"{masks} is not used. To take the cells from it, give it as `masks`.")
    return hints
