"""One gateway lives through its stores' outages, without a restart."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import redis

from .helpers import exchange, outcome, receive, started_stores, until

DOWN = (503, "UNAVAILABLE")
THROTTLE = {"seconds": 60, "reason": "A test"}


@pytest.fixture(scope="module")
def stores(postgres_version):
    with started_stores(postgres_version) as started:
        yield started


@pytest.fixture(scope="module")
def gateway(stores):
    with stores.gateway() as started:
        yield started


@pytest.fixture
def operator(stores):
    return stores.key("operator")


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def silent(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def configured(name, broken, mended):
    @contextmanager
    def fault(server):
        with redis.Redis.from_url(server.url) as client:
            client.config_set(name, broken)
            try:
                yield
            finally:
                client.config_set(name, mended)

    return fault


def is_ready(gateway):
    return gateway.get("/readyz").json()["status"] == "ready"


def skipped_checks(gateway, operator):
    lines = gateway.get("/metrics", operator).text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("pgperimeter_gate_skipped"))


@pytest.mark.parametrize(
    "fault",
    [stopped, silent, configured("min-replicas-to-write", 1, 0), configured("maxmemory", 1, 0)],
    ids=["stopped", "silent", "read-only", "out of memory"],
)
def test_without_redis_the_gate_is_open_and_sql_still_refuses(gateway, stores, operator, fault):
    tenant = stores.tenant(spike_limit=1, burst=4, refill_per_second=0, max_body_bytes=100)
    tenant.call("set_budget", "all", 1, "total")
    key, skipped = tenant.key(agent="bot"), skipped_checks(gateway, operator)
    with fault(stores.redis):
        launches = [{}, {"data": "x" * 100}, {"user": "bob"}, {"maxCost": 9}, {}, {}, {}]
        assert [gateway.dispatch(key, **launch).json()["status"] for launch in launches] == [
            "queued", "INPUT_TOO_LARGE", "IDENTITY_MISMATCH", "RUN_TOO_COSTLY", "queued", "OVER_BUDGET",
            "RATE_LIMITED",
        ]  # fmt: skip
        throttle = gateway.post(f"/v1/platform/tenants/{tenant.name}/agents/x/throttle", operator, THROTTLE)
        assert (outcome(throttle), throttle.json()["error"]) == (DOWN, "Redis is unavailable")
        until(lambda: not is_ready(gateway))
        readiness = gateway.get("/readyz")
        assert (outcome(readiness), readiness.json()["redis"]) == ((200, "degraded"), "down")
    assert skipped_checks(gateway, operator) == skipped + 7
    assert gateway.log("failed open")[0]["level"] == "error"
    until(lambda: gateway.dispatch(key).json()["status"] == "THREAT_DETECTED")
    until(lambda: is_ready(gateway))


def test_without_postgres_nothing_is_admitted_and_a_quarantine_stands(gateway, stores, operator):
    tenant = stores.tenant(spike_limit=1)
    key, admin = tenant.key(), tenant.key("admin")
    assert [gateway.dispatch(key, "pest").status_code for _ in range(2)] == [202, 429]
    assert gateway.get("/metrics", operator).status_code == 200
    with gateway.websocket(key) as websocket:
        run_id = exchange(websocket, **{"from": "listener"})["runId"]
        with stopped(stores.postgres):
            refused = gateway.dispatch(key, "one")
            assert refused.json() == {
                "error": "PostgreSQL is unavailable",
                "status": "UNAVAILABLE",
                "retryAfter": 1,
            }
            assert exchange(websocket, **{"from": "two"})["status"] == "UNAVAILABLE"
            assert outcome(gateway.dispatch("pgp_unheard_of")) == DOWN
            assert outcome(gateway.post("/v1/admin/threats/pest/release", admin)) == DOWN
            until(lambda: gateway.get("/readyz").status_code == 503)
            assert gateway.get("/healthz").status_code == 200
            # Long enough for the cached key to have gone stale.
            until(lambda: gateway.dispatch(key, "pest").json()["retryAfter"] <= 293)
            assert outcome(gateway.dispatch(key, "pest")) == (429, "THREAT_DETECTED")
            assert (
                "pgperimeter_gate_unsealed_refusals_total 0.0" not in gateway.get("/metrics", operator).text
            )
        until(lambda: is_ready(gateway))
        assert gateway.dispatch(key, "three").status_code == 202
        tenant.call("finish", run_id, "succeeded")
        assert receive(websocket)["type"] == "run.succeeded"
    assert [run["agent_id"] for run in tenant.runs()] == ["pest", "listener", "three"]
    assert gateway.log("not sealed")
    for secret in (key, admin, stores.postgres.password, stores.redis.password):
        assert secret not in gateway.output("stderr")


def test_a_gateway_starts_while_both_stores_are_down(stores, tenant):
    key = tenant.key()
    stores.postgres.stop()
    stores.redis.stop()
    with stores.gateway() as gateway:
        readiness = gateway.get("/readyz")
        stores.postgres.start()
        stores.redis.start()
        assert (outcome(readiness), readiness.json()["postgres"], readiness.json()["redis"]) == (
            DOWN,
            "down",
            "down",
        )
        until(lambda: is_ready(gateway))
        assert gateway.dispatch(key).status_code == 202


def test_without_a_redis_url_the_gate_is_off_and_says_so_once(stores, operator):
    tenant = stores.tenant(spike_limit=1, max_body_bytes=100)
    key = tenant.key()
    with stores.gateway(PGPERIMETER_REDIS_URL="") as gateway:
        assert [gateway.dispatch(key, data=data).status_code for data in (1, 2, "x" * 100)] == [202, 202, 413]
        assert outcome(gateway.get("/v1/admin/threats", operator, tenant=tenant.name)) == DOWN
        assert gateway.get("/readyz").json() == {"status": "ready", "postgres": "up", "redis": "off"}
        assert gateway.get("/v1/platform/abuse", operator).status_code == 200
        assert len(gateway.log("gate is off")) == 1


def test_guessed_keys_take_one_connection(stores):
    query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'guessed'"
    with stores.gateway(PGAPPNAME="guessed", PGPERIMETER_MAINTAIN_INTERVAL="3600") as gateway:
        with ThreadPoolExecutor(16) as pool:
            codes = set(pool.map(lambda n: gateway.dispatch(f"pgp_{n}").status_code, range(300)))
        assert codes == {401}
        assert 1 <= stores.sql(query)[0]["count"] <= 3  # upkeep's first call may have opened others
