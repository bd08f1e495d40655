"""A run's page: its output, a long chat, forks and the task graph."""

import re

import pytest
from playwright.sync_api import expect

from orchestrator.core.events import CallReportedLate
from tests.console import teams
from tests.console.browsing import (
    PHONE,
    WIDE,
    button,
    centre,
    copied,
    follow,
    press,
    updated,
    visit,
)
from tests.console.site import TOKEN, path, said
from tests.support.waiting import until


def shown_messages(page):
    return page.locator(".message .raw").all_text_contents()


def stored_messages(run):
    return [message.content for message in run.result().messages]


def send_notes(run, numbers):
    for number in numbers:
        run.send(f"note {number}")


@pytest.fixture(scope="module")
def sixty_messages(site):
    return site.halted("endless", "Go")


@pytest.fixture
def long_chat(sixty_messages):
    """A chat of its own for each test, which waits for a person."""
    return sixty_messages.fork()


def test_the_output_is_at_the_top_and_the_winning_draft_is_marked(site, page):
    run = site.halted("poll")
    visit(page, site, path(run.id))
    output = page.get_by_role("region", name="Output")

    expect(output).to_be_in_viewport(ratio=1)
    assert output.locator(".exact").inner_text() == run.result().output == "Paris"
    expect(page.locator(".message", has_text="Won the vote")).to_contain_text("Paris")
    expect(page.locator(".message", has_text="Not used")).to_have_count(2)
    expect(page.locator(".note", has_text="votes for the draft of ann")).to_have_count(3)


@pytest.mark.parametrize(
    ("value", "text", "ending"),
    [("\n 5*3*2 **é**\n", "\n 5*3*2 **é**\n", "txt"), ({"n": [1, "é"]}, '{"n": [1, "é"]}', "json")],
    ids=["text", "data"],
)
def test_the_output_is_copied_and_downloaded_whole(site, page, value, text, ending):
    run = site.halted("written", inputs={"text": value})
    visit(page, site, path(run.id))

    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()

    assert page.locator("#output .exact").inner_text() == text
    assert copied(page, button(page, "Copy the output")) == text
    assert download.value.path().read_text() == text
    assert download.value.suggested_filename == f"{run.id}-output.{ending}"


@pytest.mark.parametrize("team", ["counting", "duel", "talk"])
def test_a_conversations_output_is_that_of_its_result(site, team):
    run = site.halted(team, "Go")
    if run.status == "waiting":  # its last reply is then far from the end of its log
        for number in range(60):
            run.update_state(number=number)
        run.stop()

    response = site.http(token=TOKEN).get(path(run.id, "output"))

    assert response.text == run.wait(60).output


def test_a_draft_is_marked_once_it_is_accepted(site, page):
    run = site.halted("confirmed", inputs={"text": "First"})
    for feedback in ("Shorter", "Shorter"):
        run.reject(run.wait(60).requests[0].id, feedback)
    [request] = run.wait(60).requests
    visit(page, site, path(run.id))
    expect(page.locator(".message .badge")).to_have_count(0)

    run.approve(request.id)

    marks = ["Not used", "Same as the accepted draft", "Accepted"]
    expect(page.locator(".message .badge")).to_have_text(marks)


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_a_long_chat_opens_with_all_in_reach_of_its_newest_message(site, page, long_chat, size):
    run = long_chat
    page.set_viewport_size(size)
    visit(page, site, path(run.id))
    controls = [button(page, name) for name in ("Pause", "Answer", "Send")]

    for newest in ("message 60", "note 1"):
        expect(page.locator(".message").last).to_contain_text(newest)
        for element in (page.locator(".message").last, *controls):
            expect(element).to_be_in_viewport(ratio=0.99)
        run.send("note 1")
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_messages_that_are_being_read_stay_where_they_are(site, page, long_chat):
    run = long_chat
    visit(page, site, path(run.id))
    oldest = page.locator(f"#{page.locator('.entry').first.get_attribute('id')}")
    oldest.evaluate("entry => entry.scrollIntoView()")
    spot, before = centre(oldest), shown_messages(page)

    page.route("**/*has=*", lambda route: route.abort())  # so that they come all at once
    send_notes(run, range(105))
    page.unroute_all()

    expect(page.locator(".message").last).to_contain_text("note 104")
    assert centre(oldest) == spot
    assert shown_messages(page) == stored_messages(run)[-len(before) - 105 :]
    page.get_by_role("link", name="↓ Newest").click()
    expect(button(page, "Send")).to_be_in_viewport()


def test_a_transcript_is_paged_both_ways_without_gaps(site, page, long_chat):
    run = long_chat
    send_notes(run, range(60))
    visit(page, site, path(run.id))

    def pages(link):
        found = [shown_messages(page)]
        while page.get_by_role("link", name=link).count():
            follow(page, link, role="link")
            found.append(shown_messages(page))
        return found

    backwards, forwards = pages("↑ Earlier")[::-1], pages("↓ Later")

    for found in (backwards, forwards):
        assert len(found) == 3
        assert [text for texts in found for text in texts] == stored_messages(run)
    expect(button(page, "Send")).to_be_visible()


def test_the_keyboard_skips_the_transcript(site, page, long_chat):
    run = long_chat
    visit(page, site, path(run.id))

    page.get_by_role("link", name="Skip to its end").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Your answer")).to_be_focused()

    page.get_by_role("link", name="Back to the run's controls").press("Enter")
    page.keyboard.press("Tab")
    expect(button(page, "Pause")).to_be_focused()


