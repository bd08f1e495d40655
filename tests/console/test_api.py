import contextlib
import json
import math
import socket
from urllib.parse import urlsplit

import psycopg
import pytest

from orchestrator.core.jsontext import MAX_BYTES
from tests.console.site import TOKEN, path
from tests.support.activity import activity


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


def events_in(lines):
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            event = json.loads(fields.pop("data"))
            assert (str(event["id"]), event["type"]) == (fields["id"], fields["event"])
            yield event


def test_teams_workers_and_queues_are_listed(site):
    teams = {team["name"]: team for team in site.api.get("/teams").json()}
    [worker] = site.api.get("/workers").json()
    queues = {queue["name"]: queue["workers"] for queue in site.api.get("/queues").json()}

    assert (teams["brief"]["kind"], teams["brief"]["inputs"]) == ("crew", ["topic"])
    assert (worker["id"], queues["default"]) == (site.client.workers()[0].id, 1)


@pytest.mark.parametrize("suffix", ["", "/events", " 100%2F?#é\\"])
def test_an_id_submits_one_run_whatever_it_holds(site, run_id, suffix):
    body = {"team": "counting", "task": "Count", "run_id": run_id + suffix}

    first, again = site.api.post("/runs", json=body), site.api.post("/runs", json=body)
    other = site.api.post("/runs", json=body | {"task": "Sing"})
    result = site.client.get(run_id + suffix).wait(60)

    assert (first.status_code, again.status_code) == (201, 200)
    assert refusal(other) == (409, "RUN_CONFLICT")
    assert first.headers["location"] == "/api" + path(run_id + suffix)
    assert site.api.get(path(run_id + suffix)).json() == json.loads(result.model_dump_json())


def test_each_option_of_a_submission_reaches_the_run(site, run_id):
    options = {"labels": {"case": run_id}, "priority": "high", "queue": "elsewhere"}
    opening = {"messages": [{"content": "Before"}], "sender": "kim", "agent": "ann"}
    more = {"state": {"n": 1}, "budget": {"tokens": 9}, "start_at": "2999-01-01T00:00:00Z"}
    body = {"team": "counting", "task": "Count", "run_id": run_id, **options, **opening, **more}

    site.api.post("/runs", json=body).raise_for_status()

    run = site.client.get(run_id)
    [listed] = site.api.get("/runs", params={"label": f"case={run_id}"}).json()["runs"]
    assert {name: listed[name] for name in options} == options
    assert [message.source for message in run.result().messages] == ["user", "kim"]
    assert (run.result().state, run.result().budget.tokens) == ({"n": 1}, 9)
    assert (next(run.events()).data.agent, activity(run).start_at.year) == ("ann", 2999)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"team": "tests.console.teams:counting"}, (404, "TEAM_NOT_FOUND")),
        ({"team": {"kind": "chat", "name": "mine"}}, (422, "INVALID_USAGE")),
        ({"notify": "tests.console.teams:count"}, (422, "INVALID_USAGE")),
        ({"model": "echo"}, (422, "INVALID_USAGE")),
        ({"tasks": []}, (422, "INVALID_USAGE")),
        ({"team": "brief"}, (422, "MISSING_INPUT")),
        ({"labels": {"a": "\0"}}, (422, "INVALID_USAGE")),
        ({"start_at": 1e12}, (422, "INVALID_USAGE")),  # a delay, as in Python, and so too long
        ({"start_at": "9999-12-31T23:59:59-23:00"}, (422, "INVALID_USAGE")),
    ],
)
def test_code_definitions_and_bad_input_store_nothing(site, run_id, change, expected):
    body = {"team": "counting", "task": "Count", "run_id": run_id} | change

    assert refusal(site.api.post("/runs", json=body)) == expected
    assert refusal(site.api.get(path(run_id))) == (404, "RUN_NOT_FOUND")


@pytest.mark.parametrize("body", [b"{", b"\xff", b"[" * 100_000, b'{"team": "\\ud800"}'], ids=len)
def test_a_body_that_cannot_be_read_is_bad_input(site, body):
    response = site.api.post("/runs", content=body, headers={"Content-Type": "application/json"})

    assert refusal(response) == (422, "INVALID_USAGE")


def test_a_body_past_the_limit_is_refused_declared_or_not(site):
    head = f"POST /api/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port)) as connection:
        connection.sendall(f"{head}Content-Length: {MAX_BYTES + 1}\r\n\r\n".encode())
        assert connection.makefile().readline().split()[1] == "413"

    chunked = site.api.post("/runs", content=iter([b" " * MAX_BYTES, b" "]))

    assert refusal(chunked) == (413, "TOO_LARGE")


def test_runs_are_filtered_and_paged(site, run_id):
    later = {"labels": {"case": run_id}, "start_at": "1d"}
    first, second, third = (site.client.submit("counting", "Go", **later).id for _ in range(3))
    site.client.get(second).cancel()

    def listed(**filters):
        page = site.api.get("/runs", params={"label": f"case={run_id}", **filters}).json()
        return [run["run_id"] for run in page["runs"]], page["next"]

    assert listed(limit=2) == ([third, second], second)
    assert listed(limit=2, after=second) == ([first], None)
    assert listed(status="cancelled", team="counting", newer_than="1h") == ([second], None)
    for other in ({"team": "brief"}, {"older_than": "1h"}, {"error_code": "X"}, {"newer_than": 0}):
        assert listed(**other) == ([], None)


