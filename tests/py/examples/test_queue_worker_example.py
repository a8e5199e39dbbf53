import subprocess
import sys
from decimal import Decimal

from pgperimeter import Perimeter

from ..client.helpers import PATIENCE, wait_for


def test_it_works_through_the_queue_and_stops_on_sigterm(pytestconfig, environment, service_url, books):
    with Perimeter(service_url) as p:
        for payload in ({"pages": ["One two.", "Three."]}, {"pages": ["word " * 60] * 9}, {}):
            p.admit("acme", "u1", payload=payload, max_cost="0.1")
    command = [sys.executable, pytestconfig.rootpath / "examples/queue_worker.py"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
        try:
            wait_for(lambda: books.ended() == 3)
        finally:
            worker.terminate()
        output, _ = worker.communicate(timeout=PATIENCE)
    assert worker.returncode == 0
    assert "3 words for 0.003" in output
    assert dict(books.endings()) == {
        "succeeded": Decimal("0.003"),
        "cost_aborted": Decimal("0.12"),
        "failed": Decimal("0.1"),
    }
