from contextlib import contextmanager

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from ..quarantine.helpers import client

BLOCKED = "dispatch.blocked_by_threat"


def create_tenant(db, tenant, **limits):
    db.execute("SELECT perimeter.create_tenant(%s, %s)", [tenant, Jsonb(limits)])


def events(db, *types):
    query = "SELECT tenant_id, seq, type, actor, data FROM perimeter.audit WHERE type = ANY (%s) ORDER BY seq"
    return db.cursor(row_factory=dict_row).execute(query, [list(types)]).fetchall()


def lose_data(redis_url):
    with client(redis_url) as redis:
        redis.flushall()


@contextmanager
def database_down(postgres, db):
    """The test's database refuses new connections, and has dropped all but `db`."""
    name = db.info.dbname
    with psycopg.connect(postgres.url, autocommit=True) as superuser:
        superuser.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        superuser.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = %s AND pid <> %s",
            [name, db.info.backend_pid],
        )
        try:
            yield
        finally:
            superuser.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
