import re
import signal

import pytest

from orchestrator.console.access import COOKIE, Tokens
from orchestrator.core.errors import UsageError
from tests.console.site import READ_TOKEN, TOKEN, path

PAGES = ["/", "/inbox", "/workers", "/new", "/runs/x", "/tenants", "/tenants/x"]
TENANT_FORMS = ["/tenants/x/limits", "/tenants/x/erase"]
FORMS = ["pause", "resume", "cancel", "fork", "messages", "requests/r1"]


@pytest.fixture
def operations(site):
    paths = site.api.get("/openapi.json").json()["paths"]
    return [
        (method, re.sub(r"{\w+}", "x", p)) for p, methods in paths.items() for method in methods
    ]


def signed_in(site, token):
    http = site.http()
    assert http.post("/login", data={"token": token}).status_code == 303
    return http, re.search(r'name="csrf" value="(.+?)"', http.get("/workers").text)[1]


@pytest.mark.parametrize("token", [None, TOKEN[:-1], TOKEN + "x"])
def test_only_health_needs_no_token(site, operations, token):
    http = site.http(token=token)

    statuses = {
        address: http.request(method, address).status_code for method, address in operations
    }

    assert statuses.pop("/api/health") == 200
    assert set(statuses.values()) == {401} == {http.get("/api/openapi.json").status_code}
    assert all(http.get(page).headers["location"].startswith("/login?") for page in PAGES)
    assert http.post("/login", data={"token": token or ""}).status_code == 401
    assert http.post("/login", data={"token": "x" * 20_000}).status_code == 413


def test_the_read_token_reads_and_changes_nothing(site, operations):
    run = site.halted("interview", "Hello")
    http, (browser, csrf) = site.http(token=READ_TOKEN), signed_in(site, READ_TOKEN)
    forms = ["/new", *TENANT_FORMS, *(path(run.id, verb) for verb in FORMS)]

    assert http.get("/api" + path(run.id)).json()["status"] == "waiting"
    assert {http.request(m, a).json()["code"] for m, a in operations if m != "get"} == {"READ_ONLY"}
    assert {browser.post(form, data={"csrf": csrf}).status_code for form in forms} == {403}
    for address in (path(run.id), "/tenants/x", "/tenants/x/erase"):
        assert re.findall(r'<form[^>]* action="(.*?)"', browser.get(address).text) == ["/logout"]


def test_a_cookie_changes_nothing_without_its_own_csrf_token(site):
    run = site.halted("interview", "Hello")
    (http, csrf), (_, another) = signed_in(site, TOKEN), signed_in(site, TOKEN)
    forms = ["/new", "/logout", *TENANT_FORMS, *(path(run.id, verb) for verb in FORMS)]
    cancel, elsewhere = path(run.id, "cancel"), {"Sec-Fetch-Site": "same-site"}

    for data in ({}, {"csrf": another}):
        assert {http.post(form, data=data).status_code for form in forms} == {403}
    assert http.post(cancel, data={"csrf": csrf}, headers=elsewhere).status_code == 403
    assert http.post("/api" + cancel).status_code == 401
    assert http.get("/api" + path(run.id)).json()["status"] == "waiting"

    assert http.post(cancel, data={"csrf": csrf}).status_code == 303
    assert run.status == "cancelled"
    http.post("/logout", data={"csrf": csrf})
    assert http.get("/").status_code == 303


@pytest.mark.parametrize("wanted", ["/inbox", "//127.0.0.1", "/\\127.0.0.1", "http://127.0.0.1"])
def test_a_sign_in_sets_a_guarded_cookie_and_stays_on_the_site(site, wanted):
    response = site.http().post("/login", data={"token": TOKEN, "next": wanted})

    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite" in cookie and TOKEN not in cookie
    assert response.headers["location"] == (wanted if wanted == "/inbox" else "/")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert Tokens(TOKEN).session(response.cookies[COOKIE]).can_write
    assert Tokens("a-new-token").session(response.cookies[COOKIE]) is None


def test_a_read_token_that_could_write_is_refused(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", "same")
    monkeypatch.setenv("ORCHESTRATOR_API_READ_TOKEN", "same")

    with pytest.raises(UsageError, match="the same"):
        Tokens.load()


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_serve_makes_a_token_minds_its_port_and_stops_with_a_stream_open(lone_site, shell):
    from tests.console.teams import counting

    host, _, port = lone_site.url.rpartition(":")
    second = shell.start("serve", "--port", port)
    run = lone_site.client.submit(counting, "Go")

    assert host == "http://127.0.0.1" and len(lone_site.token) >= 32
    assert "Choose another --port" in second.finish(2).stderr
    with lone_site.api.stream("GET", path(run.id, "events")) as stream:
        assert stream.status_code == 200
        lone_site.process.signal(signal.SIGTERM)
        lone_site.process.finish(-signal.SIGTERM)
