import subprocess

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgperimeter.local import LocalPostgres
from pgperimeter.schema import migrate

from .helpers import launch


@pytest.fixture
def service(auditor, db, login):
    """A bound login, on a tenant that has spent, been pruned and been checkpointed."""
    db.execute("SELECT perimeter.create_tenant('other'), perimeter.set_budget('acme', 'all', 5, 'total')")
    db.execute("SELECT perimeter.finish('acme', run_id, 'succeeded', 0.25) FROM perimeter.admit('acme', 'u')")
    db.execute("SELECT perimeter.prune('acme', '2030-01-07T12:03Z')")
    url = login("perimeter_service", "perimeter_auditor", tenant="acme")
    auditor.sign()
    return url


def run(server, program, *arguments, input=None):
    done = subprocess.run([server.bindir / program, *arguments], input=input, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def assert_verifies_and_extends(auditor, url):
    original = auditor.export()
    assert auditor.export("--database-url", url) == original
    with psycopg.connect(url, autocommit=True) as restored:
        launch(restored)
        assert restored.execute("SELECT * FROM perimeter.reconcile('acme')").fetchall() == []
        with pytest.raises(psycopg.Error, match="out of reach"):
            launch(restored, "other")
    verdict = auditor.verdict("--database-url", url)
    assert verdict["status"] == "verified"
    assert verdict["events"] > original.count("\n")


def test_a_dump_restores_into_a_new_cluster(auditor, service, database_url, postgres, postgres_version):
    roles = run(postgres, "pg_dumpall", "--roles-only", "-d", postgres.url)
    dump = run(postgres, "pg_dump", "--create", database_url)
    with LocalPostgres(postgres_version, durable=False) as new:
        # The extra role gives every restored one another number than it had.
        roles = roles.replace(b"CREATE ROLE postgres;", b"CREATE ROLE newcomer;")
        run(new, "psql", "-X", "-v", "ON_ERROR_STOP=1", new.url, input=roles)
        superuser = make_conninfo(postgres.url, port=new.port)
        run(new, "psql", "-X", "-v", "ON_ERROR_STOP=1", superuser, input=dump)
        assert_verifies_and_extends(auditor, make_conninfo(service, port=new.port))


def test_a_data_only_restore_rehashes_and_books_nothing(
    auditor, service, database_url, postgres, new_database
):
    dump = run(postgres, "pg_dump", "--data-only", "--exclude-table=*.alembic_version", database_url)
    migrate(target := new_database())
    run(postgres, "psql", "-X", "-v", "ON_ERROR_STOP=1", target, input=dump)
    assert_verifies_and_extends(auditor, make_conninfo(service, dbname=conninfo_to_dict(target)["dbname"]))
