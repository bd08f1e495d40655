"""The console inside a user's own app."""

import html
import re
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from orchestrator import UsageError
from orchestrator.console import create_app
from tests.console.browsing import follow, press, shows, visit
from tests.console.hosting import served
from tests.console.site import path

TOKEN, BASE = "the-hosts-token", "/our%20ops/acme/runs"
_ADDRESS = re.compile(
    r'\b(href|src|\w*action|data-(?:live|address|whole|requests|drafts))="(/[^"]*)"'
)


@pytest.fixture(scope="module")
def host(site):
    """One console is mounted two levels deep and behind a proxy, and another at the root."""
    console = create_app(site.client, token=TOKEN, read_token="a-reader")
    proxied = FastAPI()
    proxied.root_path = "/edge"  # as a server would set it, but with no change to the path
    proxied.mount("/ops", console)
    app = FastAPI()
    app.mount("/our ops", Starlette(routes=[Mount("/{run_id}/runs", console)]))
    app.mount("/", create_app(site.client, token="another-token"))
    with served(app) as url, served(proxied) as behind:
        yield SimpleNamespace(root=url, url=url + BASE, token=TOKEN, behind=behind)


def http(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


def test_a_person_signs_in_starts_a_run_and_approves_it(host, page):
    failed = []

    def note(response):
        failed.extend([response.url] * (response.status >= 400 or BASE not in response.url))

    page.on("response", note)
    visit(page, host, "/new?team=brief")
    page.get_by_label("topic").fill("bees")
    page.get_by_label("Run id").fill("a/b 100%")
    with page.expect_navigation():
        page.locator("#new button.primary").click()
    press(page.locator(".request"), "Approve")
    shows(page, "completed")
    page.remove_listener("response", note)

    assert (page.url, failed) == (host.url + path("a/b 100%"), [])
    assert [each["path"] for each in page.context.cookies(host.url + "/")].count(BASE) == 1
    follow(page, "Inbox", "link")
    page.context.clear_cookies(path=BASE)
    follow(page, "Sign in again", "link")
    visit(page, host, "/inbox")
    follow(page, "Sign out")
    expect(page).to_have_url(f"{host.url}/login")
    assert BASE not in [each["path"] for each in page.context.cookies()]


def test_every_address_on_every_page_stays_below_the_mount(site, host):
    run = site.halted("brief", inputs={"topic": "ants"}, tenant="mounted", labels={"a": "b"})
    site.halted("counting", "Go", conversation="mounted")
    batch = site.halted("brief", each=[{"topic": "moths"}], tenant="mounted")
    pages = ["/", "/login", "/inbox?tenant=mounted", "/tenants", "/tenants/mounted", "/workers"]
    pages += ["/new", "/nowhere", "/tenants/mounted/erase", "/?team=none", path(batch.id)]
    pages += [
        "/conversations/mounted",
        path(run.id),
        path(run.id, "requests", run.result().requests[0].id),
    ]

    with http(host.url, TOKEN) as web:
        found = {pair for each in pages for pair in _ADDRESS.findall(web.get(each).text)}
        own = (html.unescape(to) for kind, to in found if kind in ("href", "src") and run.id in to)
        statuses = {web.get(host.root + address).status_code for address in own}
    run.cancel()
    batch.cancel()

    assert ("src", f"{BASE}/static/console.js") in found
    assert ([to for _, to in found if not to.startswith(f"{BASE}/")], statuses) == ([], {200})


def test_the_api_and_its_streams_need_the_mounts_own_token(host):
    body = {"team": "brief", "inputs": {"topic": "bees"}, "run_id": "mounted/1"}
    with http(host.url, TOKEN) as web:
        refused = [
            web.post("/api/runs", json=body, headers={"Authorization": f"Bearer {token}"})
            for token in ("another-token", "a-reader")
        ]
        address = web.post("/api/runs", json=body).headers["location"]
        with web.stream("GET", f"{host.root}{address}/events") as events:
            assert "event: request:opened" in events.iter_lines()
        assert web.post(f"{host.root}{address}/cancel").json()["status"] == "cancelled"
        assert web.get("/api/openapi.json").json()["servers"] == [{"url": BASE}]

    assert address == f"{BASE}/api/runs/mounted%2F1"
    assert [each.json()["code"] for each in refused] == ["UNAUTHORIZED", "READ_ONLY"]


@pytest.mark.parametrize("sent", ["/ops", "/edge/ops"])
def test_addresses_have_a_proxys_prefix_whether_or_not_it_strips_that(host, sent):
    with http(host.behind + sent) as web:
        assert web.get("/api/health").status_code == 200
        login = web.get("/inbox").headers["location"]

    assert login == "/edge/ops/login?next=%2Fedge%2Fops%2Finbox"


@pytest.mark.parametrize("tokens", [{}, {"token": ""}, {"token": "a", "read_token": "a"}])
def test_an_app_is_never_made_without_a_usable_token(site, tokens):
    with pytest.raises(UsageError, match="token"):
        create_app(site.client, **tokens)
