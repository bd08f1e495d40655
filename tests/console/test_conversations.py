"""Conversations in the console, over the API, and in the example's web chat."""

import json
import re
import sys
from pathlib import Path

from playwright.sync_api import expect

from orchestrator.console import thread_page
from tests.console.browsing import follow, press, visit
from tests.console.site import READ_TOKEN, TOKEN, path
from tests.support.processes import ROOT
from tests.support.provider import call
from tests.support.waiting import until


def test_a_run_leads_to_its_thread_which_grows_and_shows_text_as_text(site, page, run_id):
    options = {"conversation": f"a/b?{run_id}", "tenant": run_id}
    first = site.halted("talk", "<b>Hello</b>", **options)
    second = site.client.submit("counting", "And you?", **options)
    visit(page, site, path(second.id))
    expect(page.locator("#behind")).to_contain_text(first.id)

    follow(page, options["conversation"], "link")
    expect(page.locator("#turn-1 article").first).to_contain_text("<b>Hello</b>")
    expect(page.locator("#turn-2 .badge")).to_have_text("pending")
    first.stop()

    expect(page.locator("#turn-2 .badge")).to_have_text("completed")
    expect(page.locator("#turn-2 article")).to_have_count(4)


def test_a_long_thread_is_paged(site, page, run_id):
    for number in range(thread_page._RUNS + 2):
        site.client.submit("counting", f"Message {number}", conversation=run_id, start_at="1d")
    visit(page, site, f"/conversations/{run_id}")
    expect(page.locator("#thread section").first).to_contain_text("Message 2")

    follow(page, "Earlier messages", "link")
    expect(page.locator("#thread section").first).to_contain_text("Message 0")
    follow(page, "Later messages", "link")
    expect(page.locator("#thread section")).to_have_count(2)


def test_the_api_submits_to_reads_and_deletes_a_conversation(site, run_id):
    message = {"team": "talk", "task": "Hello", "conversation": run_id, "tenant": "acme"}
    address = f"/conversations/{run_id}?tenant=acme"
    with site.http("/api", TOKEN) as api, site.http("/api", READ_TOKEN) as reader:
        first = api.post("/runs", json=message)
        run = site.client.get(first.json()["run_id"])
        run.wait()
        refused = api.post("/runs", json=message | {"if_busy": "reject"})
        assert (refused.status_code, refused.json()["code"]) == (409, "CONVERSATION_BUSY")
        answer = api.post("/runs", json=message | {"task": "Fine", "sender": "guest"})
        assert (first.status_code, answer.status_code) == (201, 200)
        run.wait()

        found = reader.get(address).json()
        assert [said["content"] for said in found["messages"]][:3:2] == ["Hello", "Fine"]
        assert found["runs"] == [run.id]
        assert api.get(f"/conversations/{run_id}").json() == {"messages": [], "runs": []}
        assert (reader.delete(address).status_code, api.delete(address).status_code) == (403, 409)
        run.cancel()
        assert api.delete(address).status_code == 204
        assert api.get(address).json()["runs"] == []


def test_the_web_chat_hands_off_and_refunds_once_the_staff_approve(shell, provider, page):
    provider.script(call("transfer_to_refunds"), call("refund", order=1042), "It is <b>back</b>.")
    command = ["-m", "uvicorn", "--app-dir", ROOT / "examples/web_chat", "--port", 0, "server:app"]
    server = shell.spawn(sys.executable, *command, env={"ORCHESTRATOR_API_TOKEN": TOKEN})
    address = until(lambda: re.search(r"http://127.0.0.1:\d+", server.stderr))[0]
    page.goto(f"{address}/kettles")

    page.get_by_label("Message").fill("Refund order 1042")
    press(page, "Send")
    expect(page.locator("#status")).to_have_text("A colleague is checking this.")
    staff = {"Authorization": f"Bearer {TOKEN}"}
    [waiting] = page.request.get(f"{address}/staff/api/requests", headers=staff).json()
    reply = f"{address}/staff/api/runs/{waiting['run_id']}/requests/{waiting['id']}"
    assert page.request.post(reply, headers=staff, data={"decision": "approve"}).ok

    expect(page.locator("#messages p").last).to_have_text("Refunds: It is <b>back</b>.")
    assert json.loads(Path("refunds.jsonl").read_text())["shop"] == "kettles"
    assert page.request.get(f"{address}/bikes/thread").json()["messages"] == []
    assert page.request.get(f"{address}/bikes/runs/{waiting['run_id']}").status == 404

    provider.script(call("refund", order=1042), "You have it already.")
    page.get_by_label("Message").fill("Again")
    press(page, "Send")
    [again] = until(lambda: page.request.get(f"{address}/staff/api/requests", headers=staff).json())
    reply = f"{address}/staff/api/runs/{again['run_id']}/requests/{again['id']}"
    assert page.request.post(reply, headers=staff, data={"decision": "approve"}).ok
    expect(page.locator("#messages p").last).to_have_text("Refunds: You have it already.")
    assert len(Path("refunds.jsonl").read_text().splitlines()) == 1
