"""Driving the console as a person does: by roles and labels."""

from playwright.sync_api import expect

from ..http.helpers import until

MARKUP = "<img src=x onerror=alert(1)>"


def flood(gateway, tenant, agent):
    """Dispatch until the agent is quarantined, and return its key."""
    key = tenant.key()
    for _ in range(60):
        gateway.dispatch(key, agent)
    until(lambda: gateway.dispatch(key, agent).json()["status"] == "THREAT_DETECTED")
    return key


def spend(tenant, cost, user="ann", agent="bot"):
    [decision] = tenant.call("admit", user, agent)
    tenant.call("finish", decision["run_id"], "succeeded", cost)


class Console:
    def __init__(self, page):
        self.page, self.faults = page, []
        self._base = self._secret = None
        page.on("pageerror", self.faults.append)
        page.on("dialog", lambda alert: (self.faults.append(alert.message), alert.dismiss()))
        page.on("console", self._on_message)
        page.on("request", self._on_request)

    def _on_message(self, message):
        # Violations of the policy are logged as errors, as are the 4xx and 503 that some tests expect.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith(f"{self._base}/") or self._secret in request.url:
            self.faults.append(request.url)

    def submit_credential(self, base, credential, fragment=""):
        self._base, self._secret = base, credential
        self.page.goto(f"{base}/console{fragment}")
        self.page.get_by_label("Admin key, operator key or session token").fill(credential)
        self.page.keyboard.press("Enter")

    def sign_in(self, base, credential, fragment=""):
        self.submit_credential(base, credential, fragment)
        expect(self.button("Sign out")).to_be_visible()

    def open(self, view):
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(view)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def rows(self, title):
        return self.card(title).locator("tbody tr")

    def dialog(self):
        return self.page.get_by_role("dialog")

    def confirm(self, verb):
        self.dialog().get_by_role("button", name=verb).click()

    def shows(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def filter(self, **fields):
        for label, text in fields.items():
            self.page.get_by_role("search").get_by_label(label).fill(text)
        self.button("Filter").click()

    def tab_to(self, target):
        expect(target).to_be_visible()
        for _ in range(30):
            self.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError("Tab never reached it")
