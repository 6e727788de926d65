"""A person's edits to the references and to the list of types, each on disk at once and each undoable."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from anndata import AnnData

from sandi_sc._elements.journal import Journal, Reference
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.table import BACKGROUND, UNASSIGNED

_LONGEST_NAME = 100
_NONE = Reference(None)


class Change(NamedTuple):
    """New references for some cells, and the list of types afterwards."""

    cells: Mapping[str, Reference]
    types: list[str]


class Labels:
    """The references as the person has left them, which may be ahead of the table."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.types = journal, journal.types
        self.references: dict[str, Reference] = {}
        self.edits = 0
        self._inverses: list[Change] = []
        self._lock = threading.RLock()

    @property
    def can_undo(self) -> bool:
        """Whether an edit of this sitting is left to take back."""
        return bool(self._inverses)

    def follow(self, table: AnnData) -> None:
        """Take over the table's references, which code may have changed, unless they lag behind ours."""
        found = get_references(table).dropna()
        with self._lock:
            if not self.journal.has_waiting:
                self.references = {cell: Reference(str(label), source) for cell, label, source in found.itertuples()}
                names = {str(own.label) for own in self.references.values()} - {BACKGROUND}
                self.types = self.types + sorted(names - set(self.types))

    def counts(self, by_person: bool) -> Counter[str | None]:
        """Count each type's references from people, or those from marker rules."""
        return Counter(own.label for own in self.references.values() if (own.source == PERSON) == by_person)

    def give(self, cell: str, label: str | None) -> None:
        """Label a cell, or take its label away."""
        with self._lock:
            if label not in (None, BACKGROUND, *self.types):
                raise ValueError(f"There is no type {label!r} any more.")
            self._edit(Change({cell: Reference(label)}, self.types))

    def add_type(self, name: str) -> None:
        """Add a type at the end of the list."""
        with self._lock:
            if (name := self._spelt(name)) in (BACKGROUND, *self.types):
                raise ValueError(f"There is already a type {name!r}.")
            self._edit(Change({}, [*self.types, name]))

    def rename_type(self, old: str, new: str | None) -> None:
        """Rename a type. Another type's name merges the two, and `None` removes it with its labels."""
        with self._lock:
            if old not in self.types:
                raise ValueError(f"There is no type {old!r} any more.")
            new = None if new is None else self._spelt(new, but=old)
            is_gone = new != old and new in (None, BACKGROUND, *self.types)
            types = [new if name == old and new else name for name in self.types if not (is_gone and name == old)]
            cells = {cell: own._replace(label=new) for cell, own in self.references.items() if own.label == old}
            self._edit(Change(cells, types))

    def undo(self) -> list[str]:
        """Take back the last edit, and give the cell that it labelled, if it did."""
        with self._lock:
            if not self._inverses:
                return []
            inverse = self._inverses[-1]
            is_label = inverse.types == self.types and len(inverse.cells) == 1
            self._make(inverse)
            self._inverses.pop()
            return list(inverse.cells) if is_label else []

    def _spelt(self, name: str, but: str | None = None) -> str:
        """Tidy a typed name; one that differs from a type's only in letter case means that type."""
        name = " ".join(str(name).split())
        if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
            raise ValueError(f"A type's name has 1 to {_LONGEST_NAME} printable characters.")
        if name.lower() == UNASSIGNED.lower():
            raise ValueError(f"{UNASSIGNED!r} is kept for cells that have no type. Choose another name.")
        return next((own for own in (BACKGROUND, *self.types) if own.lower() == name.lower() and own != but), name)

    def _edit(self, change: Change) -> None:
        inverse = Change({cell: self.references.get(cell, _NONE) for cell in change.cells}, self.types)
        self._make(change)
        self._inverses.append(inverse)

    def _make(self, change: Change) -> None:
        self.journal.record(*change)
        # Replaced rather than changed, so that other threads can read them without the lock.
        self.references = {cell: own for cell, own in {**self.references, **change.cells}.items() if own.label}
        self.types = change.types
        self.edits += 1