def test_a_run_is_paused_told_resumed_forked_and_cancelled(site, run_id):
    run = site.halted("interview", "Hello")

    def post(verb, **body):
        return site.api.post(path(run.id, verb), json=body or None)

    assert post("pause").json()["status"] == "paused"
    assert refusal(post("messages", content="Psst", to="legal")) == (404, "NESTED_NOT_FOUND")
    post("messages", content="Psst", source="kim").raise_for_status()
    assert post("resume", budget={"tokens": 7}).json()["status"] != "paused"
    assert post("fork", at=1, run_id=run_id).status_code == 201
    assert post("cancel").json()["status"] == "cancelled"

    assert refusal(post("resume")) == (409, "RUN_ENDED")
    result, fork = run.result(), site.client.get(run_id).wait(60)
    assert (result.messages[-1].source, result.budget.tokens) == ("kim", 7)
    assert (fork.forked_from, [m.source for m in fork.messages]) == (run.id, ["user", "parrot"])


def test_requests_are_listed_and_the_first_reply_wins(site):
    run = site.halted("brief", inputs={"topic": "bees"})
    listed = site.api.get("/requests").json()
    [request] = (each for each in listed if each["run_id"] == run.id)
    assert request == next(
        json.loads(each.model_dump_json())
        for each in site.client.requests()
        if each.run_id == run.id
    )

    def reply(request_id=request["id"], **body):
        return site.api.post(path(run.id, "requests", request_id), json=body)

    assert refusal(reply("nope", decision="approve")) == (404, "REQUEST_NOT_FOUND")
    assert refusal(reply(decision="retry")) == (422, "INVALID_USAGE")
    assert refusal(reply(decision="reject", note="No")) == (422, "INVALID_USAGE")
    assert reply(decision="Approve", by="kim", note="Checked").json()["changed"]
    assert not reply(decision="approve").json()["changed"]
    assert refusal(reply(decision="reject")) == (409, "REQUEST_CLOSED")
    assert run.wait(60).output == "published bees"
    answer = next(run.events(types="request:answered")).data
    assert (answer.by, answer.note) == ("kim", "Checked")


def test_a_stream_follows_a_run_through_its_wait_and_resumes(site):
    text = "NUL \0, a lone \ud800 and\n\na break"
    run, seen = site.halted("interview", text), []
    address = path(run.id, "events")
    so_far = site.api.get(address, params={"follow": False, "after": 2}).text.split("\n")
    assert [e["id"] for e in events_in(so_far)] == [e.id for e in run.events(after=2)]

    with site.api.stream("GET", address) as stream:
        for event in events_in(stream.iter_lines()):
            seen.append(event)
            if event["type"] == "request:opened":
                answer = path(run.id, "requests", event["data"]["request"])
                site.api.post(answer, json={"decision": "answer", "value": "Bye"})
    resumed = site.api.get(address, headers={"Last-Event-ID": "5"})
    drained = site.api.get(address, headers={"Last-Event-ID": str(seen[-1]["id"])})

    assert [event["id"] for event in seen] == [event.id for event in run.events()]
    assert (seen[0]["data"]["task"], seen[-1]["type"]) == (text, "run:completed")
    assert site.api.get(path(run.id)).json()["messages"][1]["content"] == text
    assert list(events_in(resumed.text.split("\n"))) == seen[5:]
    assert drained.status_code == 204


def test_a_hundred_streams_share_a_few_connections(site):
    run = site.client.submit("counting", "Go", start_at="1d")
    with contextlib.ExitStack() as opened, psycopg.connect(site.database_url) as database:
        responses = (site.api.stream("GET", path(run.id, "events")) for _ in range(100))
        streams = [events_in(opened.enter_context(each).iter_lines()) for each in responses]
        assert {next(stream)["type"] for stream in streams} == {"run:started"}
        [count] = database.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        ).fetchone()
        run.cancel()

        assert {list(stream)[-1]["type"] for stream in streams} == {"run:cancelled"}
    assert count <= 8 + 10 + 8 + 1  # the pools of the server, the worker and this test


def test_nan_and_infinity_are_null_in_json_and_named_on_a_page(site):
    run = site.halted("written", inputs={"text": {"ratio": math.nan, "most": math.inf}})

    def strict(text):
        return json.loads(text, parse_constant=pytest.fail)

    events = site.api.get(path(run.id, "events")).text.split("\n")
    first, *_ = (strict(line.removeprefix("data: ")) for line in events if line[:5] == "data:")
    output = strict(site.api.get(path(run.id)).text)["output"]

    assert output == first["data"]["inputs"]["text"] == {"ratio": None, "most": None}
    assert "Infinity" in site.http(token=TOKEN).get(path(run.id)).text
