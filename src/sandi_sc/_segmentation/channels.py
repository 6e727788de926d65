"""Which of an image's channels the segmenter reads."""

import re
from collections.abc import Sequence

# In order of preference: DNA dyes, the iridium intercalator of mass cytometry, histones, then an unmixed counterstain.
_NUCLEAR_STAINS = (
    r"dapi|hoechst|draq ?5|sytox|syto ?\d+|to-?pro|nucleus|nuclei|nuclear|nuc",
    r"(ds)?dna|ir ?19[13](di)?|19[13] ?ir|iridium",
    r"histone[ _-]?(h?3)?|hh3|h3",
    r"ha?ematoxylin",
)
_COLOUR_NAMES = {("r", "g", "b"), ("red", "green", "blue")}
# Histone marks such as H3K27me3 show only some nuclei, and the others only resemble a stain's name.
_LOOKALIKES = r"phospho|^p[ _-]h|h3[ _-]?(k|s|ser)\d|b7[ _-]?h3|dna[ _-]?pk"


def nuclear_channels(channels: Sequence[str]) -> list[str]:
    """List the channels whose names say that they show every nucleus, the likeliest first."""
    plain = [name for name in channels if not re.search(_LOOKALIKES, name, re.IGNORECASE)]
    found = [
        name
        for stain in _NUCLEAR_STAINS
        for name in plain
        if re.search(rf"(?<![a-z])({stain})(?![a-z])", name, re.IGNORECASE)
    ]
    return list(dict.fromkeys(found))


def is_colour_picture(channels: Sequence[str]) -> bool:
    """Tell whether the channels are red, green and blue."""
    return tuple(name.lower() for name in channels) in _COLOUR_NAMES
