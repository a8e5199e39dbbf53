import pytest

from pgperimeter import BadArgument
from pgperimeter.quarantine import ApiKey

from .helpers import client

NONE = {"spike_limit": 0}
DAY = 86_400


def test_a_flood_does_not_shorten_a_throttle(gate):
    assert gate.throttle("acme", "a", DAY, "scraping") == DAY
    verdicts = [gate.check("acme", "a") for _ in range(200)]
    waits = [verdict.retry_after for verdict in verdicts]
    assert waits == sorted(waits, reverse=True)
    assert DAY - 100 < waits[-1] <= DAY
    assert {verdict.message for verdict in verdicts} == {"Throttled by an operator — quarantined for 86400s"}


def test_a_throttle_lengthens_a_quarantine_but_never_shortens_it(gate):
    gate.check("acme", "a", NONE)
    assert gate.throttle("acme", "a", 60) > 200
    assert gate.inspect("acme", "a").kind == "spike"
    assert gate.throttle("acme", "a", 3600, "why") == 3600
    threat = gate.inspect("acme", "a")
    assert (threat.kind, threat.reason) == ("throttle", "why")


def test_release_frees_one_agent_and_clears_its_counter(gate):
    for tenant in ("acme", "other"):
        gate.check(tenant, "a", NONE)
    assert gate.release("acme", "a") is True
    assert gate.check("acme", "a", {"spike_limit": 1}).allowed
    assert gate.release("acme", "a") is False
    assert gate.check("acme", "a", {"spike_limit": 1}).allowed
    assert (gate.inspect("acme", "a"), gate.quarantined("acme")) == (None, [])
    assert not gate.check("other", "a").allowed


def test_listing_gives_one_tenants_live_waits_without_a_scan(gate, redis_url):
    gate.check("acme", "spiky", NONE)
    gate.check("acme", "calm")
    gate.throttle("acme", "slow", DAY)
    gate.throttle("other", "elsewhere", DAY)
    with client(redis_url) as redis:
        redis.expire(*redis.keys("*:quarantine:*spiky"), 100)
        redis.config_resetstat()
        slow, spiky = gate.quarantined("acme")
        assert not {"cmdstat_scan", "cmdstat_keys"} & set(redis.info("commandstats"))
    assert (slow.agent_id, spiky.agent_id) == ("slow", "spiky")
    assert 70 < spiky.retry_after <= 100


def test_listing_reads_more_than_one_page(gate):
    agents = {f"agent-{number}" for number in range(520)}
    for agent in agents:
        gate.check("acme", agent, NONE)
    assert {threat.agent_id for threat in gate.quarantined("acme")} == agents


def test_an_api_key_is_released_by_the_name_that_it_is_listed_under(gate):
    gate.check("acme", ApiKey("7"), NONE)
    [threat] = gate.quarantined("acme")
    assert threat.agent_id == gate.inspect("acme", "key:7").agent_id == "key:7"
    assert gate.release("acme", threat.agent_id)
    assert gate.check("acme", ApiKey("7")).allowed


def test_every_key_is_versioned_and_expires(gate, redis_url):
    gate.check("acme", "counted")
    gate.check("acme", "spiky", NONE)
    gate.check("acme", ApiKey("7"), NONE)
    gate.throttle("acme", "slow", DAY)
    gate.throttle("acme", "spiky", 60)
    gate.release("acme", "key:7")
    gate.release("quiet", "nobody")
    gate.quarantined("empty")
    with client(redis_url) as redis:
        lives = {key: redis.ttl(key) for key in redis.scan_iter()}
    assert len(lives) >= 5
    assert all(key.startswith("pgperimeter:v1:{") and ttl > 0 for key, ttl in lives.items())
    assert lives["pgperimeter:v1:{acme}:listing"] > DAY - 100


@pytest.mark.parametrize("seconds", [0, -5, 1.5, None])
def test_a_throttle_needs_whole_seconds(gate, seconds):
    with pytest.raises(BadArgument, match="seconds"):
        gate.throttle("acme", "a", seconds)
