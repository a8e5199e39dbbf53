from contextlib import ExitStack

import pytest

from pgperimeter import AsyncQuarantine, Quarantine
from pgperimeter.local import LocalRedis

from .helpers import PATIENT, Blocking, background_loop


@pytest.fixture(params=["sync", "async"])
def open_gate(request):
    with ExitStack() as stack:
        loop = stack.enter_context(background_loop())

        def build(url, deadline=PATIENT, **limits):
            if request.param == "sync":
                gate = Quarantine(url, deadline=deadline, **limits)
            else:
                gate = Blocking(AsyncQuarantine(url, deadline=deadline, **limits), loop)
            stack.callback(gate.close)
            return gate

        yield build


@pytest.fixture
def gate(open_gate, redis_url):
    return open_gate(redis_url)


@pytest.fixture
def own_redis():
    """A server to break. A restart loses its data."""
    with LocalRedis(settings={"appendonly": "no"}) as server:
        yield server
