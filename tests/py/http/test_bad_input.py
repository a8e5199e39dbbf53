"""Whatever is sent, the answer is a 4xx that names the cause."""

import gzip
import json

import pytest

from .helpers import bearer, outcome


def body(**raw):
    members = {"from": '"bot"', "data": "{}", **raw}
    return "{" + ",".join(f'"{name}":{value}' for name, value in members.items() if value) + "}"


BAD = {
    "empty": (b"", 400, "not valid JSON"),
    "cut short": (b'{"from": "bot"', 400, "not valid JSON"),
    "an array": (b"[]", 400, "JSON object"),
    "Latin-1": (body(data='"\xe9"').encode("latin-1"), 400, "UTF-8"),
    "UTF-16": (body().encode("utf-16"), 400, "UTF-8"),
    "NaN": (body(data="NaN"), 400, "NaN"),
    "infinity": (body(maxCost="-Infinity"), 400, "Infinity"),
    "long integer": (body(data="9" * 5000), 400, "digits"),
    "large exponent": (body(data="[1e100000]"), 400, "exponent"),
    "small exponent": (body(maxCost="1E-99999999999999999999"), 400, "exponent"),
    "many exponents": (body(data="[" + "1e399," * 20 + "0]"), 400, "exponents add up"),
    "65 levels": (body(data="[" * 64 + "]" * 64), 400, "nested"),
    "very deep": (body(data="[" * 100_000), 400, "nested"),
    "NUL in data": (body(data=r'{"a\u0000": 1}'), 422, "data holds a NUL"),
    "surrogate in data": (body(data=r'"\ud800"'), 400, "lone surrogate"),
    "deep behind an escape": (body(a=r'"\\"', data="[" * 64 + "]" * 64), 400, "nested"),
    "no data": (body(data=""), 422, "data is required"),
    "null data": (body(data="null"), 422, "data is required"),
    "no from": (body(**{"from": ""}), 422, "from is required"),
    "empty from": (body(**{"from": '""'}), 422, "from must not be empty"),
    "long from": (body(**{"from": json.dumps("é" * 128)}), 422, "from is too long"),
    "newline in from": (body(**{"from": r'"a\nb"'}), 422, "from must not contain control"),
    "NUL in from": (body(**{"from": r'"a\u0000"'}), 422, "from holds a NUL"),
    "numeric from": (body(**{"from": "7"}), 422, "from must be text"),
    "listed user": (body(user="[]"), 422, "user must be text"),
    "negative cost": (body(maxCost="-1"), 422, "maxCost must be finite, not negative"),
    "NaN cost": (body(maxCost='"NaN"'), 422, "maxCost"),
    "signalling cost": (body(maxCost='"sNaN"'), 422, "maxCost"),
    "vast cost": (body(maxCost='"1e999999999"'), 422, "maxCost"),
    "worded cost": (body(maxCost='"0,05"'), 422, "maxCost must be an amount"),
    "true cost": (body(maxCost="true"), 422, "maxCost must be an amount"),
    "misspelt cost": (body(max_cost="1"), 422, "write maxCost"),
    "long idempotency key": (body(idempotencyKey=json.dumps("k" * 256)), 422, "idempotency key is too long"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_body_is_told_why_and_launches_nothing(gateway, tenant, name):
    content, code, cause = BAD[name]
    response = gateway.send(tenant.key(), content)
    assert outcome(response)[0] == code
    assert cause in response.json()["error"]
    assert tenant.runs() == []


@pytest.mark.parametrize(
    "content",
    [
        body(data="[" * 63 + "]" * 63),
        body(data="[1.7e308, 5e-324, true, false]"),
        body(data=json.dumps(['\\"' + "[" * 200, "9" * 500, "1e9999", "NaN", "😀"] + [[]] * 200)),
        "\ufeff" + body(),
        body(note='"ignored"', user="null", _id="1"),
        body(data="[" + "1e-9," * 5000 + "0]"),
    ],
)
def test_a_body_within_the_limits_passes(gateway, tenant, content):
    assert gateway.send(tenant.key(), content).status_code == 202


@pytest.mark.parametrize("chunked", [True, False])
@pytest.mark.parametrize(("size", "code"), [(131_072, 202), (131_073, 413), (20_000_000, 413)])
def test_the_ceiling_is_exact_with_or_without_a_length(gateway, tenant, chunked, size, code):
    content = body().ljust(size).encode()
    chunks = (content[start : start + 8192] for start in range(0, size, 8192))
    response = gateway.send(tenant.key(), chunks if chunked else content)
    assert ("content-length" not in response.request.headers) == chunked
    assert response.status_code == code
    assert [run["reason"] for run in tenant.runs()] == [None if code == 202 else "input_too_large"]


def test_a_body_declared_too_large_is_refused_unread(gateway, tenant):
    with gateway.begin_dispatch(tenant.key(), 10**19) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path", ["/v1/dispatch", "/v1/admin/keys"])
def test_a_compressed_body_is_not_expanded(gateway, tenant, path):
    bomb = gzip.compress(body().ljust(5_000_000).encode())
    key = tenant.key("admin" if "admin" in path else "agent")
    response = gateway.http.post(path, content=bomb, headers=bearer(key) | {"content-encoding": "gzip"})
    assert outcome(response) == (415, "UNSUPPORTED_ENCODING")


def test_a_slow_body_times_out(stores, tenant):
    with (
        stores.gateway("--body-timeout", 0.2) as gateway,
        gateway.begin_dispatch(tenant.key(), 50) as connection,
    ):
        connection.sendall(b"{")
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 408") and b"BODY_TOO_SLOW" in reply


def test_headers_without_end_are_cut_off(gateway):
    with gateway.connect() as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ".ljust(65_537, b"x"))
        head, content = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert json.loads(content) == {"error": "The headers are too large", "status": "MALFORMED_REQUEST"}


def test_an_idempotency_key_must_be_utf8(gateway, tenant):
    response = gateway.dispatch(tenant.key(), headers={"Idempotency-Key": b"\xff"})
    assert (response.status_code, response.json()["error"]) == (400, "Idempotency-Key is not valid UTF-8")


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b" " * 70_000, 413, "larger"),
        (b'{"a":' * 10_000, 400, "nested"),
        (b'{"seconds": NaN}', 400, "NaN"),
        (b"", 422, "required"),
        (b'{"seconds": 60}', 422, "reason"),
        (b'{"seconds": 59, "reason": "x"}', 422, "seconds must be from 60"),
        (b'{"seconds": 99999999999999999999, "reason": "x"}', 422, "out of range"),
        (b'{"seconds": 60, "reason": "\\u0000"}', 422, "NUL"),
        (b'{"seconds": 60, "reason": "\\ud800"}', 400, "surrogate"),
        (b'{"seconds": 60, "reason": "x", "\\ud800": 1}', 400, "surrogate"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_routes_bound_their_bodies_too(gateway, tenant, operator, content, code, cause):
    path = f"/v1/platform/tenants/{tenant.name}/agents/bot/throttle"
    response = gateway.http.post(path, content=content, headers=bearer(operator))
    assert outcome(response)[0] == code
    assert cause in response.json()["error"]
    assert tenant.events("abuse.throttled") == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/nowhere", (404, "NOT_FOUND")),
        ("/v1/dispatch", (405, "METHOD_NOT_ALLOWED")),
        ("/v1/admin/threats/bot/release", (405, "METHOD_NOT_ALLOWED")),
        ("/v1/runs/7", (422, "INVALID_ARGUMENT")),
        ("/v1/admin/threats/%ff", (400, "MALFORMED_REQUEST")),
        ("/v1/admin/threats/a%00", (422, "INVALID_ARGUMENT")),
        ("/v1/admin/threats/bot?limit=0", (422, "INVALID_ARGUMENT")),
    ],
)
def test_a_bad_path_has_the_shape_of_every_error(gateway, tenant, path, expected):
    assert outcome(gateway.get(path, tenant.key("admin"))) == expected


@pytest.mark.parametrize(("name", "value"), [("containing", "\0"), ("beforeSeq", 10**20), ("limit", 10**11)])
def test_a_parameter_that_sql_cannot_take_is_named(gateway, tenant, name, value):
    response = gateway.get("/v1/admin/audit", tenant.key("admin"), **{name: value})
    assert response.status_code == 422 and response.json()["error"].startswith(name)
