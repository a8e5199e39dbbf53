"""The quarantine gate at the edge, and the routes that manage it."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from .helpers import PATIENCE, outcome, until

SPIKE = "Rate spike: 61 dispatches in 60s (limit 60) — quarantined for 300s"
BLOCKED = (429, "THREAT_DETECTED")


def test_a_retry_loop_is_quarantined_listed_and_released(gateway, stores, tenant):
    key, admin = tenant.key(agent="bot"), tenant.key("admin")
    assert [gateway.dispatch(key).status_code for _ in range(60)] == [202] * 60
    response = gateway.dispatch(key)
    assert (response.status_code, response.headers["retry-after"]) == (429, "300")
    assert response.text == f'{{"error": "{SPIKE}", "status": "THREAT_DETECTED", "retryAfter": 300}}'

    until(lambda: gateway.dispatch(key).json()["retryAfter"] < 300)
    assert outcome(gateway.dispatch(key, "disguise")) == BLOCKED
    assert outcome(gateway.dispatch(tenant.key(agent="bot"))) == BLOCKED
    assert outcome(gateway.dispatch(tenant.key(), "bot")) == BLOCKED
    assert gateway.dispatch(stores.tenant().key(agent="bot")).status_code == 202
    assert len(tenant.runs()) == 60

    [threat] = gateway.get("/v1/admin/threats", admin).json()["threats"]
    assert (threat["agentId"], threat["message"]) == ("bot", SPIKE) and 0 < threat["retryAfter"] < 300
    assert gateway.post("/v1/admin/threats/bot/release", admin).json() == {"agentId": "bot", "released": True}
    assert gateway.dispatch(key).status_code == 202
    agent = gateway.get("/v1/admin/threats/bot", admin, limit=2).json()
    released, blocked = agent["history"]
    assert (agent["state"], blocked["type"]) == ("clear", "dispatch.blocked_by_threat")
    assert (released["type"], released["actor"]["on_behalf_of"]) == (
        "threat.released",
        f"key:{stores.key_id(admin)}",
    )
    [older] = gateway.get("/v1/admin/threats/bot", admin, limit=1, beforeSeq=released["seq"]).json()[
        "history"
    ]
    assert older == blocked


def test_two_gateways_count_exactly_and_seal_every_429(gateway, stores):
    tenant = stores.tenant(spike_window_seconds=3600)
    key = tenant.key()
    with stores.gateway() as second, ThreadPoolExecutor(8) as pool:
        assert second.dispatch(key, "warming").status_code == 202
        answers = Counter(pool.map(lambda each: outcome(each.dispatch(key)), [gateway, second] * 150))
    assert answers == {(202, "queued"): 60, BLOCKED: 240}
    assert len(tenant.events("dispatch.blocked_by_threat")) == 240
    assert tenant.call("verify_chain")[0]["ok"]


def test_a_quarantined_bound_key_is_refused_before_its_body_arrives(gateway, stores):
    key = stores.tenant(spike_limit=1).key(agent="bot")
    gateway.dispatch(key)
    with gateway.begin_dispatch(key, 50) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 429")


@pytest.mark.parametrize(
    ("content", "headers", "code", "counted"),
    [
        ("{", None, 400, "key"),
        ('{"from": "", "data": 1}', None, 422, "key"),
        ("x" * 200, None, 413, "key"),
        ("{}", {"content-encoding": "br"}, 415, "key"),
        ('{"from": "bot"}', None, 422, "bot"),
    ],
)
def test_bad_bodies_count_at_the_gate(gateway, stores, content, headers, code, counted):
    tenant = stores.tenant(spike_limit=2, max_body_bytes=100)
    key, admin = tenant.key(), tenant.key("admin")
    assert [gateway.send(key, content, headers).status_code for _ in range(3)] == [code, code, 429]
    [threat] = gateway.get("/v1/admin/threats", admin).json()["threats"]
    assert threat["agentId"] == (f"key:{stores.key_id(key)}" if counted == "key" else counted)
    assert gateway.post(f"/v1/admin/threats/{threat['agentId']}/release", admin).json()["released"]
    assert gateway.send(key, content, headers).status_code == code


@pytest.mark.parametrize("name", ["a/b", "x/agents/y/release", "a b+c", "100%", "%2F", "%25", "é😀?#"])
def test_any_id_can_be_throttled_shown_and_released(gateway, stores, operator, name):
    tenant = stores.tenant(name)
    key, agent = tenant.key(), quote(name, safe="")
    path = f"/v1/platform/tenants/{quote(tenant.name, safe='')}/agents/{agent}"
    throttled = gateway.post(f"{path}/throttle", operator, {"seconds": 3600, "reason": "Scraping"})
    assert throttled.json() == {"agentId": name, "retryAfter": 3600}
    refused = gateway.dispatch(key, name)
    assert outcome(refused) == BLOCKED and "Scraping" not in refused.text

    shown = gateway.get(f"/v1/admin/threats/{agent}", operator, tenant=tenant.name).json()
    assert (shown["agentId"], shown["state"], shown["reason"]) == (name, "quarantined", "Scraping")
    queue = gateway.get("/v1/platform/abuse", operator, limit=1000).json()["agents"]
    [listed] = [each for each in queue if each["tenantId"] == tenant.name]
    assert (listed["agentId"], listed["throttles"], listed["blocked"]) == (name, 1, 1)

    assert gateway.post(f"{path}/release", operator).json()["released"]
    assert gateway.dispatch(key, name).status_code == 202
    for kind in ("abuse.throttled", "threat.released"):
        assert [e["actor"]["on_behalf_of"] for e in tenant.events(kind)] == [f"key:{stores.key_id(operator)}"]


def run_example(gateway, key, *prompts):
    example = Path(__file__).parents[3] / "examples" / "patient_agent.py"
    environment = {"PGPERIMETER_URL": gateway.url, "PGPERIMETER_KEY": key}
    command = [sys.executable, example, *prompts]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)


def test_the_example_agent_waits_out_its_quarantine(gateway, stores):
    tenant = stores.tenant(spike_limit=2, quarantine_seconds=1)
    done = run_example(gateway, tenant.key(), "one", "two", "three")
    assert done.returncode == 0
    assert "THREAT_DETECTED: waiting 1 s" in done.stdout
    assert (len(tenant.runs()), len(tenant.events("dispatch.blocked_by_threat"))) == (3, 1)


def test_the_example_agent_gives_up_where_no_wait_helps(gateway, stores):
    tenant = stores.tenant(require_consent=True)
    done = run_example(gateway, tenant.key(), "one")
    assert (done.returncode, len(tenant.runs())) == (1, 1)
    assert done.stderr.startswith("CONSENT_REQUIRED")
