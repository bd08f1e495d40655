"""Tenants on the command line."""

import re
import shlex

import pytest

from orchestrator import Budget
from tests.children.teams import asker
from tests.support.processes import ROOT
from tests.tenants.teams import diarist, job, payment, start, whose, writer

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

TEAMS = "tests.tenants.teams"
ODD = "-a/../[b]é $(x) '"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def hinted(text, verb):
    return shlex.split(re.search(rf"  orchestrator ({verb} .*)", text)[1])


def limits(client, name="acme"):
    found = client.tenant(name)
    return found.max_running, found.budget, found.per


def test_runs_are_started_listed_and_steered_by_tenant(shell, client):
    assert shell.run("run", f"{TEAMS}:whose", f"--tenant={ODD}", "--id", "a").stdout == f"{ODD}\n"
    shell.run("submit", f"{TEAMS}:whose", "--tenant", "acme", "--id", "b")
    client.submit(whose, run_id="c")

    assert re.search(rf"^tenant +{re.escape(ODD)}$", shell.run("show", "a").stdout, re.M)
    header, row = shell.run("list", "--tenant", "acme").stdout.splitlines()
    assert (header.split()[2], row.split()[:3]) == ("TENANT", ["b", "whose", "acme"])
    assert shell.run("pause", "--tenant", "acme").stdout == "b\n"
    assert shell.run("resume", "--tenant", ODD[1:], "--dry-run").stdout == ""
    assert shell.run("cancel", "--tenant", "acme").stdout == "b\n"
    # As from a variable that isn't set. It must not mean every run, or a run with no tenant.
    shell.run("cancel", "--status", "pending", "--tenant", "", code=2)
    shell.run("submit", f"{TEAMS}:whose", "--tenant", "", code=2)
    assert [run.status for run in client.list()] == ["pending", "cancelled", "completed"]


def test_requests_are_listed_by_tenant(shell, client):
    for name in ("acme", "brix"):
        client.run(asker, inputs={"name": name}, tenant=name, run_id=f"{name}-1")

    _, row = shell.run("requests", "--tenant", "brix").stdout.splitlines()

    assert row.startswith("brix-1") and row.endswith("brix    What about brix?")


def test_only_the_figures_that_are_given_change(shell, client):
    shell.run("tenant", "*", "--max-running", 5, "--budget", "usd=20", "--per", "Month")

    raised = shell.run("tenant", "acme", "--budget", "tokens=9")
    assert limits(client) == (5, Budget(usd=20, tokens=9), "month")
    assert "a change to * no longer reaches it" in raised.stderr
    assert re.search(r"^budget +usd=20 tokens=9 a month$", raised.stdout, re.M)

    fewer = shell.run("tenant", "acme", "--budget", "usd=none", "--per", "none", "--json").json
    assert (fewer["budget"]["tokens"], limits(client)) == (9, (5, Budget(tokens=9), None))

    removed = shell.run("tenant", "acme", "--budget", "none", "--max-running", "none")
    assert "those of * apply: max_running=5, usd=20 a month" in removed.stderr
    assert not client.tenant("acme").has_own_limits


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--max-running", "many", "Give a whole number, or `none`"),
        ("--max-running", "-1", "Give 0 to"),
        ("--budget", "usdd=none", "usd"),
        ("--budget", "usd=lots", "--budget: "),
        ("--per", "week", "month"),
        ("--per", "day", "Give one too"),
    ],
)
def test_a_bad_limit_changes_nothing(shell, client, option, value, words):
    assert words in shell.run("tenant", "acme", option, value, code=2).stderr
    assert client.tenants() == []


def test_tenants_are_listed_in_pages(shell, client):
    client.set_tenant("a b", max_running=2, budget=Budget(usd=1.5), per="day")
    client.submit(whose, tenant="a b")
    client.submit(whose, tenant="c")

    first = shell.run("tenants", "--limit", 1)

    cells = re.split(r"  +", first.stdout.splitlines()[1])
    assert cells == ["a b", "0/2", "1", "0", "0", "0", "$0.0000", "usd=1.5 a day"]
    assert "--after='a b'" in first.stderr
    assert [each["name"] for each in shell.run("tenants", "--after=a b", "--json").json] == ["c"]


