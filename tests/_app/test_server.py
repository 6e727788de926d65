import asyncio
import json

import pytest
from tornado.httpclient import AsyncHTTPClient
from tornado.httpserver import HTTPServer
from tornado.testing import bind_unused_port

from sandi_sc._app.server import application
from sandi_sc._app.workbench import Workbench

KEY = {"Authorization": "Bearer secret"}


def fetch(path, headers, body=None):
    async def exchange():
        socket, port = bind_unused_port()
        server = HTTPServer(application(Workbench(), "secret"))
        server.add_sockets([socket])
        try:
            options = {"method": "GET" if body is None else "POST", "headers": headers, "body": body}
            return await AsyncHTTPClient().fetch(f"http://127.0.0.1:{port}{path}", raise_error=False, **options)
        finally:
            server.stop()

    return asyncio.run(exchange())


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        (KEY, 200),
        (KEY | {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({}, 403),
        ({"Authorization": "Bearer guess"}, 403),
        (KEY | {"Origin": "http://other.example"}, 403),
        (KEY | {"Origin": "http://127.0.0.1:1"}, 403),
        (KEY | {"Host": "other.example", "Origin": "http://other.example"}, 403),
    ],
)
def test_a_call_needs_the_token_and_our_own_origin(headers, code):
    assert fetch("/call/app/state", headers, "{}").code == code


@pytest.mark.parametrize("name", ["close", "_start", "__init__"])
def test_only_exposed_methods_can_be_called(name):
    assert "no action" in json.loads(fetch(f"/call/app/{name}", KEY, "{}").body)["error"]


def test_the_page_holds_no_token_and_cannot_be_framed():
    page = fetch("/", {})
    assert page.code == 200
    assert b"secret" not in page.body
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
