"""The labelling screen over Jupyter's own connection, which needs no port and so works on a remote hub too."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from anywidget import AnyWidget
from IPython.core.getipython import get_ipython

from sandi_sc._app import STATIC
from sandi_sc._app.calls import Json, answer
from sandi_sc._app.labelling import Labelling

_IMPORT = re.compile(r'^import .* from "\./(.+)";$', re.MULTILINE)


def _bundle(name: str, included: set[str]) -> str:
    """Put each of a module's imports in place of its import line, as a widget is one module."""
    if name in included:
        return ""
    included.add(name)
    return _IMPORT.sub(lambda line: _bundle(line[1], included), (STATIC / name).read_text("utf-8"))


class LabellingWidget(AnyWidget):
    """Passes the page's calls to a sitting, which hands the table over, up to date, while a notebook cell runs."""

    _esm = _bundle("widget.js", set())
    _css = (STATIC / "style.css").read_text("utf-8")

    def __init__(self, labelling: Labelling) -> None:
        super().__init__()
        self._labelling, self._threads = labelling, ThreadPoolExecutor(6)
        self.on_msg(lambda _, message, __: self._threads.submit(self._answer, message))
        self._pause = ExitStack()
        self._hooks = ExitStack()
        if shell := get_ipython():
            for event, hook in {
                "pre_run_cell": lambda *_: self._pause.enter_context(labelling.paused()),
                "post_run_cell": lambda *_: self._pause.close(),
            }.items():
                shell.events.register(event, hook)
                self._hooks.callback(shell.events.unregister, event, hook)

    def close(self) -> None:
        """Close the view, and let go of the data."""
        self._hooks.close()
        self._pause.close()
        super().close()

    def _answer(self, message: Json) -> None:
        self.send({"id": message["id"], **answer(lambda: self._labelling, message["name"], message["arguments"])})
