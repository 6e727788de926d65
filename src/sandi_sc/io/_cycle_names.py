"""What a file's path says about its specimen, cycle, field and channel."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sandi_sc._messages import listing
from sandi_sc._segmentation.channels import nuclear_channels


def _numbered(word: str) -> re.Pattern[str]:
    """Match a word and its number. A single letter needs clear boundaries, or markers would match."""
    if len(word) == 1:
        return re.compile(rf"(?<![a-z0-9]){word}(\d+)(?![a-z\d])", re.IGNORECASE)
    return re.compile(rf"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))(?:{word})[ _-]?(\d+)", re.IGNORECASE)


_SURE_CYCLE = _numbered("cycle|cyc|round|rnd")
# In order of preference. `Cy3` and `c1` are left to be channels.
_CYCLES = (_SURE_CYCLE, _numbered("r"), _numbered("t"), re.compile(r"(?:^|(?<=/))(\d{1,3})(?=/)"))
_FIELDS = tuple(map(_numbered, ("fov|field|position|pos|site", "tile|xy", "region|reg|roi|scene", "s", "f")))
_QUENCH = re.compile(
    r"(?<![a-z])(?<!pre[ _-])(?:post[ _-]?)?(?:quench|bleach)(?:ed|ing)?(?![a-z])"
    # A mere `q` counts only after the cycle's number, since C1q is a marker.
    r"|(?P<cycle>(?:cycle|cyc|round|rnd|(?<![a-z\d])r)[ _-]?\d+)[ _-]?q(?![a-z\d])",
    re.IGNORECASE,
)
_NUMBERED_QUENCH = _numbered("quench|bleach")
_FILTER = re.compile(r"w\d.*|(c|ch|channel)\d+|cy[2-7]|fitc|tritc|gfp|(af|alexa)\d{3}", re.IGNORECASE)
_GROUPS = ("specimen", "cycle", "fov", "channel", "quench")
_CUT = "\0"

# Where a piece of text stands: in the file's name or in a folder's, and how far from the end.
Slot = tuple[bool, int]


@dataclass(frozen=True)
class Name:
    """What a path says; `specimen` and `channel` are empty where it does not say."""

    specimen: str
    fov: int
    cycle: int
    is_quench: bool
    channel: str


def look_like_cycles(paths: Sequence[str]) -> bool:
    """Tell whether most of these paths plainly name one of several cycles."""
    cycle = _choose(_CYCLES[:2], paths, len(paths) / 2)
    if cycle is None or len({int(number) for path in paths for number in cycle.findall(path)}) < 2:
        return False
    # `R1` and `R2` alone may as well be regions or replicates.
    return cycle is _SURE_CYCLE or bool(_choose(_FIELDS[:1], paths, len(paths) / 2) or nuclear_channels(paths))


def parse_pattern(paths: Sequence[str], suffixes: Sequence[str], pattern: str) -> dict[str, Name]:
    """Read the paths that end like `pattern`: a template with `{cycle}` and so on, or a regular expression."""
    expression = _expression(pattern)
    names = {}
    for path, suffix in zip(paths, suffixes, strict=True):
        if found := expression.search(path) or expression.search(path + suffix):
            parts = {group: value or "" for group, value in found.groupdict().items()}
            numbers = [re.findall(r"\d+", parts.get(group, "1")) for group in ("fov", "cycle")]
            if any(len(own) != 1 for own in numbers):
                raise ValueError(f"`pattern` finds {parts} in {path + suffix}, but a cycle or field is one number.")
            is_quench = bool(parts["quench"] if "quench" in parts else _QUENCH.search(path))
            specimen, channel = (
                _QUENCH.sub(r"\g<cycle>", parts.get(group, "")).strip("_-. ") for group in ("specimen", "channel")
            )
            names[path] = Name(specimen, int(numbers[0][0]), int(numbers[1][0]), is_quench, channel)
    return names


def _expression(pattern: str) -> re.Pattern[str]:
    if "(?P<" not in pattern:
        values = {"cycle": r"\d+", "fov": r"\d+", "field": r"\d+", "quench": "[^/]*?"}
        pieces = re.split(r"\{(\w+)\}", pattern)
        seen: list[str] = []
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                pieces[index] = re.escape(piece).replace(r"\*", "[^/]*?")
            else:
                pieces[index] = f"(?P={piece})" if piece in seen else f"(?P<{piece}>{values.get(piece, '[^/]+?')})"
                seen.append(piece)
        source = f"(?:^|/){''.join(pieces)}$"
    else:
        source = pattern
    try:
        expression = re.compile(re.sub(r"(\(\?P[<=])field\b", r"\1fov", source), re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"`pattern` {pattern!r} cannot be read: {error}.") from error
    if "cycle" not in expression.groupindex or set(expression.groupindex) - set(_GROUPS):
        raise ValueError(
            f"`pattern` names {listing(expression.groupindex)}. It needs 'cycle' and may have {listing(_GROUPS)}, as "
            "in '{specimen}_c{cycle}_f{fov}_{channel}.tif'."
        )
    return expression


def parse_usual(paths: Sequence[str], is_one_plane: Callable[[str], bool]) -> dict[str, Name]:
    """Read the paths that follow the folder's prevailing habit. Paths are relative, with `/` and without suffix."""
    plain = {path: _without_quench(path) for path in paths if not re.search(r"_thumb", path, re.IGNORECASE)}
    cycle = _choose(_CYCLES, list(plain.values()), len(plain) / 2) or _SURE_CYCLE
    plain = {path: text for path, text in plain.items() if len({int(number) for number in cycle.findall(text)}) == 1}
    # Before the cycle, `S1` is a specimen.
    tails = [text[next(cycle.finditer(text)).end() :] for text in plain.values()]
    field = _choose(_FIELDS[:3], list(plain.values()), len(plain) / 2) or _choose(_FIELDS[3:], tails, len(plain) * 0.6)
    names, pieces = {}, {}
    for path, text in plain.items():
        number, rest, fov = int(cycle.findall(text)[0]), cycle.sub(_CUT, text), 1
        if field is not None:
            start = rest.index(_CUT) if field in _FIELDS[3:] else 0
            if not (found := field.search(rest, start)):
                continue
            fov = int(found[1])
            rest = rest[:start] + field.sub(lambda own, fov=fov: _CUT if int(own[1]) == fov else own[0], rest[start:])  # type: ignore[misc]
        names[path] = Name("", fov, number, text != path, "")
        pieces[path] = _pieces(rest)
    channels = _take_channels({path: own for path, own in pieces.items() if is_one_plane(path)}, names)
    _drop_cycle_labels(pieces, names)
    return {
        path: replace(name, specimen=_joined(pieces[path].values()), channel=channels.get(path, ""))
        for path, name in names.items()
    }


