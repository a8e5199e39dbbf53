import sys
from contextlib import ExitStack

import pytest

from pgperimeter import AsyncPerimeter, Perimeter

from .helpers import PATIENCE, Books, awaited_perimeter
from .proxy import Proxy


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.fixture
def books(db, shard_urls):
    db.execute("SELECT perimeter.create_tenant('acme')")
    return Books(db, shard_urls[0])


@pytest.fixture
def service_url(books, login):
    return login("perimeter_service", "perimeter_all_tenants")


@pytest.fixture
def proxy(service_url):
    with Proxy(service_url) as relay:
        yield relay


@pytest.fixture(params=[Perimeter, awaited_perimeter], ids=["sync", "async"])
def connect(request):
    """Opens either client, to be used in a blocking way."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(request.param(*args, **kwargs))


@pytest.fixture
def p(service_url, connect):
    return connect(service_url, timeout=PATIENCE)


@pytest.fixture
async def ap(service_url):
    async with AsyncPerimeter(service_url, timeout=PATIENCE) as client:
        yield client