def test_a_run_that_waits_for_a_place_says_so(shell, client):
    client.set_tenant(ODD, max_running=0)
    client.submit(whose, tenant=ODD, run_id="a")
    shown = shell.run("show", "a").stdout
    assert "It waits for a place" in shown and "which has none" not in shown
    assert "cut off" not in shell.run("wait", "a", "--timeout", 0.2, code=4).stderr

    waiting = shell.start("wait", "a")
    waiting.until_it_says("To let more in")
    shell.run(*["1" if word == "N" else word for word in hinted(waiting.stderr, "tenant")])

    assert waiting.finish().stdout == f"{ODD}\n"
    assert waiting.stderr.count("It waits for a place") == 1


def test_a_run_behind_others_leads_to_them(shell, client, trace, background):
    client.set_tenant("acme", max_running=1)
    trace.hold("a")
    first = background(start(client, job, "a", trace).wait)
    trace.reached("a")

    waiting = shell.start("run", f"{TEAMS}:whose", "--tenant", "acme")
    waiting.until_it_says("To let more in")
    holders = shell.run(*hinted(waiting.stderr, "list"), "--json").json
    trace.release("a")

    assert ([run["run_id"] for run in holders], first.result().output) == (["a"], "A")
    assert waiting.finish().stdout == "acme\n"


def test_a_capped_run_leads_to_its_tenants_budget(shell, client):
    client.set_tenant("acme", budget=Budget(model_calls=1))
    arguments = (f"{TEAMS}:writer", "-i", "name=a", "--tenant", "acme", "--id", "a")
    hint = "orchestrator tenant acme --budget LIMIT=AMOUNT"

    for text in (shell.run("run", *arguments, code=3).stderr, shell.run("show", "a").stdout):
        assert hint in text and "resume" not in text

    shell.run("tenant", "acme", "--budget", "model_calls=2")
    assert shell.run("wait", "a", "--json").json["status"] == "completed"


def test_so_does_a_batch_whose_rows_are_capped(shell, client):
    client.set_tenant("acme", budget=Budget(model_calls=1))
    client.submit(writer, each=[{"name": "a"}, {"name": "b"}], tenant="acme", run_id="rows")

    for arguments in (["wait", "rows"], ["resume", "rows", "--budget", "model_calls=9"]):
        said = shell.run(*arguments, code=3).stderr
        assert "orchestrator tenant acme --budget" in said and "orchestrator resume" not in said


@pytest.fixture
def unsettled(client, trace):
    """The key of a call in doubt of `acme`, which also has a memory. So has `brix`."""
    for name in ("acme", "brix"):
        client.run(diarist, inputs={"note": "x"}, tenant=name)
    trace.break_("pay rent!")
    assert start(client, payment, "rent!", trace).wait().requests[0].kind == "in_doubt"
    [[call]] = client.erase("acme", dry_run=True).unsettled.values()
    return call.key


def test_erase_asks_at_a_terminal(terminal, client, unsettled):
    for reply, ending, code, left in (("", "Nothing was", 1, 2), ("yes", "Erased 2 runs", 0, 0)):
        session = terminal("erase", "acme").sees(f"may have taken effect (key {unsettled})")
        session.sees("Erase 2 runs and 1 memory of the tenant 'acme'").sees("yes, or no> ")
        session.types(f"{reply}\n").sees(ending)

        assert (session.process.wait(60), len(client.list(tenant="acme"))) == (code, left)


def test_erase_and_forget_in_a_script(shell, client, unsettled):
    assert shell.run("erase", "acme", "--dry-run").stdout == "Would erase 2 runs and 1 memory.\n"

    erased = shell.run("erase", "acme", "--json")

    assert (erased.json["runs"], erased.json["unsettled"]["rent!"][0]["key"]) == (2, unsettled)
    assert f"(key {unsettled})" in erased.stderr
    assert "add --tenant NAME" in shell.run("forget", "diary").stderr
    assert shell.run("forget", "diary", "--tenant", "brix").stdout == "Forgot 1 memory.\n"
    assert [run.result().tenant for run in client.list()] == ["brix"]
