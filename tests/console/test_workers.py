"""What the pages say of real Celery workers that stop or die."""

import contextlib
import signal

from playwright.sync_api import expect

from tests.console.browsing import visit
from tests.console.site import TEAMS, Site, environment, path
from tests.support.waiting import until


def test_a_worker_that_stops_or_is_killed_is_not_shown_at_work(
    cluster, postgres_url, redis, shell, page, tmp_path
):
    env = {"PYTHONPATH": environment()["PYTHONPATH"]}
    server, file = shell.start("serve", "--port", 0), tmp_path / "told"
    [doomed] = shell.workers(1, TEAMS, env=env)
    [spare] = shell.workers(1, TEAMS, "--queues", "spare", env=env)
    run = cluster.submit("slow", "Go", inputs={"file": str(file)})
    until(file.with_suffix(".begun").exists)

    with contextlib.closing(Site(server, postgres_url, redis.url)) as site:
        visit(page, site, "/workers")
        statuses = page.locator("#workers .badge")
        expect(statuses).to_have_text(["live", "live"])
        spare.signal(signal.SIGTERM)
        expect(page.locator("#workers tr", has_text="spare")).to_contain_text("stopped")

        visit(page, site, path(run.id))
        expect(page.locator("#timeline")).to_contain_text("at work")
        doomed.kill()
        expect(page.locator("#activity")).to_contain_text("is gone")
        expect(page.locator("#timeline")).not_to_contain_text("at work")
        visit(page, site, "/workers")
        expect(statuses).to_have_text(["stopped", "stopped"])
