"""The standalone app's state: the open project, the task that is running, and the labelling sitting."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sandi_sc._app.calls import Json, exposed
from sandi_sc._app.inputs import folder_listing
from sandi_sc._app.inspection import Inspection
from sandi_sc._app.labelling import Labelling
from sandi_sc._app.project import Project
from sandi_sc._app.settings import as_path
from sandi_sc._app.tasks import Task
from sandi_sc._elements.journal import Journal
from sandi_sc._messages import warn
from sandi_sc._pipeline.exports import why_not_exportable


class Workbench:
    """What the page works on. While a task runs, nothing else touches the project."""

    def __init__(self) -> None:
        self._project: Project | None = None
        self._task: Task | None = None
        self._labelling: Labelling | None = None
        self._saved_edits = 0
        # Goes up whenever the results are others, which tells the page to forget what it has of them.
        self._version = 0
        self._described: Json | None = None
        self._lock = threading.RLock()

    def labelling(self) -> Labelling:
        """Give the sitting at the project's table. One that is open goes on while it is being saved."""
        if (sitting := self._labelling) is not None:
            return sitting
        with self._idle() as project:
            if self._labelling is None:
                self._labelling = Labelling(project.results())
                self._saved_edits = -self._labelling.restored
            return self._labelling

    def inspection(self) -> Inspection:
        """Give the figures of the project's results."""
        with self._idle() as project:
            return Inspection(project.results())

    def close(self) -> None:
        """Stop any task, and save the labels into the store."""
        if self._task is not None:
            self._task.cancel()
            self._task.wait()
        if self._project is not None and self._unsaved():
            self._export(self._project, ["store"])

    @exposed
    def state(self) -> Json:
        """Give the project and the last task."""
        # First, so that a task that has ended never comes with the project as it was before.
        task = self._task and self._task.describe()
        return {"task": task, "project": self._described, "version": self._version, "unsaved": self._unsaved()}

    @exposed
    def browse(self, path: str = "") -> Json:
        """List a folder; by default the working directory."""
        return folder_listing(as_path(path))

    @exposed
    def open(self, path: str | Path) -> Json:
        """Open a folder, a file or saved results."""
        with self._lock:
            self._refuse_while_busy()
            project = Project(as_path(path))
            self.close()
            self._project, self._task = project, None
            self._forget_results()
            return self._changed(project)

    @exposed
    def configure(self, values: Mapping[str, Any]) -> Json:
        """Change settings."""
        with self._idle() as project:
            project.configure(values)
            return self._changed(project)

    @exposed
    def move_results(self, path: str) -> Json:
        """Choose the folder for the results."""
        if not path.strip():
            raise ValueError("The results need a folder.")
        with self._idle() as project:
            self.close()
            project.move_results(as_path(path))
            self._task = None
            self._forget_results()
            return self._changed(project)

    @exposed
    def rename_marker(self, index: int, name: str) -> Json:
        """Name the marker of a channel."""
        with self._idle() as project:
            project.rename_marker(index, name)
            return self._changed(project)

    @exposed
    def run(self, last: str | None = None) -> Json:
        """Start the steps, up to `last` or all."""

        def work(project: Project, task: Task) -> str:
            # The run takes the labels from their journal.
            self._forget_results()
            try:
                project.run(last, task.tell)
            finally:
                project.load()
            return "Finished. The results are saved."

        return self._start("run", work)

    @exposed
    def save(self, what: Sequence[str]) -> Json:
        """Start saving some of the project's `export_paths`."""
        return self._start("save", lambda project, _: self._export(project, what))

    @exposed
    def cancel(self) -> Json:
        """Ask the task to stop."""
        if self._task is not None:
            self._task.cancel()
        return self.state()

    def _start(self, title: str, work: Callable[[Project, Task], str]) -> Json:
        with self._idle() as project:
            self._task = Task(title, lambda task: work(project, task), lambda: self._changed(project))
            return self.state()

    def _export(self, project: Project, what: Sequence[str]) -> str:
        table_is_embedded = dict(project.describe()["steps"])["embed"]
        if self._labelling is None and table_is_embedded and Journal(project.results()).path.exists():
            self._labelling = Labelling(project.results())
        edits = self._labelling.labels.edits if self._labelling else 0
        with self._labelling.settled() if self._labelling else nullcontext():
            reasons = {name: why_not_exportable(name, project.results()) for name in what}
            what = [name for name, reason in reasons.items() if reason is None]
            for name in reasons.keys() - what:
                refusal = f"{project.export_paths()[name].name} was not saved: {reasons[name]}."
                if not what:
                    raise ValueError(refusal)
                warn(refusal)
            for name in what:
                project.export(name)
                self._saved_edits = edits if name == "store" else self._saved_edits
        return f"Saved {', '.join(str(project.export_paths()[name]) for name in what)}."

    def _unsaved(self) -> int:
        return self._labelling.labels.edits - self._saved_edits if self._labelling else 0

    def _forget_results(self) -> None:
        self._labelling, self._saved_edits = None, 0
        self._version += 1

    def _changed(self, project: Project) -> Json:
        self._described = project.describe()
        return self.state()

    def _refuse_while_busy(self) -> None:
        if self._task is not None and self._task.is_running:
            raise ValueError("The app is busy with a run or a save. Wait for it, or cancel it.")

    @contextmanager
    def _idle(self) -> Iterator[Project]:
        with self._lock:
            self._refuse_while_busy()
            if self._project is None:
                raise ValueError("Nothing is open. Choose your data first.")
            yield self._project
