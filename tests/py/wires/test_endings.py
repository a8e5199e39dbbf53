"""What a call books, for each way in which it can end."""

import json
from decimal import Decimal

import httpx2
import pytest

from pgperimeter.meter._receipt import settle
from pgperimeter.prices import set_price

from .helpers import (
    AZURE,
    CHAT,
    MESSAGES,
    PLENTY,
    RESPONSES,
    answer,
    begun,
    call_to,
    completion,
    dollars,
    message,
    response,
)

START = {"type": "message_start", "message": message(25_000, 1)}
WORDS = {"type": "content_block_delta", "delta": {"text": "x" * 40}}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error"}}
CREATED = {"type": "response.created", "response": {"id": "r1", "status": "in_progress"}}


def booked(url, reply, status=200, **body):
    call = call_to(url, max_tokens=2000, **body)
    answer(call, reply, status)
    return call.ending()


def test_a_reply_is_priced_by_the_model_that_answered_unless_the_user_has_priced_the_one_asked():
    reply = completion(1000, 100, model="gpt-4o-mini-2024-07-18")
    assert booked(CHAT, reply).cost == Decimal("0.00021")
    set_price("gpt-4o", input_mtok=1, output_mtok=1)
    assert booked(CHAT, reply).cost == Decimal("0.0011")


def test_a_tier_that_was_only_possible_is_not_booked():
    assert booked(CHAT, completion(1000, 100), service_tier="auto").cost == Decimal("0.0035")


@pytest.mark.parametrize("odd", ["\ud83d", float("nan"), 10**30])
def test_usage_is_read_beside_a_value_that_strict_json_lacks(odd):
    reply = completion(1000, 100, choices=[], odd=odd)
    assert booked(CHAT, reply)[:2] == booked(CHAT, [reply])[:2] == ("succeeded", Decimal("0.0035"))


def test_a_later_zero_does_not_undo_the_input():
    last = {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 100}}
    ending = booked(MESSAGES, [START, last, {"type": "message_stop"}])
    assert (ending.cost, ending.provisional) == (dollars(25_000, 5, 100, 25), False)


def test_usage_may_follow_the_finish_in_a_chunk_that_has_a_choice():
    events = [{"choices": [{"finish_reason": "stop"}]}, completion(1000, 100, choices=[{"delta": {}}])]
    assert booked(CHAT, events)[:2] == ("succeeded", Decimal("0.0035"))


@pytest.mark.parametrize(
    "reply",
    ["text", {"usage": 1}, {"usage": {"input_token_details": 1}}, {"usage": {"cost": []}}, ["[DONE]"]],
)
def test_a_reply_with_no_usage_books_the_hold(reply):
    assert booked(CHAT, reply)[:2] == ("succeeded", None)


@pytest.mark.parametrize(
    ("url", "reply", "status"),
    [
        (CHAT, {"error": {"code": "content_filter"}}, 400),
        (CHAT, {"error": {"code": 502}}, 200),
        (
            CHAT,
            [{"choices": [{"delta": {"role": "assistant", "content": ""}}]}, {"error": {"code": 502}}],
            200,
        ),
        (MESSAGES, [OVERLOADED], 200),
        (MESSAGES, [START, OVERLOADED], 200),
        (RESPONSES, [CREATED, {"type": "response.failed", "response": {"status": "failed"}}], 200),
        (RESPONSES, {"status": "failed", "usage": None}, 200),
        (f"{AZURE}/v1/responses", {"error": {"code": "invalid_value"}}, 400),
    ],
)
def test_a_failure_before_any_output_is_free(url, reply, status):
    ending = booked(url, reply, status)
    assert (ending.status, ending.cost, ending.provisional) == ("failed", 0, False)


@pytest.mark.parametrize(("status", "code"), [(400, "content_filter"), (408, "Timeout")])
def test_azure_bills_the_input_of_some_failures(status, code):
    call = call_to(f"{AZURE}/v1/chat/completions")
    answer(call, {"error": {"code": code}}, status)
    ending = call.ending()
    assert (ending.status, ending.cost, ending.provisional) == (
        "failed",
        dollars(call.size, "2.5", 0, 0),
        True,
    )


