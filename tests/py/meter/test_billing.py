"""Whom calls in the process are billed to, and what may go unbilled."""

import asyncio
import json
import threading
from decimal import Decimal

import httpx2
import openai
import pytest

from pgperimeter import AsyncPerimeter, BadArgument, Perimeter, bill_to

from ..http.helpers import PATIENCE, until
from .helpers import HELLO, TAGS, Sdks, ended, in_process, refused, spent


@pytest.fixture
def p(url):
    with Perimeter(url, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def sdks(p, provider):
    with p.http_client() as http:
        yield Sdks(http, f"{provider.url}/v1", provider.url, "none")


def test_a_call_with_nobody_to_bill_is_refused(sdks, provider):
    with refused(403, "nobody_to_bill"):
        sdks.chat()
    assert not provider.calls


def test_what_is_named_passes_unmetered(url, provider, tenant):
    with in_process(url, provider, allow_unbilled=True, unmetered=["llama*", "images/generations"]) as sdks:
        sdks.chat()
        with bill_to(tenant.name, "u1"):
            sdks.chat(model="llama3")
            sdks.openai.images.generate(model="gpt-image-1", prompt="A cat")
            with refused(403, "unpriced_model"):
                sdks.chat(model="home-made")
    assert (len(provider.calls), tenant.runs()) == (3, [])


def test_a_provider_may_be_silent_for_an_hour_whatever_the_callers_timeout(p, tenant):
    def answer(request):
        waits.append(request.extensions["timeout"]["read"])
        return httpx2.Response(500)

    waits = []
    with p.http_client(transport=httpx2.MockTransport(answer)) as client, bill_to(tenant.name, "u1"):
        client.post("http://127.0.0.1/v1/responses", json={"model": "gpt-4o", "input": "Hi"}, timeout=600)
    assert waits == [3600]


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n"])
@pytest.mark.parametrize("first", [0, 9, 60, 1000])
def test_a_stream_is_whole_and_booked_however_much_of_it_comes_first(p, tenant, end, first):
    usage = {"prompt_tokens": 10, "completion_tokens": 100}
    events = [{"choices": [{"delta": {"content": "data: 1"}}]}, {"choices": [], "usage": usage}]
    text = b"".join(b"data: " + data.encode() + end for data in [*map(json.dumps, events), "[DONE]"])

    def answer(request):
        pieces = iter([text[:first], text[first:]])
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=pieces)

    asked = {"model": "gpt-4o", "messages": [], "max_tokens": 100, "stream": True}
    asked["stream_options"] = {"include_usage": True}
    with p.http_client(transport=httpx2.MockTransport(answer)) as client, bill_to(tenant.name, "u1"):
        assert client.post("http://127.0.0.1/v1/chat/completions", json=asked).content == text
    [run] = ended(tenant)
    assert (run["status"], run["cost"]) == ("succeeded", Decimal("0.001025"))


@pytest.mark.parametrize(
    "bad",
    [{"max_output_tokens": 0}, {"max_output_tokens": {"a": "9"}}, {"unmetered": "a"}, {"on_leave": "stay"}],
)
def test_bad_options_are_told_at_once(p, bad):
    with pytest.raises(BadArgument, match=next(iter(bad))):
        p.http_client(**bad)


def test_a_bad_payer_is_told_in_the_reply(sdks, provider, tenant):
    with bill_to("nobody", "u1"), pytest.raises(openai.NotFoundError, match="nobody"):
        sdks.chat()
    with bill_to(tenant.name, "u1", tags={"No Good": "x"}), pytest.raises(openai.UnprocessableEntityError):
        sdks.chat()
    assert not provider.calls


def test_blocks_within_blocks_add_up(sdks, tenant):
    with bill_to(tenant.name, 7, tags=TAGS):
        with bill_to(tenant.name, agent="critic", tags={"step": "review"}):
            sdks.chat()
        with bill_to(tenant.name, "other"):
            sdks.chat()
        sdks.chat()
    with bill_to(tenant.name):
        sdks.chat()
    assert [(run["user_id"], run["agent_id"], set(run["tags"]) - {"model"}) for run in ended(tenant)] == [
        ("7", "critic", {"session", "step"}),
        ("other", None, set()),
        ("7", None, {"session"}),
        ("anonymous", None, set()),
    ]


def test_calls_in_a_run_draw_on_its_hold(p, sdks, provider, tenant):
    with (
        refused(402, "run_too_costly"),
        bill_to(tenant.name, "u1", tags=TAGS),
        p.run(tenant.name, "u1", max_cost="0.01") as job,
        bill_to(tenant.name, tags={"step": "draft"}),
    ):
        while True:
            sdks.chat()
    _, *calls = ended(tenant)
    assert {(run["parent_run_id"], *sorted(run["tags"])) for run in calls} == {
        (job.run_id, "model", "session", "step")
    }
    assert Decimal("0.008") < spent(tenant) == provider.bill <= Decimal("0.01")


def test_a_metered_reply_that_is_also_charged_counts_once(p, sdks, provider, tenant):
    with p.run(tenant.name, "u1") as job:
        assert job.charge(sdks.chat()) == 0
    assert spent(tenant) == provider.bill


def test_a_workers_calls_are_children_of_its_run(p, sdks, provider, tenant):
    stop = threading.Event()
    queued = p.admit(tenant.name, "u1", payload={}, max_cost="0.01").require()
    p.work(lambda run: (stop.set(), sdks.chat()), tenant.name, stop=stop)
    assert ended(tenant)[1]["parent_run_id"] == queued
    assert spent(tenant) == provider.bill


def test_no_connection_costs_nothing(p, tenant):
    client = openai.OpenAI(
        http_client=p.http_client(), base_url="http://127.0.0.1:1", api_key="x", max_retries=0
    )
    with bill_to(tenant.name, "u1"), pytest.raises(openai.APIConnectionError):
        client.chat.completions.create(model="gpt-4o", messages=HELLO)
    assert [(run["status"], run["cost"]) for run in ended(tenant)] == [("failed", 0)]


def test_the_environments_proxy_is_heeded(p, provider, tenant, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", provider.url)
    with bill_to(tenant.name, "u1"):
        Sdks(p.http_client(), "http://127.0.0.1:1/v1", provider.url, "none").chat()
    assert provider.calls[0].headers["host"] == "127.0.0.1:1"


async def test_tasks_keep_their_own_payers_and_a_cancelled_one_is_booked(url, provider, tenant):
    async with AsyncPerimeter(url, timeout=PATIENCE) as p:
        client = openai.AsyncOpenAI(
            http_client=p.http_client(), base_url=f"{provider.url}/v1", api_key="none"
        )

        async def ask(user):
            with bill_to(tenant.name, user):
                await client.chat.completions.create(model="gpt-4o", messages=HELLO, max_tokens=9, user=user)

        slow = asyncio.create_task(ask("wait"))
        await asyncio.gather(*(ask(f"u{number}") for number in range(5)))
        await asyncio.to_thread(until, lambda: len(provider.calls) == 6)
        slow.cancel()
        await asyncio.wait([slow])
        provider.resume.set()
        runs = await asyncio.to_thread(ended, tenant)
    assert {run["user_id"]: run["status"] for run in runs} == dict.fromkeys(
        ["wait", "u0", "u1", "u2", "u3", "u4"], "succeeded"
    )
    assert spent(tenant) == provider.bill
