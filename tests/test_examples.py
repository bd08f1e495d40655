"""Every example runs, and replays. Set TEST_MODEL_URL (and TEST_MODEL) to use a real model too."""

import os
import re
import threading
from collections import Counter
from pathlib import Path

import psycopg
import pytest

from orchestrator import Client, load_team
from orchestrator.testing import replay
from orchestrator.testing.replays import entry
from tests.support.processes import ROOT
from tests.support.provider import Fail, call
from tests.support.waiting import until

STOCK, DEBATE, REVIEW = (
    ROOT / "examples" / name / "team.yaml" for name in ("stock_reply", "debate", "source_review")
)
SURVEY = ROOT / "examples/supplier_survey"
OUTREACH = ROOT / "examples/outreach/outreach.py"
REAL_URL = os.environ.get("TEST_MODEL_URL")


@pytest.fixture
def replays_clean(shell):
    """Replay the last run with crashes, where there is no key, server or file of the test's."""

    def check(team):
        [run] = shell.run("list", "--json").json
        Path("run.json").write_text(shell.run("export", run["run_id"]).stdout)
        files = {file: file.stat().st_mtime_ns for file in Path().glob("*.*") if file.is_file()}
        nowhere = {"OPENAI_API_KEY": "", "ORCHESTRATOR_DATABASE_URL": "sqlite:///never.db"}
        command = shell.start("replay", "run.json", team, "--crashes", env=nowhere)
        assert "No differences, with" in command.finish(timeout=170).stderr
        assert files == {f: f.stat().st_mtime_ns for f in Path().glob("*.*") if f.is_file()}

    return check


def test_the_source_review_measures_real_files(shell, replays_clean):
    Path("src").mkdir()
    Path("src/a.py").write_text("def short(): ...\ndef forked(x):\n    if x:\n        return 1\n")

    report = shell.run("run", REVIEW, "-i", "folder=src").stdout

    assert "2 functions in 1 files" in report
    assert "Most branches:\n    1 branches  src/a.py:2 forked" in report
    replays_clean(REVIEW)


def test_the_demo_reviews_all_of_our_own_source(shell):
    source = ROOT / "orchestrator"

    report = shell.run("run", REVIEW, "-i", f"folder={source}").stdout

    assert f"functions in {len(list(source.rglob('*.py')))} files" in report


def test_the_stock_crew_passes_its_tools_answer_on(shell, provider, replays_clean):
    provider.script(call("get_stock", product="Kettle"), *[lambda request: request.last] * 2)

    assert "37 units of kettle" in shell.run("run", STOCK, "-i", "product=kettle").stdout
    replays_clean(STOCK)


def test_the_debate_ends_in_agreement(shell, provider, replays_clean):
    provider.script("Yes", "No", "But yes", "AGREED")

    assert shell.run("run", DEBATE, "Ban cars?", "--json").json["stop_code"] == "TEXT_MENTION"
    replays_clean(DEBATE)


def test_the_documentation_team_writes_its_guide_under_a_manager(shell, provider, replays_clean):
    def model(request):
        if "assign" in request.tools:
            return call(
                "assign", agent="author" if "- author" in request.last else "coder", reason="fits"
            )
        if "submit_review" in request.tools:
            return call("submit_review", decision="approved", feedback="", score=1)
        return (
            call("outline") if "outline" in request.tools and not request.results else request.last
        )

    provider.answer_with(model)
    Path("shapes.py").write_text("def area(radius): ...")

    team = ROOT / "examples/documentation_team/team.yaml"
    tasks = shell.run("run", team, "-i", "file=shapes.py", "--json").json["tasks"]

    assert [task["agent"] for task in tasks.values()] == ["coder", "coder", "author"]
    assert {task["reviews"][0]["reviewer"] for task in tasks.values()} == {"lead"}
    assert '"arguments": "radius"' in Path("guide.md").read_text()
    replays_clean(team)


def test_the_review_board_rules_by_majority_and_waits_for_a_signature(
    shell, provider, replays_clean
):
    def model(request):
        if "submit_review" in request.tools:
            return "Approved."
        if "secretary" in request.system.splitlines()[0]:
            return request.last
        return '{"decision": "%s"}' % ("accept" if "quality" in request.system else "decline")

    provider.answer_with(model)
    team = f"{ROOT}/examples/review_board/board.py:crew"

    waiting = shell.run("run", team, "-i", "proposal=x", "--id", "r", "--json", code=3).json
    letter = shell.run("approve", "r", waiting["requests"][0]["id"]).stdout

    assert waiting["tasks"]["hearing/ruling"]["output"] == {"decision": "decline"}
    assert '"decline"' in letter
    replays_clean(team)


