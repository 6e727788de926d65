"""What the page may call, and how results and errors go back to it."""

import base64
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from sandi_sc._messages import SandiWarning

F = TypeVar("F", bound=Callable[..., Any])
Json = dict[str, Any]

# Arguments that the library's messages name, and their fields on the page.
_FIELDS = {
    "nucleus": "Nuclear channels",
    "membrane": "Membrane channels",
    "diameter": "Cell width in pixels",
    "channel_names": "Marker sheet",
    "panel": "Marker sheet",
    "pattern": "Pattern of the names",
    "pixel_size": "Pixel size in µm",
    "masks": "Masks",
    "z": "Focal plane",
    "time": "Time point",
    "reference_cycle": "Reference cycle",
    "positive_only": "Keep only cells with a membrane marker",
}


def exposed(method: F) -> F:
    """Let the page call a method, with arguments and a result that JSON can hold."""
    method.__dict__["is_exposed"] = True
    return method


def answer(target: Callable[[], object], name: str, arguments: Mapping[str, Any]) -> Json:
    """Call an exposed method of the object that `target` gives, for a `result` or an `error`."""
    try:
        owner = target()
        if not getattr(method := getattr(type(owner), name, None), "is_exposed", False) or method is None:
            raise ValueError(f"The app has no action {name!r}. Reload the page.")
        return {"result": method(owner, **arguments)}
    except Exception as error:
        return {"error": in_plain_words(error)}


def in_plain_words(error: Exception) -> str:
    """Word an error for the page. One that is not about the input also goes to the log, with its traceback."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, ValueError | KeyError | OSError) and error.args:
        text = str(error.args[0] if isinstance(error, KeyError) else error)
        return re.sub(f"`({'|'.join(_FIELDS)})`", lambda found: f"“{_FIELDS[found[1]]}”", text)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs, or work on fewer images."
    logging.getLogger("sandi_sc").error("Unexpected error in the app", exc_info=error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error}). The details are in the log."


@contextmanager
def noting(notices: list[str]) -> Iterator[None]:
    """Add our warnings to a list, each once."""

    def note(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, SandiWarning) and str(message) not in notices:
            notices.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", SandiWarning)
        warnings.showwarning = note
        yield


def packed(values: np.ndarray, dtype: str) -> str:
    """Encode an array for one of JavaScript's typed arrays."""
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()
