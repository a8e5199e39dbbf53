import os

import pytest

from ..client.conftest import books, service_url  # noqa: F401


@pytest.fixture
def environment(service_url):  # noqa: F811
    """What an example runs in: a service login, and no setting of the developer's."""
    return {"PATH": os.environ["PATH"], "PGPERIMETER_DATABASE_URL": service_url}
