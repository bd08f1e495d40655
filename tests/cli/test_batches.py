"""Batches and other trees of runs on the command line."""

import csv
import io
import json
import re
import signal
from pathlib import Path

import pytest

from orchestrator import Client, NoWorkers
from orchestrator.cli.child_bar import ChildBar
from orchestrator.core.definitions.model import Usage
from orchestrator.queries import item_tables
from orchestrator_workers.doctor import examine
from tests.cli import rows_teams
from tests.support.processes import ROOT

TEAMS = "tests.cli.rows_teams"
CHAT = """
kind: chat
name: talk
model: openai:gpt-5.4-mini
max_rounds: 1
agents: {poet: {instructions: "Write for {reader}"}}
"""


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def batch(team, *names, run_id="b"):
    Path("rows.csv").write_text("Name\n" + "\n".join(names))
    return f"{TEAMS}:{team}", "--each", "rows.csv", f"--id={run_id}"


def exported(shell, run_id="b"):
    text = shell.run("export", run_id, "--format", "csv").stdout
    return list(csv.DictReader(io.StringIO(text)))


def test_a_file_becomes_a_batch_and_comes_back_as_a_table(shell, provider):
    provider.answer_with("=1+1")
    Path("talk.yaml").write_text(CHAT)
    Path("rows.csv").write_text("Poems\n\nTask;Reader;Status\nBees;;new\nAnts, red;007;old\n")

    ran = shell.run("run", "talk.yaml", "--each", "rows.csv", "-i", "reader=all", "--id", "b")

    assert ran.json == ["=1+1", "=1+1"]
    assert "warning: rows.csv:1: 'Poems' is above the header" in ran.stderr
    assert "orchestrator export b --format csv" in ran.stderr
    rows = exported(shell)
    assert [(r["task"], r["reader"], r["input.Status"], r["status"]) for r in rows] == [
        ("Bees", "all", "new", "completed"),
        ("Ants, red", "007", "old", "completed"),
    ]
    assert {row["output"] for row in rows} == {"'=1+1"}
    lines = shell.run("export", "b", "--format", "jsonl").stdout.splitlines()
    with Client() as client:
        for row, child in zip(map(json.loads, lines), client.get("b").children(), strict=True):
            used = child.result().usage
            assert (row["run_id"], row["output"]) == (child.id, "=1+1")
            assert (row["input_tokens"], row["cost_usd"]) == (used.input_tokens, used.cost_usd)
            assert used.cost_usd > 0
    assert "has no children" in shell.run("export", child.id, "--format", "csv", code=2).stderr


def test_a_bad_row_is_named_by_its_line_and_nothing_is_stored(shell):
    Path("rows.csv").write_text("name,times\n\nann,1\nbob,many\n")
    Path("talk.yaml").write_text(CHAT)
    Path("rows.jsonl").write_text('{"task": "Bees", "reader": "x"}\n\n"Ants"\n')

    def refusal(*arguments):
        return shell.run("submit", *arguments, code=2).stderr

    greet = f"{TEAMS}:greet"
    assert "error: rows.csv:4: the input 'times' must be" in refusal(greet, "--each", "rows.csv")
    assert "error: rows.jsonl:3: the input 'reader'" in refusal("talk.yaml", "--each", "rows.jsonl")
    assert "error: rows.csv:1: no column" in refusal("talk.yaml", "--each", "rows.csv")
    assert "Add --each" in refusal(greet, "--concurrency", "2")
    assert "Give 1 to" in refusal(*batch("greet", "ann"), "--concurrency", "0")
    assert "registered team 'nobody'" in refusal("nobody", "--each", "rows.csv")
    assert shell.run("list", "--children", "--json").json == []


def test_an_input_that_all_rows_share_is_not_blamed_on_a_row(shell):
    for pair, error in [("time=2", "unknown input 'time'"), ("times=x", "the input 'times' must")]:
        refused = shell.run("submit", *batch("greet", "ann", "bob"), "-i", pair, code=2)

        assert refused.stderr.count(error) == 1
        assert "rows.csv" not in refused.stderr


