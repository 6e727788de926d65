"""Which of an image's channels the segmenter reads."""

import re
from collections.abc import Sequence

# In order of preference: DNA dyes, the iridium intercalator of mass cytometry, then histones.
_NUCLEAR_STAINS = (
    r"dapi|hoechst|draq ?5|sytox|syto ?\d+|to-?pro|nucleus|nuclei|nuclear|nuc",
    r"(ds)?dna|ir ?19[13](di)?|19[13] ?ir|iridium",
    r"histone[ _-]?(h?3)?|hh3|h3",
)
_COLOUR_NAMES = {("r", "g", "b"), ("red", "green", "blue")}


def nuclear_channels(channels: Sequence[str]) -> list[str]:
    """List the channels whose names say that they show every nucleus, the likeliest first."""
    # A mark such as H3K27me3 or phospho-H3 shows only some nuclei.
    plain = [name for name in channels if not re.search(r"phospho|^p[ _-]h|k\d|s(er)?(10|28)\b", name, re.IGNORECASE)]
    found = [
        name
        for stain in _NUCLEAR_STAINS
        for name in plain
        if re.search(rf"(?<![a-z])({stain})(?![a-z]|-pk)", name, re.IGNORECASE)
    ]
    return list(dict.fromkeys(found))


def is_colour_picture(channels: Sequence[str]) -> bool:
    """Tell whether the channels are red, green and blue."""
    return tuple(name.lower() for name in channels) in _COLOUR_NAMES
