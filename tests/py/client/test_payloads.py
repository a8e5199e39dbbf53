from decimal import Decimal
from uuid import uuid4

import psycopg
import pytest

from pgperimeter import BadArgument, Perimeter, Unavailable


@pytest.mark.parametrize("count", [1, 2])
def test_a_call_that_fails_leaves_no_payload_in_the_servers_log(p, postgres, service_url, count):
    secret, logged = uuid4().hex, postgres.log_file.stat().st_size
    launches = [{"user": "u1", "max_cost": -1, "payload": secret}] * count
    with pytest.raises(BadArgument):
        p.admit_many("acme", launches)
    with Perimeter(service_url) as client, psycopg.connect(service_url) as own, pytest.raises(BadArgument):
        client.admit_many("acme", launches, connection=own)
    assert p.admit("acme", "u1", payload=secret).admitted
    log = postgres.log_file.read_bytes()[logged:].decode()
    assert log.count("STATEMENT") == 2 and secret not in log and "WARNING" not in log


def test_a_launch_with_a_payload_has_the_clients_timeout(service_url, connect, books):
    p = connect(service_url, timeout=0.5)
    with books.locked(), pytest.raises(Unavailable, match="statement timeout"):
        p.admit("acme", "u1", payload=1)
    assert p.admit("acme", "u1", payload=1).admitted


def test_a_launch_with_a_payload_is_read_committed_whatever_the_default(service_url, connect, db):
    db.execute("""
        CREATE OR REPLACE FUNCTION perimeter_private.clock() RETURNS timestamptz LANGUAGE plpgsql
        AS $$ BEGIN ASSERT current_setting('transaction_isolation') = 'read committed'; RETURN now(); END $$
    """)
    p = connect(f"{service_url}?options=-cdefault_transaction_isolation%3Dserializable")
    assert all(p.admit("acme", "u1", payload=payload).admitted for payload in (1, None, 2))


def test_money_in_a_payload_travels_as_a_string(p):
    p.admit("acme", "u1", payload={"price": Decimal("0.10")})
    assert [claim.payload for claim in p.claim("acme")] == [{"price": "0.10"}]