def test_rows_can_come_from_a_pipe(terminal):
    session = terminal("run", f"{TEAMS}:greet", "--each", "-")

    session.types("name\nann\n\x04").sees('["hi ann!"]')

    assert session.process.wait(60) == 0


def test_failed_rows_are_listed_and_only_they_are_resumed(shell):
    failed = shell.run("run", *batch("greet", "ann", "bad\x1b[2J", "bob"), code=1)

    assert failed.stdout == ""
    assert "children: 2 completed, 1 failed" in failed.stderr
    assert re.search(r"1 +\w+ +greet +failed .*name=bad\\x1b.*no greeting for", failed.stderr)
    assert "To carry on:\n  orchestrator resume b\n" in failed.stderr
    assert "amend" not in failed.stderr
    assert "\x1b" not in failed.stderr
    assert [bool(row["error"]) for row in exported(shell)] == [False, True, False]

    Path("mended").touch()
    Path("calls.txt").unlink()
    assert shell.run("resume", "b").json == ["hi ann!", "hi bad\x1b[2J!", "hi bob!"]
    assert Path("calls.txt").read_text() == "bad\x1b[2J\n"


def test_show_pages_through_the_children_with_failed_ones_first(shell):
    shell.run("run", *batch("greet", *map(str, range(22)), "bad", run_id="-b"), code=1)

    def items(text):
        return re.findall(r"^(\d+) +(\w+) +greet", text, re.M)

    first = shell.run("show", "--", "-b").stdout
    assert re.search("children +22 completed, 1 failed", first)
    following = re.search(r"For the next:\n  orchestrator (.*)", first)[1]
    listed = items(first) + items(shell.run(*following.split()).stdout)
    assert [int(number) for number, _ in listed] == [22, *range(22)]
    assert re.search("parent +-b\n", shell.run("show", listed[0][1]).stdout)
    assert "end on page 2" in shell.run("show", "--page", "3", "--", "-b", code=2).stderr


def test_lists_and_bulk_commands_take_roots_unless_asked(shell):
    shell.run("run", *batch("greet", "ann", "bad1", "bad2"), code=1)

    def listed(*options):
        return [run["run_id"] for run in shell.run("list", *options, "--json").json]

    assert listed() == ["b"]
    assert sorted(listed("--children")) == sorted(["b", *listed("--parent", "b")])
    failed = listed("--parent", "b", "--status", "failed")
    assert len(failed) == 2
    assert "PARENT" in shell.run("list", "--children").stdout
    assert shell.run("cancel", "--status", "failed", "--dry-run").stdout == "b\n"
    assert "give either" in shell.run("cancel", "--children", code=2).stderr

    Path("mended").touch()
    resumed = shell.run("resume", "--parent", "b")
    assert sorted(resumed.stdout.split()) == sorted(failed)
    assert "b: completed" in resumed.stderr


def test_a_childs_request_is_answered_through_either_run(shell):
    waiting = shell.run("run", *batch("count", "ann", "bob"), code=3)
    first, second = shell.run("requests", "--json").json
    assert f"orchestrator answer b {first['id']} TEXT" in waiting.stderr
    shown, listed = shell.run("show", "b").stdout, shell.run("requests").stdout
    for row in exported(shell):
        assert f"of the child {row['run_id']} (name={row['name']})" in shown
        assert re.search(f"{row['run_id']} .* name={row['name']} +How many", listed)

    assert "Give a whole number" in shell.run("answer", "b", first["id"], "x", code=2).stderr
    shell.run("answer", "b", first["id"], "1", code=3)
    assert sorted(row["status"] for row in exported(shell)) == ["completed", "waiting"]
    assert sorted(shell.run("answer", second["run_id"], second["id"], "5").json) == [2, 6]


def test_only_the_first_of_many_requests_are_printed(shell):
    waiting = shell.run("run", *batch("count", *"abcdefg"), code=3)

    assert waiting.stderr.count("How many?") == 5
    assert "Its children have 2 more" in waiting.stderr


def test_the_terminal_asks_each_childs_question_and_names_its_row(terminal):
    session = terminal("run", *batch("count", "ann", "bob"), "--concurrency", "1")

    session.sees("(name=ann) asks").sees("How many?").sees("> ").types("1\n")
    session.sees("(name=bob) asks").sees("> ").types("7\n").sees("[2, 8]")

    assert session.process.wait(60) == 0


