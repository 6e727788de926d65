"""What a page is made of: sections of paragraphs, tables and pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image

from sandi_sc.io._csv import inert
from sandi_sc.pl._canvas import offscreen

_DPI, _SCREEN_DPI = 140, 84
_QUALITY = {"quality": 90, "method": 2}
_MOST_ROWS = 300


@dataclass(frozen=True)
class Paragraph:
    """Some text."""

    text: str


@dataclass(frozen=True)
class Picture:
    """A WebP file in base64, and its size on the page."""

    caption: str
    webp: str
    width: int
    height: int


@dataclass(frozen=True)
class Table:
    """The first rows of a frame as text, and all of it as a CSV file in base64."""

    caption: str
    columns: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    n_rows: int
    csv: str


@dataclass
class Section:
    """A part of the page, and the problems that it has for the top of the page."""

    title: str
    blocks: list[Paragraph | Picture | Table] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def say(self, text: str) -> None:
        """Add a paragraph."""
        self.blocks.append(Paragraph(text))

    def tabulate(self, caption: str, frame: pd.DataFrame) -> None:
        """Add a frame without its index, and without the columns that are empty."""
        frame = frame.loc[:, (frame.notna() & frame.astype(object).ne("")).any().to_numpy()].reset_index(drop=True)
        rows = [[spell(value) for value in row] for row in frame.head(_MOST_ROWS).astype(object).to_numpy()]
        is_numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
        csv = inert(frame).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")
        self.blocks.append(Table(caption, list(map(str, frame)), is_numeric, rows, len(frame), _base64(csv)))

    def draw(self, caption: str, plot: Callable[[], Axes | list[Axes]]) -> None:
        """Add the figure that `plot` makes."""
        with self.attempting(f"The figure “{caption}”"), offscreen(), warnings.catch_warnings():
            # The font's gaps show in the picture; the tables have the same names in the browser's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing", UserWarning)
            drawn = plot()
            figure, file = (drawn[0] if isinstance(drawn, list) else drawn).figure, io.BytesIO()
            figure.savefig(
                file, format="webp", dpi=_DPI, facecolor="white", bbox_inches="tight", pil_kwargs={**_QUALITY}
            )
            with Image.open(file) as saved:
                width, height = (round(side * _SCREEN_DPI / _DPI) for side in saved.size)
            self.blocks.append(Picture(caption, _base64(file.getvalue()), width, height))

    @contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """Let a part that the data do not allow give its reason, and not cost the user the rest of the page."""
        try:
            yield
        except (KeyError, ValueError) as error:
            self.problems.append(f"{what} could not be made: {error.args[0] if error.args else error}")


def spell(value: object) -> str:
    """Write a value for a table: numbers to three significant digits, or whole if larger."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        number = float(value)
        return f"{number:,.0f}" if abs(number) >= 100 or number % 1 == 0 else f"{number:#.3g}"
    return str(value)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode("ascii")
