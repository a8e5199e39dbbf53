"""Most tests share one gateway, each with tenants of its own."""

import pytest

from .helpers import started_stores


@pytest.fixture(scope="session")
def stores(postgres_version):
    with started_stores(postgres_version) as started:
        yield started


@pytest.fixture(scope="session")
def gateway(stores):
    with stores.gateway() as started:
        yield started
        assert not started.log("unexpectedly") + started.log("Exception")


@pytest.fixture
def tenant(stores):
    return stores.tenant()


@pytest.fixture(scope="session")
def operator(stores):
    return stores.key("operator")