def _without_quench(path: str) -> str:
    """Remove the word that marks a quench image; `quench2` stands for the one after cycle 2."""
    if not _SURE_CYCLE.search(path):
        path = _NUMBERED_QUENCH.sub(r"cycle\1", path)
    return _QUENCH.sub(r"\g<cycle>", _NUMBERED_QUENCH.sub("", path))


def _choose(patterns: Sequence[re.Pattern[str]], texts: Sequence[str], least: float) -> re.Pattern[str] | None:
    return next((own for own in patterns if sum(bool(own.search(text)) for text in texts) >= max(least, 1)), None)


def _pieces(rest: str) -> dict[Slot, list[str]]:
    """Split what is left of a path into words, by the place where they stand."""
    folders, _, name = rest.rpartition("/")
    pieces: dict[Slot, list[str]] = {}
    for in_name, text in ((False, folders), (True, name)):
        parts = [part.strip("_-. ") for part in re.split(f"[/{_CUT}]", text) if in_name or part.strip("_-. ")]
        pieces |= {(in_name, index - len(parts)): re.findall(r"[^_]+", part) for index, part in enumerate(parts)}
    return pieces


def _is_channel_word(word: str) -> bool:
    return bool(_FILTER.fullmatch(word) or nuclear_channels([word]))


def _take_channels(pieces: Mapping[str, dict[Slot, list[str]]], names: Mapping[str, Name]) -> dict[str, str]:
    """Cut the channel out of each path's words: from where a well-known one stands, or else the end of the name."""
    anchors = {}
    for path, own in pieces.items():
        found = [
            (slot, i) for slot, words in reversed(own.items()) for i, word in enumerate(words) if _is_channel_word(word)
        ]
        if found:
            anchors[path] = found[0]
    slot, start = Counter(anchors.values()).most_common(1)[0][0] if anchors else ((True, -1), 0)
    if not anchors and not any(own.get(slot) for own in pieces.values()):
        # In `Bx1_cycle1_CD3_s1`, the words between the two numbers.
        slot = (True, -2) if any((True, -3) in own for own in pieces.values()) else slot
    # Words before the anchor are the specimen's, as in `cycle1/Bx1_DAPI`, unless they vary with it, as in `405_DAPI`.
    leads = {path: tuple(own.get(slot, [])[:start]) for path, own in pieces.items()}
    if set(leads.values()) != {leads[path] for path in anchors} and not _specimens_share_channels(
        pieces, slot, start, names
    ):
        start = 0
    channels = {}
    for path, own in pieces.items():
        words = own.get(slot, [])
        channels[path], own[slot] = "_".join(words[start:]), words[:start]
    return channels


def _specimens_share_channels(
    pieces: Mapping[str, dict[Slot, list[str]]], slot: Slot, start: int, names: Mapping[str, Name]
) -> bool:
    """Tell whether some of the leading words come with several channels in one cycle, as a specimen's name does."""
    seen = defaultdict(set)
    for path, own in pieces.items():
        words = own.get(slot, [])
        seen[tuple(words[:start]), names[path].cycle, names[path].is_quench].add(tuple(words[start:]))
    return 2 * sum(len(own) > 1 for own in seen.values()) > len(seen)


def _drop_cycle_labels(pieces: Mapping[str, dict[Slot, list[str]]], names: Mapping[str, Name]) -> None:
    """Remove words that change with the cycle, such as a date or a list of markers: they name no specimen."""
    if len({name.cycle for name in names.values()}) < 2:
        return
    cycles: dict[tuple[Slot, int], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for path, own in pieces.items():
        for slot, words in own.items():
            for index, word in enumerate(words):
                cycles[slot, index][word].add(names[path].cycle)
    everywhere = {name.cycle for name in names.values()}
    lasting = {
        place for place, words in cycles.items() if any(2 * len(own) > len(everywhere) for own in words.values())
    }
    for own in pieces.values():
        for slot, words in own.items():
            own[slot] = [word for index, word in enumerate(words) if (slot, index) in lasting]


def _joined(pieces: Iterable[list[str]]) -> str:
    return "_".join(dict.fromkeys("_".join(words) for words in pieces if words))