def test_a_later_failure_books_the_usage_or_else_what_was_seen():
    ending = booked(MESSAGES, [START, WORDS, OVERLOADED])
    assert (ending.status, ending.cost, ending.provisional) == ("failed", dollars(25_000, 5, 40, 25), True)
    ending = booked(
        RESPONSES, [{"type": "response.failed", "response": response(1000, 100, status="failed")}]
    )
    assert (ending.status, ending.cost, ending.provisional) == ("failed", Decimal("0.0035"), False)


@pytest.mark.parametrize(("error", "status"), [(None, "cancelled"), (httpx2.ReadError("url"), "failed")])
def test_a_cut_books_the_input_and_all_the_output_that_was_held(error, status):
    ending = begun(call_to(MESSAGES, max_tokens=2000), [START]).ending(error)
    assert (ending.status, ending.cost, ending.provisional) == (status, dollars(25_000, 5, 2000, 25), True)
    running = completion(5, 1, choices=[{"index": 1, "finish_reason": "stop"}])
    call = begun(call_to(CHAT, max_tokens=2000, n=2), [running])
    assert call.ending(error).usage["output_tokens"] == 4000
    call = begun(call_to(RESPONSES), [CREATED])
    assert call.ending(error).cost == call.whole.cost


def test_a_cut_in_a_providers_loop_books_the_hold():
    call = begun(
        call_to(MESSAGES, max_tokens=9, tools=[{"type": "web_fetch_20250910", "max_uses": 2}]), [START]
    )
    assert call.ending().cost == call.whole.cost


def test_a_stream_that_just_stops_was_cut():
    assert booked(MESSAGES, [START, WORDS]).cost == dollars(25_000, 5, 2000, 25)


def test_a_call_with_no_reply_is_free_only_if_it_was_never_sent():
    call = call_to(CHAT)
    call.fit(PLENTY)
    assert call.ending(httpx2.ConnectError("url")).cost == 0
    ending = call.ending(httpx2.ReadTimeout("url"))
    assert (ending.cost, ending.provisional, "url" in ending.error) == (call.whole.cost, True, False)


def test_a_background_call_is_settled_from_a_receipt_with_no_prompt():
    tool = {"type": "image_generation", "quality": "low", "input_image_mask": {"image_url": "secret"}}
    call = call_to(RESPONSES, background=True, input="secret", tools=[tool])
    answer(call, {"id": "r1", "status": "queued"})
    assert call.background == ("r1", f"{RESPONSES}/r1", f"{RESPONSES}/r1/cancel")
    receipt = json.dumps(call.receipt())
    assert "secret" not in receipt

    def polled(reply, status=200):
        return settle(json.loads(receipt), status, json.dumps(reply).encode())

    assert polled({"status": "in_progress"}) is polled({"status": "completed"}, 500) is None
    ending, made = polled(response(1000, 100))
    assert (ending.status, ending.cost, made[0][:3]) == (
        "succeeded",
        Decimal("0.0035"),
        ("r1", "response", 1100),
    )
    assert polled({"status": "failed"})[0][:2] == ("failed", 0)
    assert polled({"status": "cancelled"})[0][:2] == ("cancelled", call.whole.cost)


def test_a_streamed_background_call_is_in_the_background_until_it_ends():
    call = begun(call_to(RESPONSES, background=True), [CREATED])
    assert call.background.id == "r1"
    call = begun(call, [CREATED, {"type": "response.completed", "response": response(5, 5)}])
    assert call.background is None


def test_the_files_and_the_container_that_a_stream_makes_are_known():
    result = {"type": "content_block_start", "content_block": {"content": {"content": [{"file_id": "f1"}]}}}
    last = {"type": "message_delta", "delta": {"container": {"id": "c1"}}, "usage": {"output_tokens": 1}}
    call = begun(call_to(MESSAGES), [START, result, last])
    assert {made[:2] for made in call.made} == {("f1", "file"), ("c1", "container")}
