"""Seeing, releasing and throttling agents in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from .helpers import MARKUP, flood

LIST = "Quarantined agents"


def test_an_admin_sees_a_flood_releases_it_and_finds_the_release_sealed(console, gateway, stores, tenant):
    admin = tenant.key("admin")
    console.sign_in(gateway.url, admin)
    console.shows("No agent is quarantined")

    key = flood(gateway, tenant, "intake")
    expect(console.rows(LIST)).to_contain_text(["Rate spike: 61 dispatches in 60s"])
    timer = console.page.get_by_role("timer")
    expect(timer).to_have_text(re.compile(r"^[345]:\d\d$"))
    expect(timer).not_to_have_text(timer.inner_text())

    console.button("Release intake").click()
    console.confirm("Cancel")
    assert gateway.dispatch(key, "intake").status_code == 429
    console.button("Release intake").click()
    console.confirm("Release")
    console.shows("No agent is quarantined")
    assert gateway.dispatch(key, "intake").status_code == 202

    console.open("Audit")
    console.filter(Type="threat.released")
    expect(console.rows("Events")).to_have_text(
        [re.compile(f"threat.released.*intake.*key:{stores.key_id(admin)}", re.S)]
    )


@pytest.mark.parametrize("agent", [MARKUP, "a/b?c=%2F&d#e +\u202e", "w" * 255], ids=["markup", "url", "long"])
def test_any_agents_name_stays_text_and_fits_a_phone(console, gateway, stores, operator, agent):
    tenant = stores.tenant(MARKUP)
    flood(gateway, tenant, agent)
    tenant.call("set_budget", MARKUP, 100, "day", "agent")
    page = console.page
    page.set_viewport_size({"width": 360, "height": 700})
    console.sign_in(gateway.url, operator)
    page.get_by_label("Tenant").select_option(tenant.name)

    def shown_as_text():
        expect(page.get_by_role("main").get_by_text(agent, exact=True).first).to_be_visible()
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.locator("main img, dialog img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    for view in ("Spend", "Audit", "Abuse review", "Anomaly Detection"):
        console.open(view)
        shown_as_text()
    console.rows(LIST).get_by_role("link").click()
    console.button(f"Throttle {agent}").click()
    page.get_by_label("Reason").fill(MARKUP)
    console.confirm("Throttle")
    expect(console.card("Now")).to_contain_text(f"Reason: {MARKUP}")
    shown_as_text()
    console.button(f"Release {agent}").click()
    console.confirm("Release")
    expect(console.card("Now")).to_contain_text("Clear")
    assert tenant.events("threat.released")[0]["data"]["agent_id"] == agent


def test_an_agents_page_tells_the_history_that_led_there(console, gateway, tenant):
    key = flood(gateway, tenant, "intake")
    for _ in range(6):
        gateway.dispatch(key, "intake")
    console.sign_in(gateway.url, tenant.key("admin"))
    console.page.get_by_role("link", name="intake").click()
    for title in ("Recent history", "Quarantines"):
        expect(console.rows(title)).to_contain_text(["Rate spike: 61 dispatches"])
        expect(console.rows(title).get_by_role("cell", name="7", exact=True)).to_be_visible()

    console.button("Release intake").click()
    console.confirm("Release")
    expect(console.rows("Recent history")).to_contain_text(["threat.released", "dispatch.blocked_by_threat"])
    expect(console.rows("Quarantines")).to_contain_text(["released by key:"])


def test_a_release_needs_only_the_keyboard_and_refreshes_keep_the_focus(console, gateway, tenant):
    flood(gateway, tenant, "first")
    console.sign_in(gateway.url, tenant.key("admin"))
    keyboard, release = console.page.keyboard, console.button("Release first")
    console.tab_to(release)
    flood(gateway, tenant, "second")  # its row goes above
    expect(console.rows(LIST)).to_contain_text(["second", "first"])
    expect(release).to_be_focused()

    keyboard.press("Enter")
    expect(console.dialog()).to_have_accessible_name("Release this agent?")
    expect(console.button("Cancel")).to_be_focused()
    keyboard.press("Escape")
    expect(release).to_be_focused()
    for press in ("Enter", "Tab", "Enter"):
        keyboard.press(press)
    expect(console.rows(LIST)).to_have_count(1)
    expect(console.card(LIST)).to_be_focused()
    assert [event["data"]["agent_id"] for event in tenant.events("threat.released")] == ["first"]


def test_an_operator_throttles_from_the_queue_within_the_databases_bounds(console, gateway, tenant, operator):
    flood(gateway, tenant, "scraper")
    console.sign_in(gateway.url, operator)
    console.open("Abuse review")
    row = console.rows("Review queue").filter(has=console.page.get_by_text(tenant.name, exact=True))
    row.get_by_role("button", name="Throttle").click()
    dialog = console.dialog()
    dialog.get_by_label("Reason").fill("Scraping")
    dialog.get_by_label("Unit").select_option("hours")
    dialog.get_by_label("Duration").fill("25")
    console.confirm("Throttle")
    expect(dialog.get_by_role("alert")).to_contain_text("86400")

    dialog.get_by_label("Duration").fill("24")
    console.confirm("Throttle")
    expect(row).to_contain_text("Throttled")
    [event] = tenant.events("abuse.throttled")
    assert event["data"] == {"agent_id": "scraper", "seconds": 86400, "reason": "Scraping"}


def test_an_operator_throttles_an_agent_that_is_not_in_the_queue(console, gateway, tenant, operator):
    console.sign_in(gateway.url, operator, f"#/abuse?tenant={tenant.name}")
    console.button("Throttle an agent").click()
    console.dialog().get_by_label("Reason").fill("A leaked key")
    console.dialog().get_by_label("Agent", exact=True).fill("..")
    console.confirm("Throttle")
    console.shows("Use `pgperimeter threats`")
    console.dialog().get_by_label("Agent", exact=True).fill("quiet")
    console.confirm("Throttle")
    console.shows("Throttled quiet")
    assert gateway.dispatch(tenant.key(), "quiet").status_code == 429
