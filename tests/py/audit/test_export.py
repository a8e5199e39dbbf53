import json

import pytest

from pgperimeter.audit._live import live_chain
from pgperimeter.errors import PerimeterError


@pytest.fixture
def long_chain(auditor, db):
    refusals = json.dumps([{"agent_id": "a"}] * 1000)
    db.execute("SELECT perimeter.seal_refusals('acme', %s) FROM generate_series(1, 7)", [refusals])


def test_every_kind_of_auditor_gets_the_same_export(auditor, db, cli, login):
    db.execute("SELECT perimeter.create_tenant('other')")
    urls = [login("perimeter_auditor", tenant="acme"), login("perimeter_auditor", "perimeter_all_tenants")]
    assert {auditor.export("--database-url", url) for url in urls} == {auditor.export()}
    assert all(auditor.verdict("--database-url", url)["ok"] for url in urls)
    assert "out of reach" in cli("audit", "export", "other", "--database-url", urls[0]).stderr


def test_a_deleted_tenant_is_still_exported_signed_and_verified(auditor, db):
    db.execute("SELECT perimeter.delete_tenant('acme')")
    auditor.sign()
    assert auditor.verdict()["proved_through"] == 11


def test_an_output_file_is_whole_or_absent(auditor, cli, tmp_path):
    path = tmp_path / "out.jsonl"
    assert "unknown" in cli("audit", "export", "nobody", "-o", path).stderr
    assert not path.exists()
    assert cli("audit", "export", "acme", "-o", path).exit_code == 0
    assert "exists" in cli("audit", "export", "acme", "-o", path).stderr
    assert path.read_text() == auditor.export()


def test_no_transaction_stays_open_between_pages(long_chain, auditor, db, database_url):
    others = (
        "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND backend_xmin IS NOT NULL"
    )
    with live_chain(database_url, "acme") as chain:
        next(chain.events())
        assert db.execute(f"{others} AND usename = user AND pid <> pg_backend_pid()").fetchall() == []
    assert auditor.verdict()["events"] == 7010


def test_a_prune_that_overtakes_a_reader_is_not_called_tampering(long_chain, db, clock, database_url):
    with live_chain(database_url, "acme") as chain:
        next(events := chain.events())
        clock.advance(60)
        db.execute("SELECT perimeter.prune('acme', '2031-01-01') FROM generate_series(1, 3)")
        with pytest.raises(PerimeterError, match="pruned while"):
            list(events)


def test_an_incident_is_told_without_redis(auditor, db, clock, cli):
    assert "no quarantine of loop" in cli("audit", "incident", "acme", "loop").stdout
    refusal = {"agent_id": "loop", "retry_after": 300}
    flood = [refusal | {"began": True, "message": "Rate spike"}, refusal, refusal]
    db.execute("SELECT perimeter.seal_refusals('acme', %s)", [json.dumps(flood)])
    clock.advance(30)
    db.execute("SET perimeter.on_behalf_of = 'support'; SELECT perimeter.seal_release('acme', 'loop')")
    clock.advance(30)
    db.execute("SELECT perimeter.seal_throttle('acme', 'loop', 60, %s)", ["\x1b[31mscraping"])
    assert cli("audit", "incident", "acme", "loop").stdout.splitlines() == [
        "loop, events 11 to 14",
        "  2030-01-07 12:10:00+00:00  Quarantined. Rate spike",
        "  2030-01-07 12:10:00+00:00  Last attempt. Refused in all: 3.",
        "  2030-01-07 12:10:30+00:00  Released by support (as test_owner).",
        "",
        "loop, events 15 to 15",
        "  2030-01-07 12:11:00+00:00  Throttled by support (as test_owner): \\x1b[31mscraping",
        "  2030-01-07 12:12:00+00:00  Its time runs out. Nobody has released it.",
    ]
    told = json.loads(cli("audit", "incident", "acme", "loop", "--json").stdout)
    assert [(row["kind"], row["attempts"]) for row in told] == [("spike", 3), ("throttle", 0)]
