"""Doctor judges durability and cluster-wide roles, so its tests have a durable server of their own."""

import json

import psycopg
import pytest

from pgperimeter.local import LocalPostgres
from pgperimeter.schema import migrate


@pytest.fixture(scope="module")
def server(postgres_version):
    with LocalPostgres(postgres_version, settings={"max_prepared_transactions": 1}) as server:
        with psycopg.connect(server.url, autocommit=True) as superuser:
            superuser.execute(f"CREATE ROLE app_owner LOGIN CREATEROLE PASSWORD '{server.password}'")
            superuser.execute("CREATE DATABASE sound OWNER app_owner")
        migrate(url_of(server, "app_owner", "sound"))
        yield server


def url_of(server, user, database="app"):
    return psycopg.conninfo.make_conninfo(server.url, user=user, dbname=database)


@pytest.fixture
def database_url(server):
    """A sound installation, with a service login `intake` bound to the tenant `acme`."""
    with psycopg.connect(server.url, autocommit=True) as superuser:
        superuser.execute("CREATE DATABASE app OWNER app_owner TEMPLATE sound")
        with psycopg.connect(url_of(server, "app_owner")) as owner:
            owner.execute(f"CREATE ROLE intake LOGIN PASSWORD '{server.password}' IN ROLE perimeter_service")
            owner.execute("SELECT perimeter.create_tenant('acme'), perimeter.bind_role('intake', 'acme')")
        yield url_of(server, "app_owner")
        superuser.execute("DROP DATABASE app WITH (FORCE)")
        superuser.execute("DROP ROLE IF EXISTS intake")


@pytest.fixture
def superuser(server, database_url):
    with psycopg.connect(url_of(server, "postgres"), autocommit=True) as connection:
        yield connection


@pytest.fixture
def doctor(cli):
    """Returns the findings, having checked that the exit status agrees with them."""

    def run(*arguments):
        result = cli("doctor", "--json", *arguments)
        report = json.loads(result.stdout)
        faulty = any(finding["severity"] == "fault" for finding in report["findings"])
        assert (result.exit_code, report["ok"]) == (int(faulty), not faulty)
        assert all(finding["fix"] for finding in report["findings"])
        return report["findings"]

    return run