def test_a_child_that_waits_for_a_signal_says_how_to_send_it(shell):
    waiting = shell.run("run", *batch("paid", "ann"), code=3)

    command = re.search(r"orchestrator (signal \w+ paid)", waiting.stderr)[1]
    assert shell.run(*command.split(), '"yes"').json == ["yes"]


def test_a_batch_whose_children_sleep_says_until_when(shell):
    running = shell.start("run", *batch("nap", "ann", "bob"))
    running.until_it_says("Ctrl-C loses nothing")
    running.signal(signal.SIGINT)
    running.finish(130)

    for text in (running.stderr, shell.run("show", "b").stdout):
        assert re.search(r"Its children are waiting, and nothing is due until \d{4}-", text)


def test_the_terminal_shows_a_bar(terminal):
    session = terminal("run", *batch("greet", "ann", "bad", "slow", "bob"))

    session.sees("░ 2/4 done, 1 failed, $0.0000")
    Path("go").touch()

    session.sees("orchestrator resume b")
    assert session.process.wait(60) == 1


def test_a_log_gets_plain_lines_while_workers_run_a_registered_team(cluster, shell):
    shell.workers(1, TEAMS)
    shell.run("submit", "greet", *batch("greet", "slow", "ann")[1:], "--concurrency", "1")

    waiting = shell.start("wait", "b")
    waiting.until_it_says(" 0/2 done, 0 failed")
    assert [row["status"] for row in exported(shell)] == ["running", "pending"]
    Path("go").touch()

    assert waiting.finish().json == ["hi slow!", "hi ann!"]
    assert "░" not in waiting.stderr


def test_the_time_left_follows_the_pace_since_the_last_retry():
    bar, usage = ChildBar(), Usage(input_tokens=1200)
    bar.update({"completed": 500, "failed": 100, "pending": 400}, now=0)
    assert bar.figures(usage) == "500/1,000 done, 100 failed, 1,200 tokens"
    bar.update({"completed": 510, "failed": 100, "waiting": 390}, now=100)
    assert bar.figures(usage).endswith("390 waiting, 1,200 tokens, 1 h 5 min left")

    bar.update({"completed": 510, "pending": 490}, now=200)
    bar.update({"completed": 755, "pending": 245}, now=230)
    assert bar.drawn(Usage(cost_usd=2)) == (
        f"{'█' * 15}{'░' * 5} 755/1,000 done, 0 failed, $2.0000, 30 s left"
    )


def test_a_log_gets_a_line_only_now_and_then_and_only_with_news():
    bar = ChildBar()

    def gets_a_line(done, now):
        bar.update({"completed": done, "pending": 5 - done}, now)
        return bar.take_turn(now)

    moments = [(0, 0), (1, 5), (1, 10), (1, 60), (2, 61), (5, 99)]
    assert [gets_a_line(*each) for each in moments] == [True, False, True, False, True, False]


def test_an_export_reads_a_few_items_at_a_time(client, monkeypatch):
    monkeypatch.setattr(item_tables, "_ITEMS_A_READ", 2)
    client.run(rows_teams.greet, each=[{"name": name} for name in "abcde"], run_id="b")
    pages = []

    def read(look):
        found = client._backend.read("b", look)
        pages.extend([len(found)] if isinstance(found, list) else [])
        return found

    rows = map(json.loads, item_tables.export_lines(read, "jsonl"))

    assert [row["output"] for row in rows] == [f"hi {name}!" for name in "abcde"]
    assert max(pages) == 2


def test_doctor_wants_the_code_of_only_those_children_that_can_go_on(client):
    def missing(code):
        return [f.detail for f in examine([code]) if f.check == "code" and not f.ok]

    assert client.run(rows_teams.lenient).output == ["failed", "completed"]
    assert missing("tests.support.waiting") == []

    with pytest.warns(NoWorkers):
        client.submit(rows_teams.greet, each=[{"name": "ann"}], run_id="b")
    assert "greet is missing" in missing("tests.support.waiting")[0]
    assert missing(TEAMS) == []
