"""The code in the README and the docs runs, and their links lead somewhere."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from orchestrator import Client, load_team
from orchestrator.console import create_app
from tests.cli.parsing import parse
from tests.console.hosting import served
from tests.support.pages import PAGES, anchors, blocks_in, section
from tests.support.processes import ROOT, put_orchestrator_on_path
from tests.support.waiting import until

# These pages' Python needs a worker, and each block has a test of its own below.
JOBS = {name: blocks_in(section("jobs.md", name))[0][1] for name in ("Django", "Airflow")}
OPENAI = blocks_in(section("protocols.md", "Chat Completions"))[0][1]
# A shell block with one of these needs a checkout or a cluster, or never ends. It is only checked.
TOO_HEAVY = re.compile(r"\b(make|venv|docker|kubectl|orchestrator (worker|serve))\b")


def blocks(language, keep=lambda code: True):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        if page.name != "tutorial.md"  # its blocks build on each other: see test_tutorial.py
        for number, (written_in, code) in enumerate(blocks_in(page.read_text()))
        if written_in == language and keep(code)
    ]


@pytest.fixture
def brief(shell, provider, monkeypatch):
    """A worker with the reference's team, of which the other pages speak."""
    provider.answer_with("An answer")
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{Path.cwd()}/runs.db")
    Path("brief.yaml").write_text(blocks_in(section("reference.md", "Team files"))[0][1])
    shell.workers(1, "brief.yaml")


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
@pytest.mark.parametrize(
    "code", blocks("python", lambda code: code not in (*JOBS.values(), OPENAI))
)
def test_python_blocks_run_a_team_to_the_end(code, provider, run_id):
    provider.answer_with("An answer")
    script = f"snippet_{run_id}.py"  # a process refuses two modules of one name
    Path(script).write_text(code)

    names = runpy.run_path(script, run_name="__main__")

    if isinstance(names.get("app"), FastAPI):  # it only mounts the console
        assert TestClient(names["app"]).get("/ops/agents/api/health").status_code == 200
        return
    if "app" in names:  # it only sets up a worker
        assert "orchestrator.step" in names["app"].tasks
        return
    tests = [function() for name, function in names.items() if name.startswith("test_")]
    assert tests or {run.status for run in Client().list()} == {"completed"}


def test_the_django_block_submits_only_what_was_committed(brief, shell, client):
    Path("orders.py").write_text(JOBS["Django"])
    view = """
import django.conf, django.db, orders
django.conf.settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
)
for order_id in (1, 2):
    with django.db.transaction.atomic():
        orders.order_brief(order_id, "bees")
        django.db.transaction.set_rollback(order_id == 1)
"""

    shell.spawn(sys.executable, "-c", view).finish()

    [run] = client.list()
    assert (run.id, run.wait(60).status) == ("order-2", "completed")


def test_the_airflow_block_calls_nothing_when_it_is_retried(brief, provider):
    Path("dag.py").write_text(JOBS["Airflow"])
    write_brief = runpy.run_path("dag.py")["write_brief"]

    assert [write_brief(ds="2030-01-31") for _ in range(2)] == ["An answer"] * 2
    assert len(provider.requests) == 2  # one for each task


def test_the_openai_block_gets_a_teams_answer(brief, client, capsys):
    with served(create_app(client, token="a-token")) as url:
        exec(OPENAI.replace("http://localhost:8000", url), {})

    assert capsys.readouterr().out == "An answer\n"


@pytest.mark.parametrize("text", blocks("yaml"))
def test_yaml_blocks_are_valid_teams(text):
    Path("team.yaml").write_text(text)

    assert load_team("team.yaml").agents


@pytest.mark.parametrize("script", blocks("sh", lambda code: not TOO_HEAVY.search(code)))
def test_shell_blocks_run(script, brief, shell, monkeypatch):
    put_orchestrator_on_path(monkeypatch)
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", "a-token")
    if "curl" in script:
        server = shell.start("serve", "--port", 0)
        address = until(lambda: re.search(r"http://(\S+)\n", server.stdout), "the console")[1]
        script = script.replace("localhost:8000", address).replace("curl", "curl --fail")

    shell.spawn("bash", "-e", "-c", script).finish()

    if re.search("orchestrator (run|submit)|/api/runs", script):
        assert [run.wait(60).status for run in Client().list()] == ["completed"]


@pytest.mark.parametrize("script", blocks("sh", TOO_HEAVY.search))
@pytest.mark.slow
def test_the_other_shell_blocks_name_real_commands_and_targets(script):
    subprocess.run(["bash", "-n", "-c", script], check=True)

    for line in re.findall(r"(?:^|/|exec worker )(orchestrator .*)", script, re.M):
        parse(line)
    for target in re.findall(r"\bmake (\w+)", script):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^):]+)\)", page.read_text())

    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    table = PAGES[0].read_text().partition("## Documentation")[2]

    assert sorted(re.findall(r"\(docs/(\S+\.md)\)", table)) == [page.name for page in PAGES[1:]]


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/[a-z]*")))
def test_every_example_is_run_by_a_test(example):
    assert re.search(rf'["/]{example}["/]', (ROOT / "tests/test_examples.py").read_text())
