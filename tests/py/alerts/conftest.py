import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Endpoint(ThreadingHTTPServer):
    """Records each request, then lets `answer(handler)` reply. By default that is 204."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.requests = []
        self.answer = lambda handler: handler.send_response(204)
        self.closing = threading.Event()

    @property
    def seqs(self):
        return [json.loads(body)["seq"] for _, body in self.requests]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            (dict(self.headers), self.rfile.read(int(self.headers["content-length"])))
        )
        self.server.answer(self)
        with suppress(ConnectionError):  # the sender gives up on a slow endpoint
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(db, monkeypatch):
    """`webhook(name)` starts an endpoint that gets acme's `circuit.reset` events."""
    monkeypatch.setenv("no_proxy", "*")
    db.execute("SELECT perimeter.create_tenant('acme')")
    endpoints = []

    def start(name="ops", events=("circuit.reset",), user=""):
        endpoints.append(endpoint := Endpoint())
        threading.Thread(target=endpoint.serve_forever, args=[0.01]).start()
        arguments = [name, endpoint.url.replace("//", f"//{user}"), events and list(events)]
        [(endpoint.secret,)] = db.execute("SELECT perimeter.add_webhook('acme', %s, %s, %s)", arguments)
        return endpoint

    yield start
    for endpoint in endpoints:
        endpoint.closing.set()
        endpoint.shutdown()
        endpoint.server_close()
