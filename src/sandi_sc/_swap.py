"""Replacing a folder so that, whenever the process dies, its path holds the old content or the new."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

_CURRENT_FOLDER, _EXCHANGE = -100, 2


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    """Yield a scratch path, beside `target`, that takes its place once the block has succeeded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.new")
    with _locked(target):
        _restore(target)
        for leftover in (scratch, _previous(target)):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            yield scratch
            if not target.exists():
                scratch.rename(target)
            elif not _exchange(scratch, target):
                target.rename(_previous(target))
                scratch.rename(target)
        finally:
            _restore(target)
            for leftover in (scratch, _previous(target)):
                shutil.rmtree(leftover, ignore_errors=True)


def recover_folder(target: Path) -> None:
    """Put the old folder back if a process died between the two renames of a system that cannot exchange folders."""
    if not target.exists() and _previous(target).exists():
        with _locked(target):
            _restore(target)


def _previous(target: Path) -> Path:
    return target.with_name(f"{target.name}.previous-save")


def _restore(target: Path) -> None:
    if not target.exists() and _previous(target).exists():
        _previous(target).rename(target)


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise OSError(f"Another process is saving to {target}. Try again when it has finished.") from error
    try:
        yield
    finally:
        if sys.platform != "win32":
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _EXCHANGE) == 0
