import itertools
import json
import subprocess
import sys
import threading
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

USAGE = {"prompt_tokens": 1000, "completion_tokens": 120, "total_tokens": 1120}
PRICE = Decimal("0.0037")


class StandIn(BaseHTTPRequestHandler):
    """OpenAI's chat endpoint. Asked to "ramble", it streams until the client hangs up."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = {"id": "c1", "created": 0, "model": request["model"], "object": "chat.completion"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": "word"}}
            self.wfile.write(json.dumps({**reply, "choices": [choice], "usage": USAGE}).encode())
            return
        reply["object"] = "chat.completion.chunk"
        with suppress(ConnectionError):
            for _ in itertools.count() if request["messages"][0]["content"] == "ramble" else range(120):
                self.event(json.dumps({**reply, "choices": [{"index": 0, "delta": {"content": "word "}}]}))
            self.event(json.dumps({**reply, "choices": [], "usage": USAGE}))
            self.event("[DONE]")

    def event(self, data):
        self.wfile.write(f"data: {data}\n\n".encode())


@pytest.fixture
def model():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def example(pytestconfig, environment, model):
    command = [sys.executable, pytestconfig.rootpath / "examples/openai_guard.py"]
    env = {
        **environment,
        "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}",
        "OPENAI_API_KEY": "none",
    }
    return lambda *arguments: subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_a_call_is_booked_at_its_list_price(example, books, flags):
    done = example(*flags, "Hello")
    assert (done.returncode, done.stdout.split()[0]) == (0, "word")
    assert books.endings() == [("succeeded", PRICE)]


def test_a_stream_that_runs_away_is_cut_off(example, books):
    done = example("--stream", "ramble")
    assert "past its hold" in done.stderr
    assert done.stdout.count("word") == 1000
    assert books.endings() == [("cost_aborted", Decimal("0.0100025"))]


def test_a_refused_call_never_reaches_the_model(example, books, model):
    books.budget(0)
    assert "Refused (over_budget)" in example("Hello").stderr
    assert model.requests == []
