"""The Spend and Audit views in a real browser."""

import re
from decimal import Decimal

from click.testing import CliRunner
from playwright.sync_api import expect

from pgperimeter.cli import main

from .helpers import spend

DECADE = 10 * 365 * 86400  # a window that will not end during a test


def test_money_is_exact_in_budgets_charts_and_rankings(console, gateway, stores):
    tenant = stores.tenant(window_spend=None)
    tenant.call("set_budget", "pilot", 10**10, "total")
    spend(tenant, Decimal("3000000000.000000001"), "ann", "research")
    spend(tenant, Decimal("0.1"), "bob", None)
    tenant.call("admit", "bob")
    console.sign_in(gateway.url, tenant.key("admin"), "#/spend")

    total = "3,000,000,000.100000001"
    expect(console.rows("Budgets").locator(".number")).to_have_text(
        [total, "0.50", "6,999,999,999.399999999", "10,000,000,000.00", "never"]
    )
    chart = console.card("Spend over time")
    expect(chart.get_by_role("img")).to_have_accessible_name(re.compile(f"{total} spent"))
    expect(console.rows("Top users")).to_contain_text(["ann13,000,000,000.000000001", "bob10.100000000"])
    expect(console.rows("Top agents")).to_contain_text(["research", "no agent"])

    chart.get_by_text("Show as a table").click()
    expect(chart.locator("tbody tr:visible")).to_have_count(25)
    console.page.get_by_label("Period").select_option("Last 30 days")
    expect(chart.locator("tbody tr")).to_have_count(31)


def test_refusals_and_what_shadow_mode_would_have_refused_are_told_apart(console, gateway, stores):
    tenant = stores.tenant(burst=1, refill_per_second=0)
    for _ in range(4):
        tenant.call("admit", "ann")
    tenant.set_limits(shadow=True)
    spend(tenant, Decimal("0.25"))
    console.sign_in(gateway.url, tenant.key("admin"), "#/spend")
    expect(console.card("Refusals over time").get_by_role("img")).to_have_accessible_name(
        re.compile("3 refusals")
    )
    expect(console.rows("Refusals by reason")).to_contain_text(["rate_limited3"])
    expect(console.rows("Shadow mode would have refused")).to_have_text(["rate_limited10.25"])
    console.shows("The tenant is in shadow mode")


def test_a_new_tenant_has_an_empty_state_for_each_part(console, gateway, tenant):
    console.sign_in(gateway.url, tenant.key("admin"), "#/spend")
    for text in ("No budget is set", "Nothing was spent", "Nothing was refused", "No user has spent"):
        console.shows(text)


def test_an_open_breaker_is_reset_after_confirmation(console, gateway, stores):
    tenant = stores.tenant(window_spend=1, window_seconds=DECADE)
    spend(tenant, 2)
    admin = tenant.key("admin")
    console.sign_in(gateway.url, admin, "#/spend")
    expect(console.card("Breaker")).to_contain_text("Tripped until")
    console.button("Reset breaker").click()
    assert not tenant.events("circuit.reset")
    console.confirm("Reset")
    expect(console.card("Breaker")).to_contain_text("Closed")
    assert tenant.call("admit", "ann")[0]["admitted"]
    assert tenant.events("circuit.reset")[0]["actor"]["on_behalf_of"] == f"key:{stores.key_id(admin)}"


def test_events_are_paged_and_filtered(console, gateway, tenant):
    admin = tenant.key("admin")
    for number in range(60):
        tenant.call("admit", f"User-{number}", "odd" if number % 2 else "even")
    console.sign_in(gateway.url, admin, "#/audit")
    seqs = console.rows("Events").locator("td:first-child")
    expect(seqs).to_have_text([str(seq) for seq in range(62, 12, -1)])
    console.page.get_by_role("link", name="Older").click()
    expect(seqs).to_have_text([str(seq) for seq in range(12, 0, -1)])

    console.filter(Type=" RUN. ", Agent="odd", Containing="user-5")
    expect(seqs).to_have_text(["62", "60", "58", "56", "54", "8"])
    expect(console.button("Filter")).to_be_focused()
    console.filter(Agent="nobody")
    console.shows("No event matches")


def test_the_chain_is_verified_and_an_altered_event_is_named(console, gateway, stores, tenant):
    spend(tenant, 1)
    console.sign_in(gateway.url, tenant.key("admin"), "#/audit")
    console.button("Verify chain").click()
    console.shows("The chain is intact: 4 events verified")
    console.shows(tenant.call("verify_chain")[0]["head"].hex())

    stores.sql(
        f"""SET session_replication_role = replica;
        UPDATE perimeter_private.audit SET body = body || ' ' WHERE tenant_id = '{tenant.name}' AND seq = 3"""
    )
    console.button("Verify chain").click()
    console.shows("The chain is broken at event 3")


def test_an_export_verifies_without_the_database(console, gateway, tenant):
    spend(tenant, 1)
    console.sign_in(gateway.url, tenant.key("admin"), "#/audit")
    with console.page.expect_download() as saved:
        console.button("Export").click()
    assert saved.value.suggested_filename == f"{tenant.name}-audit.jsonl"
    assert len(saved.value.path().read_text().splitlines()) == 4
    verified = CliRunner().invoke(main, ["audit", "verify", "--export", str(saved.value.path())])
    assert verified.exit_code == 0, verified.output