def test_a_message_sent_during_a_turn_is_shown_after_that_turn(site, page, tmp_path):
    file = tmp_path / "told"
    run = site.client.submit("pondering", "Go", inputs={"file": str(file)})
    visit(page, site, path(run.id))
    until(file.with_suffix(".begun").exists)
    run.send("Meanwhile")
    expect(page.locator(".message").last).to_contain_text("Meanwhile")

    file.touch()

    expect(page.locator(".request")).to_be_visible()
    for _ in ("now", "after a reload"):
        assert shown_messages(page) == stored_messages(run) == ["Go", "told", "Meanwhile"]
        page.reload()
    updated(page)
    file.unlink()  # so a fork that lacks the turn can't take it again
    expect(button(page.locator(".message").nth(1), "Fork here")).to_have_count(0)
    follow(page.locator(".message").last, "Fork here")
    assert shown_messages(page) == ["Go", "told", "Meanwhile"]


def test_an_answered_turn_stays_in_the_chat_and_the_next_comes_below(site, page):
    run = site.halted("talk", "Hello")
    visit(page, site, path(run.id))
    page.get_by_label("Your answer").fill("Hi")
    spot = centre(button(page, "Answer"))

    page.mouse.click(*spot)
    expect(page.locator(".request")).to_have_count(2)
    updated(page)

    assert centre(button(page, "Answer").first) == spot
    assert shown_messages(page) == stored_messages(run) == ["Hello", "message 1", "Hi", "message 3"]
    expect(page.locator("#entries > :last-child")).to_have_class("card request")


def test_fork_here_forks_at_that_very_message(site, page):
    run = site.halted("counting", "Go", messages=said(["Before"]))
    visit(page, site, path(run.id))
    expect(button(page.locator(".message").first, "Fork here")).to_have_count(0)

    for position in (1, 2):
        visit(page, site, path(run.id))
        follow(page.locator(".message").nth(position), "Fork here")
        fork = site.client.get(page.locator("h1").inner_text()).wait(60)
        copies = [
            a.time == b.time for a, b in zip(fork.messages, run.result().messages, strict=True)
        ]
        assert copies == [at <= position for at in range(5)]


def test_a_fork_that_would_do_nothing_says_so_and_makes_no_run(site, page, run_id):
    run = site.halted("counting", "Go", labels={"case": run_id})
    visit(page, site, path(run.id))

    press(page, "Fork")
    press(page.locator(".message").last, "Fork here")

    for place in (page.locator("#bar"), page.locator(".message").last):
        expect(place.locator(".problem")).to_contain_text("would do nothing")
    assert [found.id for found in site.client.list(labels={"case": run_id})] == [run.id]


def test_the_task_graph_shows_long_names_whole(site, page):
    visit(page, site, path(site.halted("quarters", inputs={"text": "12"}).id))

    assert page.locator(".task .name").all_text_contents() == teams.LONG_NAMES
    for task in page.locator(".task").all():
        box, name = task.locator("rect").bounding_box(), task.locator(".name").bounding_box()
        assert name["x"] + name["width"] < box["x"] + box["width"]


def test_a_deep_link_keeps_its_fragment_through_sign_in(site, page, long_chat):
    run = long_chat
    event = next(run.events(types="message:received")).id
    page.context.clear_cookies()

    page.goto(f"{site.url}{path(run.id)}#event-{event}")
    page.get_by_label("Token").fill("not the token")
    follow(page, "Sign in")
    page.get_by_label("Token").fill(site.token)
    page.get_by_label("Your name").fill("kim")
    press(page, "Sign in")

    expect(page.locator(f"#event-{event}")).to_be_in_viewport()
    expect(page).to_have_url(re.compile(f"{run.id}.*#event-{event}$"))


def test_a_call_that_took_effect_after_it_was_settled_stands_out(site, page):
    run = site.halted("bills", "Pay")
    late = CallReportedLate(step=1, agent="clerk", tool="wire", result="receipt 7")
    site.client._backend.engine.change(run.id, lambda locked: locked.append(late))

    visit(page, site, path(run.id))

    expect(page.locator("#late")).to_contain_text("wire, for clerk, gave receipt 7")
    expect(page.locator(".entry .badge.failed", has_text="reported late")).to_be_visible()


def test_a_page_never_turns_into_that_of_another_run_with_its_id(site, page, run_id):
    old = site.halted("talk", "Old", run_id=run_id)
    visit(page, site, path(run_id))
    page.route("**/*has=*", lambda route: route.abort())
    old.cancel()
    old.delete()
    site.halted("talk", "New", run_id=run_id).send("Of the new run")

    page.unroute_all()

    expect(page.locator("#stale")).to_have_text("This run has been deleted.")
    assert shown_messages(page) == ["Old", "message 1"]


def test_a_calls_prompt_is_shown_whole_and_as_text_in_the_console_and_the_api(site, page):
    run = site.halted("dry", "<b>Go</b>")
    visit(page, site, path(run.id))
    follow(page, "Prompts and results", "link")
    expect(page.locator("#calls tbody tr")).to_have_count(3)

    follow(page, "Call 1", "link")

    expect(page.locator(".exact").nth(0)).to_contain_text("You are ann.")
    expect(page.locator(".exact").nth(1)).to_have_text("<b>Go</b>")
    with site.http("/api", TOKEN) as api:
        first = api.get(path(run.id, "calls?limit=2")).json()
        rest = api.get(path(run.id, f"calls?after={first['next']}")).json()
        assert api.get(path(run.id, "recording")).json()["runs"][0]["id"] == run.id
    assert first["calls"][0]["request"]["messages"] == [{"role": "user", "content": "<b>Go</b>"}]
    assert (len(rest["calls"]), rest["next"]) == (1, None)
