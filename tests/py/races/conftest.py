import pytest

from .helpers import ROOMY, Session


@pytest.fixture
def connect(database_url):
    """Opens a Session, by default the owner's, and closes it after the test."""
    sessions = []

    def open_session(url=database_url):
        sessions.append(Session.open(url))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


@pytest.fixture
def owner(connect):
    """The owner's session, in a database with the tenants acme and globex."""
    session = connect()
    for tenant in ("acme", "globex"):
        session.call("create_tenant", tenant, ROOMY)
    return session


@pytest.fixture
def service_url(owner, login):
    """A service login that may act for any tenant."""
    return login("perimeter_service", "perimeter_all_tenants")


@pytest.fixture
def services(connect, service_url):
    """`services(20)` is that many sessions of the service login."""
    return lambda count: [connect(service_url) for _ in range(count)]


@pytest.fixture
def service(connect, service_url):
    return connect(service_url)


@pytest.fixture
def operator(owner, connect, login):
    return connect(login("perimeter_operator"))
