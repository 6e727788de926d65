"""The local web server. Only this computer can reach it, and only a page that has its token can call it."""

import asyncio
import json
import secrets
import signal
import tempfile
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler

from sandi_sc._app import STATIC
from sandi_sc._app.calls import answer
from sandi_sc._app.workbench import Workbench

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class _Local(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        # Another site can point its own name at this computer, so the name counts too. An SSH tunnel changes the port.
        own_origin = f"http://{self.request.host}"
        is_foreign = self.request.headers.get("Origin", own_origin) != own_origin
        if is_foreign or self.request.host_name not in (_LOOPBACK, "localhost"):
            raise HTTPError(403)


class _Page(_Local, StaticFileHandler):
    def get_content_type(self) -> str:
        # Windows' registry may call scripts plain text, which a browser will not run as modules.
        return "text/javascript" if self.path.endswith(".js") else super().get_content_type()


class _Call(_Local):
    async def post(self, target: str, name: str) -> None:
        given = self.request.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, f"Bearer {self.settings['token']}".encode()):
            raise HTTPError(403)
        try:
            arguments = json.loads(self.request.body)
        except ValueError:
            raise HTTPError(400) from None
        work = self.settings["threads"].submit(answer, self.settings["targets"][target], name, arguments)
        self.write(await asyncio.wrap_future(work))


def application(workbench: Workbench, token: str) -> Application:
    """Route the page's files, and its calls."""
    targets = {"app": lambda: workbench, "labelling": workbench.labelling, "inspection": workbench.inspection}
    routes: list[Any] = [
        (rf"/call/({'|'.join(targets)})/(\w+)", _Call),
        (r"/(.*)", _Page, {"path": STATIC, "default_filename": "index.html"}),
    ]
    return Application(routes, token=token, targets=targets, threads=ThreadPoolExecutor(8), log_function=lambda _: None)


def serve(path: Path | None, port: int, browser: bool) -> None:
    """Serve the app until Ctrl+C, and then save the labels into the store."""
    workbench = Workbench()
    if path is not None:
        workbench.open(path)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as private:
        asyncio.run(_listen(workbench, port, Path(private) if browser else None))
    print("Stopping. Labels are being saved.", flush=True)
    workbench.close()


async def _listen(workbench: Workbench, port: int, private: Path | None) -> None:
    try:
        sockets = bind_sockets(port, _LOOPBACK)
    except OSError as error:
        raise OSError(f"Port {port} cannot be used ({error.strerror}). Leave --port out to take a free one.") from error
    token = secrets.token_urlsafe(32)
    HTTPServer(application(workbench, token)).add_sockets(sockets)
    # A cookie would also go to other users' servers on this computer. A fragment goes to none.
    address = f"http://{_LOOPBACK}:{sockets[0].getsockname()[1]}/#{token}"
    print(f"The app is at {address}\nThe address is its key: keep it to yourself. Ctrl+C saves and stops.", flush=True)
    if private is not None:
        # Other users can read a browser's command line, but not this file.
        (start := private / "sandi_sc.html").write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
        threading.Thread(target=webbrowser.open, args=(start.as_uri(),), daemon=True).start()
    await asyncio.Event().wait()
