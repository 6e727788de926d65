"""What a run can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Options:
    """The input of a run and its settings, named as in the functions that take them.

    Attributes
    ----------
    source
        A folder of raw cycles, or an image file or a folder of them.
    cycles
        Whether `source` holds raw cycles. By default the files' names tell.
    masks, points
        Cells found elsewhere, which take the place of segmentation.
    references, label_key
        Dots that a person has named in another program, and the column with those names.
    phenotyper
        The file of a `Phenotyper`, which takes the place of learning.
    phenotypes
        Whether to learn phenotypes from the confidently gated cells and from people's references.
    labelling
        Whether a person will label cells afterwards, so that they are embedded even while there are no references.
    exports
        The further kinds of file to write.
    """

    source: Path
    cycles: bool | None = None
    panel: Path | None = None
    pattern: str | None = None
    pixel_size: float | None = None
    channel_names: Path | None = None
    by_marker: bool | None = None
    z: int | Literal["max"] | None = None
    time: int | None = None
    metadata: Path | None = None
    reference_cycle: int | None = None
    masks: Path | None = None
    points: Path | None = None
    nucleus: tuple[str, ...] = ()
    membrane: tuple[str, ...] = ()
    positive_only: bool = False
    diameter: float | None = None
    model: Path | None = None
    rules: Path | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    references: Path | None = None
    label_key: str | None = None
    phenotyper: Path | None = None
    phenotypes: bool = True
    labelling: bool = False
    seed: int = 0
    device: str = "auto"
    exports: tuple[str, ...] = ()

    def given(self, *names: str) -> list[str]:
        """List those of these options that differ from their defaults."""
        return [name for name in names if getattr(self, name) != getattr(Options, name)]
