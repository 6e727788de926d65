"""How the library talks to its user: warnings, progress bars and lists of names."""

import inspect
import numbers
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")

# Where a front end sets this, it wraps each long loop in place of a bar, and is called as `progress` is.
watcher: ContextVar[Callable[..., Iterable] | None] = ContextVar("watcher", default=None)


class SandiWarning(UserWarning):
    """Something that the user should know about a result, such as cells left out or stale results dropped."""


def warn(message: str) -> None:
    """Issue a `SandiWarning` that points at the user's own call."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("sandi_sc."), frames)
    warnings.warn(message, SandiWarning, stacklevel=len(list(inside)) + 1)


def inform(message: str) -> None:
    """Print a message, unless the variable `SANDI_SC_QUIET` is set."""
    if not os.environ.get("SANDI_SC_QUIET"):
        # A redirected Windows console cannot encode a marker such as γH2AX.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(message.encode(encoding, "replace").decode(encoding), flush=True)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    if not quoted:
        return "none"
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    """Write a number of things."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse an option's value unless it is one of `choices`."""
    if value not in (choices := list(choices)):
        raise ValueError(f"`{option}` is {value!r}; it must be one of {listing(choices, most=20)}.")


def check_count(option: str, value: object, least: int = 1, most: int | None = None) -> None:
    """Refuse an option that is not a whole number in this range."""
    count = int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else least - 1
    if count < least or (most is not None and count > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"`{option}` is {value!r}; it must be a whole number {span}.")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar for a loop of over a second, unless `SANDI_SC_QUIET` is set. A log gets it once a minute."""
    if (watch := watcher.get()) is not None:
        return watch(items, description, total)
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    pace: dict[str, Any] = {"delay": 1} if is_watched else dict.fromkeys(("delay", "mininterval", "maxinterval"), 60)
    return tqdm(items, desc=description, total=total, disable=bool(os.environ.get("SANDI_SC_QUIET")), **pace)
