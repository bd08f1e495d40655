"""Replies as they are written, on the HTTP stream and on a run's page."""

import json

from playwright.sync_api import expect

from orchestrator import Event
from orchestrator.core.events import decode_payload
from tests.console.browsing import shows, visit
from tests.console.site import path
from tests.support.live_text import Halfway, Screen, chat_on


def events_of(response):
    for line in response.iter_lines():
        if line.startswith("data:"):
            sent = json.loads(line.removeprefix("data:"))
            yield Event(**sent | {"data": decode_payload(sent["type"], json.dumps(sent["data"]))})


def test_a_reader_drops_in_mid_reply_and_rejoins(site, provider):
    provider.script(reply := Halfway("It is", " on its way"))
    run, screen = site.client.submit(chat_on(provider), "Go"), Screen()

    for wanted in ([], ["It is"]):
        headers = {"Last-Event-ID": str(screen.last_id)}
        with site.api.stream("GET", path(run.id, "events"), headers=headers) as response:
            for event in events_of(response):
                screen.take(event)
                if (screen.taken_back, screen.texts) == (wanted, ["It is"]):
                    if not wanted:
                        break
                    reply.go_on()

    assert (screen.texts, screen.taken_back) == (["It is on its way"], ["It is"])
    assert screen.events[-1].type == "run:completed"


def test_the_page_shows_a_reply_as_text_while_it_is_written(site, page, provider):
    broken = Halfway("Not this", " one at all", breaks_off=True)
    provider.script(broken, whole := Halfway("<b>It</b> is", " on its way"))
    run = site.client.submit(chat_on(provider), "Go")

    visit(page, site, path(run.id))
    expect(page.locator(".writing p")).to_have_text(["Not this"])
    broken.go_on()
    expect(page.locator(".writing p")).to_have_text(["<b>It</b> is"])
    expect(page.locator(".writing strong")).to_have_text(["ann"])
    whole.go_on()

    shows(page, "completed")
    expect(page.locator(".writing")).to_have_count(0)
    expect(page.locator(".message .raw").last).to_have_text("<b>It</b> is on its way")
