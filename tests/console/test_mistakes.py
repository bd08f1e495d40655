"""What goes wrong in a form or a text is shown, and loses nothing."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import follow, press, visit
from tests.console.site import TOKEN, path


def test_a_refused_form_keeps_what_was_typed(site):
    http, run = site.http(token=TOKEN), site.halted("interview", "Hello")
    address = path(run.id, "requests", run.result().requests[0].id)
    blank = http.post(address, data={"decision": "answer", "value": " "})
    run.cancel()

    refused = [
        http.post(path(run.id, "messages"), data={"content": "my words"}),
        http.post("/new", data={"team": "interview", "task": "my words", "tokens": "1e3"}),
        http.get("/", params={"team": "my words", "newer_than": "2 hours"}),
    ]

    assert "The box is empty" in blank.text
    assert f'<a href="{path(run.id)}">Back to the run</a>' in refused[0].text
    assert [(r.status_code, "my words" in r.text) for r in refused] == [
        (409, True),
        (422, True),
        (422, True),
    ]


def test_an_error_appears_beside_its_form_in_the_consoles_words(site, page):
    run = site.halted("talk", "Hello")
    visit(page, site, "/new?team=counting")
    press(page, "Submit")
    expect(page.locator("#new .problem")).to_contain_text("Write one in the box “Task”")
    page.get_by_label("Task").fill("Another task")
    page.get_by_label("Run id").fill(run.id)
    press(page, "Submit")
    expect(page.locator("#new .problem")).to_contain_text("A different run has this id already")
    expect(page.get_by_label("Task")).to_have_value("Another task")

    page.route("**/*has=*", lambda route: route.abort())  # so the page misses the run's end
    visit(page, site, path(run.id))
    page.get_by_label("Add a message").fill("Too late")
    run.cancel()
    press(page, "Send")
    press(page, "Pause")

    for slot in ("#send-error", "#controls-error"):
        expect(page.locator(slot)).to_contain_text("This run has ended")
    expect(page.get_by_label("Add a message")).to_have_value("Too late")
    expect(page.locator("#stale")).to_contain_text("may be out of date")


def test_an_error_on_a_page_of_its_own_leads_back_to_the_run(site, page):
    run = site.halted("counting", "Go")
    visit(page, site, path(run.id) + "?upto=soon")
    expect(page.locator(".problem")).to_contain_text("“upto” that can't be used")

    follow(page, "Back to the run", role="link")
    expect(page.locator("h1")).to_have_text(run.id)
    visit(page, site, path("no such run"))
    expect(page.locator(".problem")).to_have_text("There is no such run. It may have been deleted.")


def test_bytes_that_are_not_text_are_refused(site, page):
    http, run = site.http(token=TOKEN), site.halted("talk", "Hello")
    bodies = (b"content=caf%E9", b"content=caf\xe9")
    refused = [http.post(path(run.id, "messages"), content=body) for body in bodies]
    refused += [http.get(address) for address in ("/runs/%ff", "/api/runs?team=%ff")]
    assert {(r.status_code, "bytes that aren" in r.text) for r in refused} == {(422, True)}

    visit(page, site, "/?team=caf%E9")
    expect(page.locator(".problem")).to_contain_text("bytes that aren't text")
    visit(page, site, path(run.id))
    page.get_by_label("Add a message").evaluate(r"box => { box.value = 'half \ud83d' }")
    press(page, "Send")

    expect(page.locator("#send-error")).to_contain_text("half of a character")
    assert [message.source for message in run.result().messages] == ["user", "ann"]


@pytest.mark.parametrize("depth", [150, 100_000])
def test_very_deep_json_is_refused_in_words(site, depth):
    run, deep = site.halted("shop", "Pay"), "[" * depth + "]" * depth
    address = path(run.id, "requests", run.result().requests[0].id)
    body = f'{{"team": "counting", "task": "Go", "inputs": {{"a": {deep}}}}}'

    refused = [
        site.http(token=TOKEN).post(address, data={"decision": "result", "value": deep}),
        site.api.post("/runs", content=body, headers={"Content-Type": "application/json"}),
    ]

    assert {(r.status_code, "deep" in r.text) for r in refused} == {(422, True)}
    assert run.status == "waiting"
