"""A tenant moves whole, while it is in use, and a move that is cut short can be run again."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pytest

from pgperimeter import NotFound, Unavailable, UnknownTenant

from .helpers import admit, column, connect, new_key, one, rows_of, spend, tenants_of

pytestmark = pytest.mark.usefixtures("tenants")
STEPS = ["copied", "paused", "closed the source", "changed the directory", "opened the target"]


class Killed(Exception):
    pass


def at(wanted, action):
    return lambda step: step.startswith(wanted) and action()


def kill():
    raise Killed


def furnish(db):
    db.execute("SELECT perimeter.set_budget('acme', 'daily', 50, 'day', 'user')")
    db.execute("SELECT perimeter.set_consent('acme', 'ann', true)")
    db.execute("SELECT perimeter.add_webhook('acme', 'hook', 'http://127.0.0.1:9/')")
    db.execute("SELECT perimeter.seal_throttle('acme', 'bot', 60, 'noisy')")
    db.execute("SELECT perimeter.set_plan('pro'), perimeter.assign_plan('acme', 'pro')")
    db.execute("SELECT perimeter.set_budget('acme', 'prepaid', 0, 'total')")
    db.execute("SELECT perimeter.grant_credit('acme', 'prepaid', 10)")
    db.execute("SELECT perimeter.suspend('acme', 'abuse', 'user', 'eve')")
    return [spend(db, "acme") for _ in range(3)]


def assert_sound(db):
    assert column(db, "SELECT kind FROM perimeter.reconcile('acme')") == []
    assert one(db, "SELECT ok FROM perimeter.verify_chain('acme')")


def test_every_table_of_a_tenant_can_be_moved(shards):
    unfit = """
        SELECT c.relname FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid AND attname = 'tenant_id'
        WHERE c.relnamespace = 'perimeter_private'::regnamespace AND c.relkind = 'r' AND (
            NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
            OR c.oid IN (SELECT attrelid FROM pg_attribute WHERE attidentity <> '' OR attgenerated <> '')
            OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgtype & 4 > 0)
        )
    """
    assert column(shards["east"], unfit) == [], "needs a key, and no generated column or INSERT trigger"
    shared = """
        SELECT table_name FROM information_schema.columns WHERE table_schema = 'perimeter_private'
        GROUP BY 1 HAVING NOT bool_or(column_name = 'tenant_id') ORDER BY 1
    """
    known = {"alembic_version", "ended_sessions", "plans", "prices"}
    assert set(column(shards["east"], shared)) <= known, "see router/_shared.py"


def test_a_tenant_arrives_whole_with_its_open_runs_keys_and_logins(db, sharded, shards):
    furnish(db)
    running, queued = admit(db, "acme"), admit(db, "acme", '{"job": 1}')
    _, digest = new_key(db, "agent", "acme")
    db.execute("""SELECT perimeter.set_price('mine', '{"like": "gpt-4o"}', 'acme')""")
    db.execute("""SELECT perimeter.keep_objects('acme', 'openai', '[{"id": "resp_1"}]')""")
    db.execute("SELECT perimeter.follow_background_call('acme', %s, 'openai', '{}')", [running])
    bound = connect(sharded.login("perimeter_service", "perimeter_all_tenants"))
    db.execute("SELECT perimeter.bind_role(%s, 'acme')", [bound.info.user])
    before, neighbour = rows_of(shards["east"], "acme"), rows_of(shards["west"], "bolt")

    assert {"tenant_prices", "stored_objects", "background_calls"} <= before.keys()

    assert sharded.move("acme", "west").source == "east"

    assert rows_of(shards["west"], "acme") == before
    assert rows_of(shards["west"], "bolt") == neighbour
    assert rows_of(shards["east"], "acme") == {}
    assert column(shards["east"], "SELECT tenant_id FROM perimeter.bindings") == [None]
    with bound:
        assert one(bound, "SELECT tenant_id FROM perimeter.authenticate(%s)", digest) == "acme"
        assert one(bound, "SELECT perimeter.finish('acme', %s, 'succeeded', 0.1)", running)
        assert column(bound, "SELECT run_id FROM perimeter.claim()") == [queued]
    assert_sound(db)


def test_what_changes_after_the_history_is_copied_arrives_too(db, sharded, shards):
    spend(db, "acme")
    cutoff = one(db, "SELECT now()")
    adjusted, *_ = furnish(db)
    running, (key_id, _) = admit(db, "acme"), new_key(db, "agent", "acme")
    expected = {}

    def change():
        assert one(db, "SELECT runs FROM perimeter.prune('acme', %s)", cutoff) == 1
        db.execute("SELECT perimeter.adjust('acme', %s, 0.01, 'invoice')", [adjusted])
        db.execute("SELECT perimeter.finish('acme', %s, 'failed', 0.02)", [running])
        db.execute("SELECT perimeter.revoke_key(%s), perimeter.remove_webhook('acme', 'hook')", [key_id])
        db.execute("SELECT perimeter.set_budget('acme', 'daily', 60, 'day', 'user')")
        db.execute("SELECT perimeter.forget_user('acme', 'ann')")
        spend(db, "acme")
        expected.update(rows_of(shards["east"], "acme"))

    sharded.move("acme", "west", at("copied", change))
    assert rows_of(shards["west"], "acme") == expected
    assert_sound(db)


def test_the_pause_copies_no_history(db, sharded):
    db.execute("SELECT count(*) FROM generate_series(1, 200) AS n, perimeter.admit('acme', 'u' || n)")
    steps = []
    assert sharded.move("acme", "west", steps.append).rows > 400
    assert "paused, and copied 0 more" in steps


def test_the_copy_is_neither_served_nor_shown(db, sharded, shards):
    queued = admit(db, "acme", "{}")
    db.execute("SELECT perimeter.admit('acme', 'ann', 'bot', max_cost => 99)")

    def look():
        assert column(shards["west"], "SELECT run_id FROM perimeter.claim()") == []
        with pytest.raises(psycopg.errors.ObjectInUse):
            admit(shards["west"], "acme")
        assert column(db, "SELECT tenant_id FROM perimeter.abuse_queue()") == ["acme"]
        assert one(db, "SELECT count(*) FROM perimeter.runs") == 2
        assert column(db, "SELECT run_id FROM perimeter.claim(NULL, 9)") == [queued]

    sharded.move("acme", "west", at("copied", look))


def test_a_call_in_the_pause_waits_and_follows_the_tenant(db, sharded, shards):
    calls = []

    def call():
        calls.append(pool.submit(admit, db, "acme"))
        while not one(shards["east"], "SELECT count(*) FROM pg_locks WHERE NOT granted"):
            threading.Event().wait(0.01)

    with ThreadPoolExecutor() as pool:
        sharded.move("acme", "west", at("paused", call))
    assert column(shards["west"], "SELECT run_id FROM perimeter.runs") == [calls[0].result()]


def test_a_tenant_that_is_being_opened_is_never_unknown(sharded, shards):
    def close_and_open():
        with psycopg.connect(sharded.shard_urls["east"], autocommit=True) as mover:
            mover.execute("SET synchronous_commit = off")
            mover.execute(
                """DO $$ BEGIN FOR n IN 1..2000 LOOP
                    UPDATE perimeter_private.states
                    SET moving = CASE WHEN n % 2 = 1 THEN gen_random_uuid() END;
                    COMMIT;
                END LOOP; END $$"""
            )

    with ThreadPoolExecutor() as pool:
        moving = pool.submit(close_and_open)
        while not moving.done():
            with suppress(psycopg.errors.ObjectInUse):
                shards["east"].execute("SELECT perimeter_private.lock_tenant('acme')")
        moving.result()
    assert admit(shards["east"], "acme")


@pytest.mark.parametrize("again", ["west", "east"])
@pytest.mark.parametrize("step", STEPS)
def test_a_killed_move_can_be_finished_or_undone(db, sharded, shards, step, again):
    furnish(db)
    with pytest.raises(Killed):
        sharded.move("acme", "west", at(step, kill))
    open_on = [name for name, shard in shards.items() if "acme" in tenants_of(shard)]
    assert open_on == {"copied": ["east"], "paused": ["east"], "opened the target": ["west"]}.get(step, [])
    if open_on:
        spend(db, "acme")

    sharded.move("acme", again)
    assert [name for name, shard in shards.items() if rows_of(shard, "acme")] == [again]
    spend(db, "acme")
    assert one(db, "SELECT count(*) FROM perimeter.ledger") == 4 + len(open_on)
    assert_sound(db)


def test_a_tenant_that_is_open_nowhere_is_unavailable(db, sharded, cli):
    with pytest.raises(Killed):
        sharded.move("acme", "west", at("closed", kill))
    with pytest.raises(psycopg.OperationalError, match="moving"):
        admit(db, "acme")
    assert "A move of tenant acme is not finished, and its calls fail." in cli("doctor").stdout


def test_a_directory_restored_from_before_a_move_does_not_open_the_old_copy(db, sharded, shards):
    with pytest.raises(Killed):
        sharded.move("acme", "west", at("opened", kill))
    run_id = spend(db, "acme")
    db.execute("UPDATE perimeter_router.directory SET shard = 'east' WHERE tenant_id = 'acme'")
    sharded.move("acme", "west")
    assert rows_of(shards["east"], "acme") == {}
    assert column(db, "SELECT run_id FROM perimeter.runs") == [run_id]


def test_two_moves_of_one_tenant_do_not_mix(sharded):
    def second():
        with pytest.raises(Unavailable, match="another move"):
            sharded.move("acme", "west")

    sharded.move("acme", "west", at("copied", second))


def test_a_move_can_follow_one_whose_sessions_have_yet_to_end(db, sharded, monkeypatch):
    close = psycopg.Connection.close
    with ExitStack() as later, monkeypatch.context() as patch:
        # A server ends a session some time after `close` has returned.
        patch.setattr(psycopg.Connection, "close", lambda connection: later.callback(close, connection))
        with pytest.raises(Killed):
            sharded.move("acme", "west", at("paused", kill))
        sharded.move("acme", "west")
        sharded.move("acme", "east")
    spend(db, "acme")
    assert_sound(db)


def test_a_mover_that_lost_its_router_cannot_touch_the_tenant_again(db, sharded, shards):
    def take_over():
        db.execute("SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'")
        sharded.move("acme", "west")
        spend(db, "acme")

    with pytest.raises(psycopg.Error):
        sharded.move("acme", "west", at("copied", take_over))
    assert one(db, "SELECT count(*) FROM perimeter.ledger") == 1
    assert_sound(db)


def test_an_unknown_tenant_or_shard_is_named(sharded):
    with pytest.raises(UnknownTenant):
        sharded.move("nobody", "west")
    with pytest.raises(NotFound, match="choose from east, west"):
        sharded.move("acme", "north")
