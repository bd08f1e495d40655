"""Whose code a worker runs, and what becomes of a run that none has the code for."""

import sys
from pathlib import Path

import pytest

from orchestrator import Agent, Client, Crew, MCPServer, OrchestratorError, Task, load_team
from orchestrator.core.settings import Settings
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.pool import ThreadDispatcher
from orchestrator.engine.worker.resumer import Resumer
from orchestrator.store import tables
from orchestrator_workers.doctor import examine
from orchestrator_workers.node import Node
from orchestrator_workers.served_code import load_code
from tests.support import functions
from tests.support.teams import crew_of
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

MODULE = functions.__name__
told = []


def tell(notice):
    told.append(notice.status)


def other():
    return "other"


def named(name, policy=functions.echo):
    return crew_of(policy).replace(name=name)


@pytest.fixture
def serve():
    """Starts a worker with no broker, in this process."""
    started = []

    def start(*code, queues=("default",)):
        pool = ThreadDispatcher(4, queues)
        node = Node(Settings.load(), load_code(code), queues, 4, lambda: pool, Services())
        pool.open(node.act_on)
        node.start(sweep_every=0.02)
        node.say_ready()
        node.look_again = Resumer(node.worker, load_code(code).registry).look
        started.append((pool, node))
        return node

    told.clear()
    yield start
    for pool, node in started:
        pool.close()
        node.stop()


def halted(run):
    """Not `wait`, which would execute it here."""
    until(lambda: run.status not in ("pending", "running"))
    return run.result()


def completed(run):
    until(lambda: run.status == "completed")


def resumes(run):
    return len(list(run.events(types="run:resumed")))


def test_what_a_team_brought_runs_only_under_that_teams_name(client, serve):
    serve(named("clinic"))

    own, foreign = (halted(client.submit(named(name))) for name in ("clinic", "shop"))

    assert (own.status, foreign.status) == ("completed", "paused")
    assert "only for runs of the team 'clinic'" in foreign.error.message


def test_a_module_serves_any_team(client, serve):
    serve(MODULE)

    completed(client.submit(named("shop")))


def test_a_nested_team_has_the_code_of_the_team_that_was_submitted(client, serve):
    def around(name):
        return Crew(name, tasks=[Task("job", "Do it", agent=named("inner"))])

    serve(around("clinic"))

    teams = (around("clinic"), around("shop"), named("inner"))
    assert [halted(client.submit(t)).status for t in teams] == ["completed", "paused", "paused"]


def test_no_amendment_fork_or_notify_reaches_another_teams_code(client, serve):
    serve(named("shop"), named("clinic", other), named("bell", tell))
    source = client.submit(named("shop"), notify=tell)
    completed(source)
    amended = client.submit(named("shop"), queue="idle")
    amended.amend(named("shop", other))

    forks = [source.fork(at=1), source.fork(at=1, team=named("shop", other))]
    serve(named("shop"), named("clinic", other), queues=["idle"])

    assert [halted(run).status for run in (*forks, amended)] == ["completed", "paused", "paused"]
    assert "'bell'" in str(until(lambda: list(source.events(types="step:retrying")))[0].data.error)
    assert told == []


def test_an_mcp_server_is_its_teams_too():
    server = MCPServer(command="till")
    team = Crew("clinic", agents=[Agent("a", mcp=[server])], model="echo")
    registry = load_code([team]).registry

    assert registry.resolve(server.permit, "clinic")
    with pytest.raises(OrchestratorError):
        registry.resolve(server.permit, "shop")


def test_doctor_judges_as_a_worker_would(client):
    client.submit(named("shop"), run_id="order")

    def verdict(code):
        return next(finding for finding in examine([code]) if finding.check == "code")

    assert [verdict(code).ok for code in (named("shop"), MODULE)] == [True, True]
    assert not verdict(named("clinic")).ok
    assert "such as order" in verdict(named("clinic")).detail


def project(name, policy, files):
    for path, text in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_text(text)
    Path(name).mkdir(exist_ok=True)
    agents = f"{{a: {{policy: '{policy}'}}}}"
    Path(name, "team.yaml").write_text(f"kind: crew\nname: {name}\nagents: {agents}")
    return f"{name}/team.yaml"