def chat_in(shell, folder, task):
    result = shell.run("run", ROOT / "examples" / folder / "team.yaml", task, "--json").json
    return " ".join(message["source"] for message in result["messages"]), result["stop_code"]


def test_the_code_review_ends_by_approval(shell, provider, replays_clean):
    provider.script("v1", "Not approved", "Approved", "LGTM", "v2", "Approved.")

    speakers = "user author security performance style author security"
    assert chat_in(shell, "code_review", "Merge lists") == (speakers, "CONSENSUS")
    replays_clean(ROOT / "examples/code_review/team.yaml")


def test_a_model_selects_the_speakers_of_the_research_chat(shell, provider, replays_clean):
    provider.script("analyst", "Sums", "**Editor**", "They do")

    assert chat_in(shell, "research_chat", "Do they?") == ("user analyst editor", "SOURCE_MATCH")
    replays_clean(ROOT / "examples/research_chat/team.yaml")


def test_the_support_chat_escalates(shell, provider, replays_clean):
    provider.script("I will escalate", "A double charge", "Refund it", "Refunded. RESOLVED")

    assert chat_in(shell, "support_chat", "Charged twice")[0] == "user support escalation support"
    assert "Charged twice" in provider.requests[1].last
    assert provider.requests[3].last == "escalation: Refund it"
    replays_clean(ROOT / "examples/support_chat/team.yaml")


def test_the_auction_sells_every_lot(shell, replays_clean):
    result = shell.run("run", f"{ROOT}/examples/auction/auction.py:arena", "--json").json

    assert [message["content"].split()[3] for message in result["messages"]] == [
        "clock",
        "vase",
        "atlas",
    ]
    assert result["checkpoint"]["environment"]["profits"].get("honest", 0) >= 0
    assert result["stop_code"] == "TERMINAL"
    replays_clean(f"{ROOT}/examples/auction/auction.py:arena")


def test_the_help_desk_refunds_once_a_person_approves(shell, provider, replays_clean):
    calls = [
        call("transfer_to_refunds"),
        call("find_order", order=1042),
        call("refund", order=1042, cents=3900),
    ]
    provider.script(*calls, "It is on its way")
    team = ROOT / "examples/help_desk/team.yaml"

    how = shell.run("run", team, "Refund 1042", "--id", "r", "--budget", "usd=1", code=3).stderr
    assert not Path("refunds.jsonl").exists()
    approve = next(line.split()[1:] for line in how.splitlines() if "orchestrator approve" in line)

    assert shell.run(*approve).stdout == "It is on its way\n"
    assert "changed nothing" in shell.run(*approve).stderr
    assert Path("refunds.jsonl").read_text().count('"cents": 3900') == 1
    replays_clean(team)


def outreach_log():
    lines = Path("outreach.log").read_text().splitlines()
    assert sorted(lines[:2]) == ["searched the north", "searched the south"]
    return lines[2:]


def test_the_outreach_mails_nothing_without_a_yes(shell):
    [request] = shell.run("run", f"{OUTREACH}:outreach", "--id", "r", "--json", code=3).json[
        "requests"
    ]

    assert shell.run("answer", "r", request["id"], "no").stdout == "Nothing was sent.\n"
    assert outreach_log() == []


def move_the_clock(url, interval):
    """For connections made from now on, by shadowing the function from which we read the time."""
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(
            "CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql"
            f" AS $$ SELECT pg_catalog.clock_timestamp() + interval '{interval}' $$"
        )
        database.execute(
            f"ALTER DATABASE {database.info.dbname} SET search_path = public, pg_catalog"
        )


