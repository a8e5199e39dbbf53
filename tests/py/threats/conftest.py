from contextlib import ExitStack

import pytest

from pgperimeter.client.async_database import AsyncDatabase
from pgperimeter.client.database import Database
from pgperimeter.threats import AsyncThreats, Threats

from ..quarantine.conftest import own_redis  # noqa: F401
from ..quarantine.helpers import PATIENT, Blocking, background_loop
from .helpers import create_tenant


@pytest.fixture(params=["sync", "async"])
def open_threats(request):
    """`open_threats(database_url, redis_url)`. `after_query(sql)` runs between a query and its reply."""
    with ExitStack() as stack:
        loop = stack.enter_context(background_loop())

        def build(database_url, redis_url, after_query=len, timeout=30):
            class Watched(Database):
                def fetch(self, sql, *args, **options):
                    rows = super().fetch(sql, *args, **options)
                    after_query(sql)
                    return rows

            class AsyncWatched(AsyncDatabase):
                async def fetch(self, sql, *args, **options):
                    rows = await super().fetch(sql, *args, **options)
                    await loop.run_in_executor(None, after_query, sql)
                    return rows

            if request.param == "sync":
                database = Watched(database_url, pool_size=30, timeout=timeout)
                threats = Threats(database, redis_url, deadline=PATIENT)
                stack.callback(database.close)
            else:
                database = AsyncWatched(database_url, pool_size=30, timeout=timeout)
                threats = Blocking(AsyncThreats(database, redis_url, deadline=PATIENT), loop)
                stack.callback(Blocking(database, loop).close)
            stack.callback(threats.close)
            return threats

        yield build


@pytest.fixture
def acme(db):
    create_tenant(db, "acme", spike_limit=2)


@pytest.fixture
def service(open_threats, login, redis_url, acme):
    return open_threats(login("perimeter_service", tenant="acme"), redis_url)


@pytest.fixture
def operator(open_threats, login, redis_url, acme):
    return open_threats(login("perimeter_operator"), redis_url)
