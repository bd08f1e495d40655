"""One person, run, click or letter is never taken for another."""

import pytest
from playwright.sync_api import expect

from orchestrator import Agent, Crew, Review, RunNotFound, Task
from tests.console import teams
from tests.console.browsing import (
    button,
    centre,
    copied,
    follow,
    open_tab,
    press,
    shows,
    sign_in,
    updated,
    visit,
)
from tests.console.site import path

pytestmark = pytest.mark.usefixtures("empty_inbox")


@pytest.fixture
def own_tab(browser):
    tab = open_tab(browser)
    yield tab
    tab.context.close()


def test_typed_text_waits_for_its_writer_and_is_shown_to_nobody_else(site, own_tab):
    run, page = site.halted("talk", "Hello"), own_tab
    visit(page, site, path(run.id), "kim")
    for box in page.get_by_role("textbox").all():
        box.fill("Private")

    for name, text in (("sam", ""), ("kim", "Private")):
        follow(page, "Sign out")
        expect(page.get_by_label("Your name")).to_have_value("")
        visit(page, site, path(run.id), name)
        updated(page)
        assert [box.input_value() for box in page.get_by_role("textbox").all()] == [text] * 2

    page.context.clear_cookies()
    page.reload()
    expect(page.get_by_label("Your name")).to_have_value("kim")
    sign_in(page, site, "kim")
    expect(page.get_by_label("Your answer")).to_have_value("Private")


def test_the_page_of_a_deleted_run_steers_no_other_that_has_its_id(site, page, run_id):
    old = site.halted("talk", "Hello", run_id=run_id)
    visit(page, site, path(run_id))
    page.route("**/*has=*", lambda route: route.abort())  # so the page misses what follows
    old.cancel()
    old.delete()
    new = site.halted("talk", "Another", run_id=run_id)
    before = new.result()
    page.get_by_label("Add a message").fill("For the old one")

    for names in (["Send"], ["Pause"], ["Cancel…", "Cancel the run"], ["Fork"], ["Fork here"]):
        for name in names:
            press(page, name)
        expect(page.locator(".problem")).to_contain_text("another has its id")
        press(page, "Dismiss")

    assert new.result() == before


def test_the_page_of_a_deleted_run_downloads_no_other_runs_output(site, page, run_id):
    old = site.halted("written", inputs={"text": "Mine " * 5000}, run_id=run_id)
    visit(page, site, path(run_id))
    links = [page.get_by_role("link", name=name).last for name in ("Download", "Read it whole")]
    addresses, http = [link.get_attribute("href") for link in links], site.http(token=site.token)
    assert [http.get(address).text for address in addresses] == ["Mine " * 5000] * 2

    old.delete()
    site.halted("written", inputs={"text": "Another's"}, run_id=run_id)

    assert [http.get(address).status_code for address in addresses] == [404, 404]


def test_a_slow_double_click_on_fork_makes_one_fork(site, own_tab):
    run, page = site.halted("talk", "Hello"), own_tab
    page.set_viewport_size({"width": 1280, "height": 400})  # so that the chat scrolls as it opens
    page.add_init_script("Date.now = () => 0")
    visit(page, site, path(run.id))
    spot, sent = centre(button(page, "Fork")), []
    page.on("request", lambda request: sent.extend([request.url] * (request.method == "POST")))

    with page.expect_navigation():
        page.mouse.click(*spot)
    updated(page)
    assert centre(button(page, "Fork")) == spot
    page.mouse.click(*spot)
    updated(page)

    assert len(sent) == 1


def test_a_review_shows_its_criteria_and_no_task_passes_for_one(site, page):
    agents, name = [Agent("ann", policy=teams.draft)], "Review the result of 'letter'"
    review = Review("user", criteria="No refund over {most}.\nName the order.")
    tasks = [Task("letter", name, review=review), Task(name, name, human_input=True)]
    site.halted(Crew("strict", agents=agents, tasks=tasks), inputs={"text": name, "most": "5*3"})
    visit(page, site, "/inbox")
    judged, confirmed = (page.locator(f".request[aria-label^={it}]") for it in ("Review", "Draft"))

    criteria = copied(page, button(judged, "Copy the criteria"))
    assert criteria == "No refund over 5*3.\nName the order."
    press(judged, "Approve")

    expect(confirmed.locator("form .row button")).to_have_text(["Approve", "Send back"])


def test_a_letter_that_passes_for_a_latin_one_is_marked(site, page):
    text = "Pay p\N{CYRILLIC SMALL LETTER A}ypal, not \N{CYRILLIC CAPITAL LETTER YA} or café"
    site.halted("confirmed", inputs={"text": text})
    visit(page, site, "/inbox")

    expect(page.locator(".alien")).to_have_attribute("title", "Cyrillic small letter a")
    assert copied(page, button(page, "Copy the draft")) == text


def test_a_run_from_the_form_is_found_by_a_prefix_unless_its_id_was_typed(site, page):
    for typed in (None, "a1b2c3d4e5f6a7b8"):
        visit(page, site, "/new?team=counting")
        page.get_by_label("Task").fill("Go")
        if typed:
            page.get_by_label("Run id").fill(typed)
        run_id = page.get_by_label("Run id").input_value()
        follow(page, "Submit")
        shows(page, "completed")

        if typed:
            with pytest.raises(RunNotFound):
                site.client.get(run_id[:8], by_prefix=True)
        else:
            assert site.client.get(run_id[:8], by_prefix=True).id == run_id
