"""Headless Chromium, in front of the HTTP tests' gateway."""

import pytest
from playwright.sync_api import expect, sync_playwright

from ..http.conftest import gateway, operator, stores, tenant  # noqa: F401
from ..http.helpers import PATIENCE
from .helpers import Console

expect.set_options(timeout=PATIENCE * 1000)


# Not for the session: while Playwright runs, its event loop would keep async tests from starting theirs.
@pytest.fixture(scope="module")
def browser(require_program):
    chromium = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def console(browser):
    """A tab. Every test also asserts that nothing broke the policy, ran as script or left the gateway."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        tab = Console(context.new_page())
        yield tab
        assert tab.faults == []
