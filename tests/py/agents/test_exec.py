"""`pgperimeter exec` caps a program, and otherwise stays out of its way."""

import json
import os
import pty
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import psutil
import psycopg
import pytest

from tools.provider import Reply

from ..http.helpers import until
from .programs import PGPERIMETER, REAL_KEY

pytestmark = pytest.mark.slow

# Makes a call for each line of its input, and prints the status.
CALLER = """
import json, os, sys, urllib.request as web
body = {"model": "gpt-4o", "messages": [], "max_tokens": 2000}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
request = web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
for _ in sys.stdin:
    try:
        print(web.urlopen(request).status, flush=True)
    except web.HTTPError as error:
        print(error.status, flush=True)
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def private(bare, provider):
    return bare | {"OPENAI_API_KEY": REAL_KEY, "OPENAI_BASE_URL": f"{provider.url}/v1"}


@pytest.fixture
def configured(private, database):
    return private | {"PGPERIMETER_DATABASE_URL": database.url}


def command(script, budget="0.05"):
    return [PGPERIMETER, "exec", "--budget", budget, "--", sys.executable, "-c", script]


def start(env, script=CALLER, **options):
    return subprocess.Popen(command(script, **options), env=env, **PIPES)


def call(process):
    print(file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def test_several_at_once_have_a_cap_each_on_one_private_database_that_lasts(private, provider):
    pid_file = Path(private["HOME"], ".local/share/pgperimeter/up/postgres/postmaster.pid")
    first, second, killed = (start(private) for _ in range(3))
    assert [call(process) for process in (first, second, killed)] == ["200"] * 3
    killed.kill()
    killed.communicate()
    statuses, said = first.communicate("\n\n")
    assert statuses.split() == ["200", "402"]
    spent = 2 * provider.paid[0].cost
    assert f"pgperimeter: spent {spent.normalize()} of 0.05 in 2 calls." in said
    assert "refused 1 call as over_budget" in said
    assert call(second) == "200"
    second.communicate()
    assert not pid_file.exists(), "the last to leave stops the server"

    later = start(private)
    assert call(later) == "200"
    port, password = (
        pid_file.read_text().split("\n")[3],
        pid_file.with_name("pgperimeter.password").read_text(),
    )
    with psycopg.connect(f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres") as db:
        assert db.execute("SELECT count(*) FROM perimeter.runs WHERE admitted").fetchone() == (6,)
    later.communicate()
    assert {call.headers["authorization"] for call in provider.calls} == {f"Bearer {REAL_KEY}"}


def test_the_child_has_no_real_key_and_is_told_on_if_it_goes_round_the_proxy(configured):
    keys = {
        f"{name}_API_KEY": f"made-up-{name}" for name in ("ANTHROPIC", "GEMINI", "GOOGLE", "AZURE_OPENAI")
    }
    others = {"COPY": f"Bearer {REAL_KEY}", "HTTPS_PROXY": "http://127.0.0.1:1", "EDITOR": "ed"}
    others["PGPERIMETER_SHARD_PASSWORD"] = "made-up-password"
    script = "import json, os, sys; print(json.dumps(dict(os.environ))); sys.exit(7)"
    process = start(configured | keys | others, script)
    printed, said = process.communicate()
    child = json.loads(printed)
    assert process.returncode == 7
    assert "made-up" not in printed and "postgresql://" not in printed
    assert len({child[name] for name in (*keys, "OPENAI_API_KEY")}) == 1
    assert child["GOOGLE_GEMINI_BASE_URL"].endswith("/v1/proxy/gemini")
    assert (child["EDITOR"], child["NO_PROXY"]) == ("ed", "127.0.0.1")
    assert "set AZURE_OPENAI_ENDPOINT" in said
    assert "no model call passed through the proxy" in said


def test_no_default_ceiling_comes_before_the_budget(configured, provider, database):
    provider.script = lambda _: Reply(text=2000)
    prices = Path(configured["HOME"], "prices.toml")
    prices.write_text('["gpt-4o"]\ninput_mtok = 0\noutput_mtok = 15000\n')
    process = start(configured | {"PGPERIMETER_PRICES": str(prices)}, budget="3900")
    statuses, said = process.communicate("\n" * 131)
    assert statuses.split() == ["200"] * 130 + ["402"], said
    assert "spent 3900.00 of 3900.00 in 130 calls." in said
    with psycopg.connect(database.url) as db:
        assert not db.execute("SELECT FROM perimeter.keys WHERE revoked_at IS NULL").fetchall()
        assert not db.execute("SELECT FROM perimeter.budgets").fetchall()


def test_a_tenant_that_was_there_keeps_its_limits_and_the_first_of_them_is_named(configured, database):
    with psycopg.connect(database.url) as db:
        db.execute("SELECT perimeter.create_tenant('acme')")
    arguments = [PGPERIMETER, "exec", "--budget", "900", "--tenant", "acme", "true"]
    assert "window_spend" in subprocess.run(arguments, env=configured, capture_output=True, text=True).stderr


def test_a_call_that_the_child_leaves_behind_is_booked_at_its_true_cost(configured, provider):
    provider.replies.append(Reply(fault="wait"))
    process = start(configured)
    print(file=process.stdin, flush=True)
    until(lambda: provider.paid)
    process.terminate()
    until(lambda: not psutil.Process(process.pid).children())
    provider.resume.set()
    _, said = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert said == f"pgperimeter: spent {provider.bill.normalize()} of 0.05 in 1 call.\n"
    assert provider.bill < Decimal("0.001")


def test_the_child_has_the_terminal_and_hears_ctrl_c_once(configured):
    # It has no handler, which Python would not run for a signal that came between a prompt and its read.
    script = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
print("Ready", flush=True)
signal.sigwait({signal.SIGINT})
input("Interrupted")
heard = 1 + bool(signal.sigtimedwait({signal.SIGINT}, 0.5))
sys.exit(10 * heard + sys.stdin.isatty())
"""
    master, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen(["setsid", "--ctty", *command(script)], env=configured, **streams)
    os.close(terminal)
    shown = b""
    for awaited, typed in [(b"Ready", b"\x03"), (b"Interrupted", b"\n"), (b"spent", b"")]:
        while awaited not in shown:
            shown += os.read(master, 1024)
        os.write(master, typed)
    assert process.wait() == 11
    os.close(master)


@pytest.mark.parametrize(
    ("keys", "program", "status", "message"),
    [
        ({}, "true", 1, "No provider's key is in the environment"),
        ({"OPENAI_API_KEY": REAL_KEY}, "no-such-program", 127, "no-such-program: command not found"),
        ({"OPENAI_API_KEY": REAL_KEY}, "./claude", 1, "To cap claude, set ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": REAL_KEY, "CLAUDE_CODE_USE_BEDROCK": "1"}, "./claude", 1, "unset CLAUDE_CODE"),
        ({"OPENAI_API_KEY": REAL_KEY, "OPENAI_BASE_URL": "openai"}, "true", 1, "OPENAI_BASE_URL: "),
    ],
)
def test_it_says_why_it_cannot_start(bare, only_loopback, keys, program, status, message):
    done = subprocess.run(
        [PGPERIMETER, "exec", "--budget", "1", program], env=bare | keys, capture_output=True, text=True
    )
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert not list(Path(bare["HOME"]).iterdir())
