import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console import browsing
from tests.console.site import READ_TOKEN, TEAMS, TOKEN, Site, environment
from tests.support.processes import Shell
from tests.support.servers import Redis, find_program


@pytest.fixture(scope="package")
def site(postgres, tmp_path_factory):
    """On PostgreSQL and Redis, with a worker. All tests share it, so each minds its own runs."""
    with contextlib.ExitStack() as started:
        redis, shell = Redis(), Shell(tmp_path_factory.mktemp("site"))
        started.callback(redis.stop)
        started.callback(shell.close)
        urls = {"database_url": postgres.url(postgres.create_database()), "broker_url": redis.url}
        env = environment(**urls, api_token=TOKEN, api_read_token=READ_TOKEN)
        server = shell.start("serve", "--port", 0, env=env)
        shell.workers(1, TEAMS, env=env)
        yield started.enter_context(contextlib.closing(Site(server, **urls)))


@pytest.fixture
def lone_site(shell, tmp_path, monkeypatch):
    """On an empty SQLite file, with no broker, no worker and no token set."""
    url = f"sqlite:///{tmp_path}/runs.db"
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url)
    with contextlib.closing(Site(shell.start("serve", "--port", 0), url)) as site:
        yield site


@pytest.fixture(scope="package")
def browser():
    """No wider than the package: while Playwright is up, this thread can't run an event loop."""
    program = find_program("chromium", "chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=browsing.QUIET)


@pytest.fixture(scope="package")
def tab(browser):
    return browsing.open_tab(browser)


@pytest.fixture
def page(tab):
    """A tab in which a script's error, or a breach of the security policy, fails the test."""
    complaints = []

    def note(message):
        text = getattr(message, "text", None)
        complaints.extend([message] if text is None or "Content Security" in text else [])

    for event in ("console", "pageerror"):
        tab.on(event, note)
    tab.set_viewport_size(browsing.WIDE)
    tab.mouse.move(0, 0)
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    if tab.url != "about:blank":
        tab.evaluate("sessionStorage.clear()")
    tab.goto("about:blank")
    for event in ("console", "pageerror"):
        tab.remove_listener(event, note)
    assert complaints == []


@pytest.fixture
def empty_inbox(site):
    for run_id in {request.run_id for request in site.client.requests()}:
        site.client.get(run_id).cancel()