ANSWER = "def answer(): return __file__"
LATE = "def answer():\n    import helpers\n    return helpers.answer()"
EARLY = "from helpers import answer as inner\ndef answer(): return inner()"


@pytest.mark.parametrize("uses", [(EARLY, EARLY), (LATE, LATE), (EARLY, LATE), (LATE, ANSWER)])
def test_projects_whose_modules_import_namesakes_are_refused(uses):
    files = [
        project(name, f"{name}_tools:answer", {f"{name}_tools.py": text, "helpers.py": ANSWER})
        for name, text in zip(("shop", "clinic"), uses, strict=True)
    ]

    with pytest.raises(OrchestratorError, match=r"helpers.py can't be imported as 'helpers'"):
        load_code(files)


def test_namesakes_in_folders_that_are_no_packages_are_refused(request):
    request.addfinalizer(lambda: sys.modules.pop("kit", None))
    load_team(project("shop", "kit.db:answer", {"kit/db.py": ANSWER}))

    with pytest.raises(OrchestratorError, match=r"clinic/kit/db.py can't be imported"):
        load_team(project("clinic", "kit.db:answer", {"kit/db.py": ANSWER}))


def test_a_team_does_not_get_anothers_module_in_place_of_one_on_the_path(tmp_path):
    project("library", "", {"helpers.py": ANSWER})
    sys.path.append(str(tmp_path / "library"))
    load_team(project("shop", "helpers:answer", {"helpers.py": ANSWER}))

    with pytest.raises(OrchestratorError, match=r"library/helpers.py can't be imported"):
        load_team(project("clinic", "helpers:answer", {}))


def test_namesakes_that_nothing_imports_are_no_obstacle():
    files = [
        project(name, f"{name}_tools:answer", {f"{name}_tools.py": ANSWER, "test_team.py": ""})
        for name in ("shop", "clinic")
    ]

    assert "/shop/" in load_code(files).registry.resolve("shop_tools:answer", "shop")()


def test_a_run_goes_on_when_a_worker_with_its_code_starts(database_url, serve):
    client = Client()
    serve()
    run = client.submit(named("shop"))
    assert halted(run).error.code == "CODE_NOT_FOUND"

    serve(named("shop"))

    completed(run)
    assert resumes(run) == 1


def test_a_worker_needs_only_what_was_missing(client, serve):
    agents = [Agent("a", policy=functions.echo), Agent("b", policy=other)]
    tasks = [Task("one", "Do", agent="a"), Task("two", "Do", agent="b")]
    serve(MODULE)
    run = client.submit(Crew("shop", agents=agents, tasks=tasks))
    assert halted(run).status == "paused"

    serve(__name__)

    completed(run)


def test_a_worker_that_could_not_help_leaves_the_run_alone(client, serve):
    serve(__name__)
    run = client.submit(named("shop"), notify=tell)
    until(lambda: told)

    serve(__name__).look_again()
    serve(named("clinic")).look_again()
    serve(MODULE, queues=["gpu"]).look_again()

    assert (run.status, resumes(run), told) == ("paused", 0, ["paused"])


def test_an_operators_pause_holds(client, serve):
    serve()
    before, after = client.submit(named("shop"), start_at="1h"), client.submit(named("shop"))
    halted(after)
    for run in (before, after):
        run.pause()

    serve(MODULE).look_again()

    assert (before.status, after.status) == ("paused", "paused")
    after.resume()
    completed(after)


def test_an_amendment_mends_a_run_that_an_operator_has_paused_too(client, serve):
    serve(__name__)
    run = client.submit(named("shop"))
    halted(run)

    run.pause()
    run.amend(named("shop", other))
    run.resume()

    assert (halted(run).output, resumes(run)) == ("other", 1)


def test_a_run_goes_on_when_it_is_amended_to_code_that_a_worker_has(client, serve):
    node = serve(__name__)
    run = client.submit(named("shop"))
    halted(run)

    run.amend(named("shop", other))
    node.look_again()

    assert halted(run).output == "other"


def test_a_worker_registers_its_teams_again_after_a_restore(client, serve):
    node = serve(named("shop"))
    node.worker.engine.database.write(
        lambda tx: [tx.execute(table.delete()) for table in (tables.workers, tables.teams)]
    )

    node.worker.heartbeat.beat()

    assert list(client.teams()) == ["shop"]
