"""The pages, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from orchestrator import Budget
from tests.console import teams
from tests.console.browsing import button, follow, press, shows, visit
from tests.console.site import TEAMS, path
from tests.support.waiting import until


def test_a_run_is_submitted_watched_approved_and_finished(site, page):
    visit(page, site, "/new?team=brief")
    page.get_by_label("topic").fill("bees")
    follow(page, "Submit")

    shows(page, "waiting")
    expect(page.locator(".arguments")).to_have_text('{ "text": "bees" }')
    expect(page.locator(".task.completed")).to_contain_text(["writer → analyst", "2 reviews"])
    expect(page.locator(".arrow")).to_have_count(2)
    expect(page.locator("#usage tr", has_text="writer")).to_contain_text("2,400")
    press(page, "Approve")

    shows(page, "completed")
    expect(page.locator(".message").last).to_contain_text("published bees")
    expect(page.locator("#transcript")).to_contain_text("approve, by kim")
    expect(page.locator("#facts")).to_contain_text("3 of 3 tasks")

    source = page.locator("h1").inner_text()
    press(page, "Fork here")
    expect(page.locator(".message .problem")).to_contain_text("publish")
    follow(page, "Fork anyway")
    fork = site.client.get(page.locator("h1").inner_text()).wait(60)
    assert (fork.forked_from, fork.status) == (source, "waiting")


def test_a_refused_form_says_why_and_keeps_what_was_typed(site):
    http, run = site.http(token=site.token), site.halted("counting", "Go")

    taken = http.post("/new", data={"team": "counting", "task": "Typed", "run_id": run.id})
    unknown = http.post("/new", data={"team": "nope"})

    assert (taken.status_code, unknown.status_code) == (409, 404)
    assert "has this id already" in taken.text and "\nTyped</textarea>" in taken.text
    assert "Submit</button>" not in unknown.text
    assert http.post(path(run.id, "fork"), data={"at": "soon"}).status_code == 422


def test_an_update_keeps_what_is_open_and_what_is_being_typed(site, page):
    run = site.halted("interview", "What is the law?")
    visit(page, site, path(run.id))
    call, nested = page.locator(".call .exact").last, page.locator(".nested .message").first
    expect(call).to_be_hidden()
    expect(nested).to_be_hidden()
    page.locator(".call summary").click()
    page.locator(".nested summary").click()
    page.get_by_label("Add a message").fill("Half a")

    run.send("From outside")
    expect(page.locator(".message").last).to_contain_text("From outside")
    page.keyboard.type(" thought")

    expect(call).to_be_visible()
    expect(nested).to_be_visible()
    press(page, "Send")
    expect(page.locator(".message").last).to_contain_text("Half a thought")
    expect(page.get_by_label("Add a message")).to_have_value("")
    assert run.result().messages[-1].content == "Half a thought"


def test_the_inbox_takes_an_answer_a_rejection_and_a_result(site, page):
    asking, doubtful = site.halted("interview", "Hello"), site.halted("bills", "Pay")
    guarded = site.halted("brief", inputs={"topic": "ants\u200b"})
    visit(page, site, "/inbox?limit=1000")
    expect(page.locator(".request", has_text=guarded.id)).to_contain_text('"ants\\u200b"')

    for run, name in ((asking, "Answer"), (doubtful, "It happened"), (guarded, "Reject")):
        card = page.locator(".request", has_text=run.id)
        card.get_by_role("textbox").fill("My words")
        press(card, name)
        expect(card.locator(".standing")).to_contain_text(re.compile("by kim at .*My words"))

    assert asking.wait(60).output == doubtful.wait(60).output == "My words"
    assert "kim rejected this call: My words" in guarded.wait(60).error.message


def test_a_failure_says_what_to_do_and_is_resumed(site, page, tmp_path):
    run = site.halted("brittle", "Read", inputs={"file": str(tmp_path / "file")})
    visit(page, site, path(run.id))
    expect(page.locator("#error")).to_contain_text(re.compile("FileNotFound.*What to do", re.S))
    expect(page.locator("#timeline rect")).to_have_class(["retried", "failed"])

    (tmp_path / "file").write_text("mended")
    press(page, "Resume")

    shows(page, "completed")
    assert run.wait(60).output == "mended"


def test_resume_on_a_spent_budget_asks_for_a_limit(site, page):
    run = site.halted("dry", "Go", budget=Budget(model_calls=1))
    visit(page, site, path(run.id))
    expect(page.locator("#error")).to_contain_text("1 model call used, of 1 model call")
    expect(page.locator("#error")).not_to_contain_text("Budget(")

    for box, limit in (("Model calls", ""), ("Model calls", "1"), ("Tokens", "5000")):
        page.get_by_label(box).fill(limit)
        press(page, "Resume")
        expect(page.locator("#limit-error")).to_contain_text("Give a limit above that")
        press(page, "Dismiss")
    assert not list(run.events(types="run:resumed"))
    page.get_by_label("Model calls").fill("9")
    press(page, "Resume with this limit")

    shows(page, "completed")
    assert run.result().budget == Budget(tokens=5000, model_calls=9)


def test_the_list_is_live_and_leads_to_the_controls(site, page, run_id):
    visit(page, site, "/")
    page.get_by_label("Labels").fill(f"case={run_id}")
    follow(page, "Filter")
    expect(page.locator(".empty")).to_contain_text("No run matches")

    run = site.halted("interview", "Hello", run_id="..", labels={"case": run_id})
    expect(page.locator("tbody tr")).to_contain_text([re.compile("waiting.*round 2", re.S)])
    page.get_by_role("link", name="..").click()
    press(page, "Pause")
    shows(page, "paused")
    button(page, "Cancel…").click()
    press(page, "Cancel the run")

    shows(page, "cancelled")
    expect(page.locator(".standing")).to_contain_text("Withdrawn: the run was cancelled")
    assert run.status == "cancelled"


def test_hostile_text_stays_text_and_fits_a_phone(site, page):
    markup = "<script>document.title='hit'</script><img src=x onerror=alert(1)>"
    text = (
        f"{markup}\n\n[a](javascript:alert(1)) [b](/logout) ![c]({site.url}/c.png) <javascript:x>"
        f"\n\n**bold** \0 \ud800 {'w' * 500}\n\n|x|\n|-:|\n|y|"
    )
    run = site.halted(
        "interview", text, run_id=f'"{markup}', labels={markup.replace("=", ""): markup}
    )
    site.halted("brief", inputs={"topic": text})
    page.set_viewport_size({"width": 360, "height": 700})

    for address in ("/", "/inbox?limit=1000", "/workers", "/new", path(run.id)):
        visit(page, site, address)
        assert page.locator("main").locator("script, img, [onerror]").count() == 0
        assert page.locator("a[href^=javascript], a[href='/logout']").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address

    message = page.locator(".message .text").first
    expect(page.locator("h1")).to_have_text(run.id)
    expect(message).to_contain_text(markup)
    expect(message).to_contain_text("\\x00 \\ud800")
    expect(message.locator("strong")).to_have_text("bold")


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_with_no_worker_pages_say_what_to_type_and_show_a_takeover(
    lone_site, page, shell, tmp_path
):
    hints = {"/": "orchestrator run", "/new": "orchestrator worker", "/workers": "No worker"}
    for address, hint in hints.items():
        visit(page, lone_site, address)
        expect(page.locator("main")).to_contain_text(hint)
    file = tmp_path / "told"
    lone_site.client.submit(teams.slow, "Go", run_id="my run", inputs={"file": str(file)})
    visit(page, lone_site, path("my run"))
    expect(page.locator("#no-worker")).to_contain_text("orchestrator wait 'my run'")

    first = shell.start("run", f"{TEAMS}:slow", "Go", "--id", "my run", "-i", f"file={file}")
    until(file.with_suffix(".begun").exists)
    expect(page.locator("#timeline")).to_contain_text("at work")
    first.kill()
    expect(page.locator("#activity")).to_contain_text("is gone")
    expect(page.locator("#timeline")).not_to_contain_text("at work")
    file.touch()
    lone_site.client.get("my run").wait(60)

    shows(page, "completed")
    expect(page.locator("#no-worker")).to_have_count(0)
    expect(page.locator(".lane")).to_have_count(2)
    expect(page.locator(".lane rect")).to_have_class(["lost", "done"])