def test_the_outreach_is_killed_in_its_sleep_and_finishes_on_another_worker(
    cluster, postgres_url, shell, replays_clean
):
    offer, reminder = (f"mailed the {what} to Acme, Brix, Coda" for what in ("offer", "reminder"))
    [first] = shell.workers(1, OUTREACH)
    shell.run("submit", "outreach", "--id", "spring")
    run = cluster.get("spring")
    [request] = run.wait(60).requests
    shell.run("answer", "spring", request.id, "yes")
    until(lambda: "is asleep until" in shell.run("show", "spring").stdout, "the sleep")

    first.kill()
    assert (run.status, outreach_log()) == ("running", [offer])
    move_the_clock(postgres_url, "3 days")
    shell.workers(1, OUTREACH)
    assert "signal spring reply" in shell.run("wait", "spring", code=3).stderr
    shell.run("signal", "spring", "reply", '{"from": "Acme", "text": "Yes, please"}')

    assert shell.run("wait", "spring").stdout == "Acme replied: Yes, please\n"
    assert outreach_log() == [offer, reminder]
    assert [event.data.how for event in run.events(types="wait:ended")] == ["due", "received"]
    replays_clean(f"{OUTREACH}:outreach")


def test_the_survey_outlives_a_worker_and_resumes_only_three_rows(
    cluster, shell, provider, monkeypatch
):
    refused, asked, killed = {"Coda", "Fixa", "Hexa"}, [], threading.Event()

    def model(request):
        if "submit_review" in request.tools:
            return call("submit_review", decision="approved", feedback="", score=1)
        if not (row := re.search(r"Write a brief on (\w+)", request.last)):
            return " ".join(re.findall(r"About (\w+)", request.last))
        asked.append(row[1])
        assert killed.wait(60)
        return Fail(400) if row[1] in refused else f"About {row[1]}"

    provider.answer_with(model)
    workers = shell.workers(2, SURVEY / "survey.py", "--concurrency", 2)
    shell.run("submit", "survey", "-i", f"file={SURVEY / 'suppliers.csv'}", "--id", "s")
    run = cluster.get("s")
    until(lambda: len(asked) == 4, "both workers to be in a model call")
    workers[0].kill()
    killed.set()

    failed = run.wait(90)
    assert (failed.error.code, failed.children) == ("CHILD_FAILED", {"completed": 5, "failed": 3})
    assert sum(child.result().metrics["takeovers"] for child in run.children()) == 2
    asked.clear(), refused.clear()
    shell.run("resume", "s")
    [request] = run.wait(60).requests
    assert Counter(asked) == {"Coda": 1, "Fixa": 1, "Hexa": 1}
    assert not Path("survey.log").exists()
    run.answer(request.id, True)

    summary = "Acme Brix Coda Dyno Elmo Fixa Glim Hexa"
    assert run.wait(60).output == summary
    assert Path("survey.log").read_text() == f"mailed purchasing: {summary}\n"
    monkeypatch.setattr(entry, "MOST_CRASHES", 12)  # each takes a second
    replayed = replay(run.export(), load_team(f"{SURVEY}/survey.py:survey"), crashes=True)
    assert (replayed.differences, replayed.crashes) == ([], 12)


@pytest.mark.skipif(not REAL_URL, reason="set TEST_MODEL_URL to an OpenAI-compatible server")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("workers", [0, 2])
def test_on_a_real_model(request, shell, monkeypatch, workers):
    monkeypatch.setenv("OPENAI_BASE_URL", REAL_URL)
    options = ("--model", os.environ.get("TEST_MODEL", "openai:smollm2"), "--json")
    if workers:
        request.getfixturevalue("cluster")
        monkeypatch.delenv("ORCHESTRATOR_LEASE_SECONDS")
        shell.workers(workers, STOCK, DEBATE)

    crew = shell.start("run", STOCK, "-i", "product=kettle", *options).finish(timeout=400)
    chat = shell.start("run", DEBATE, "Should cities ban cars?", *options).finish(timeout=400)

    assert "called get_stock" in crew.stderr
    assert "37" in crew.json["tasks"]["check"]["output"]
    assert [message["source"] for message in chat.json["messages"][:2]] == ["user", "pro"]
    for result in (crew.json, chat.json):
        assert result["output"].strip()
        assert result["usage"]["output_tokens"] > 0


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_refund_in_the_web_chat_is_replayed_and_not_paid_again(shell, provider, replays_clean):
    shops = ROOT / "examples/web_chat/shops.py"
    provider.script(call("transfer_to_refunds"), call("refund", order=1042), "It is back.")
    with Client() as client:
        run = client.submit(load_team(shops), "Refund 1042", conversation="a", tenant="kettles")
        run.wait()
        [request] = client.requests()
        run.approve(request.id)
        assert run.wait().output == "It is back."

    replays_clean(shops)

    assert len(Path("refunds.jsonl").read_text().splitlines()) == 1
