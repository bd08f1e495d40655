"""Which run an id means, and when the same id means the same run."""

import re

import pytest

from orchestrator import (
    Agent,
    ConflictError,
    Crew,
    DefinitionChanged,
    RunNotFound,
    Task,
    UsageError,
)
from orchestrator.cli.commands import controls
from orchestrator.client import ids, start
from tests.support import functions
from tests.support.teams import crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)
ON_A_MODEL = Crew("brief", agents=[Agent("a")], tasks=[Task("t", "Sum up")])


@pytest.fixture
def generate(client, monkeypatch):
    """Submits runs, to which chance gives these ids."""

    def submit(*run_ids):
        monkeypatch.setattr(start, "generated_id", iter(run_ids).__next__)
        return [client.submit(ECHO) for _ in run_ids]

    return submit


def test_the_start_of_a_generated_id_stands_for_it(database_url, client):
    run = client.submit(ECHO)

    assert client.get(run.id[:6], by_prefix=True).id == run.id
    assert client.get((fork := run.fork()).id[:6], by_prefix=True).id == fork.id
    for missing, by_prefix in ((run.id[:5], True), (run.id[:6].upper(), True), (run.id[:6], False)):
        with pytest.raises(RunNotFound):
            client.get(missing, by_prefix=by_prefix)


@pytest.mark.parametrize("chosen", ["order-12", "a1b2c3d4e5f60718"])
def test_the_start_of_a_chosen_id_never_does(client, chosen):
    run = client.submit(ECHO, run_id=chosen)

    with pytest.raises(RunNotFound):
        controls.cancel(chosen[:7])
    assert run.status == "pending"


def test_a_missing_number_or_word_is_not_taken_for_the_start_of_an_id(client, generate):
    generate("104200aa00000000", "facade0000000000")

    for missing in ("1042", "104200", "face", "facade"):
        with pytest.raises(RunNotFound):
            client.get(missing, by_prefix=True)
    assert re.fullmatch(r"([a-f]\d){2}[0-9a-f]{12}", ids.generated_id())


def test_a_whole_id_comes_first_and_a_shared_start_is_refused(client, generate):
    generate("a1b2c3d400000000", "a1b2c3d411111111")
    client.submit(ECHO, run_id="a1b2c3")

    assert client.get("a1b2c3", by_prefix=True).id == "a1b2c3"
    with pytest.raises(UsageError, match="a1b2c3d400000000, a1b2c3d411111111"):
        client.get("a1b2c3d", by_prefix=True)


@pytest.mark.parametrize(("first", "second"), [("Ann", "Bob"), ("Ann", None), (None, "Bob")])
def test_the_same_id_with_other_tasks_conflicts(client, first, second):
    def run(who):
        return client.run(ECHO, tasks=who and [Task("t", f"Bill {who}")], run_id="daily").output

    output = run(first)

    with pytest.raises(ConflictError, match="differs in its tasks"):
        run(second)
    assert run(first) == output


def test_the_same_tasks_join_a_run_that_was_amended_or_whose_crew_was_edited(client):
    tasks = [Task("t", "Bill Ann")]
    run = client.submit(ECHO, tasks=tasks, run_id="daily")
    run.amend(run.team.replace(tasks=[Task("t", "Bill Ann twice")]))

    with pytest.warns(DefinitionChanged):
        result = client.run(ECHO.replace(max_retries=1), tasks=tasks, run_id="daily")

    assert result.output == "Your task: Bill Ann twice"


@pytest.mark.parametrize("by_default", [False, True])
@pytest.mark.parametrize(("first", "second"), [("echo", "openai:m"), ("openai:m", "echo")])
def test_a_dry_run_and_a_real_one_never_share_an_id(
    client, provider, monkeypatch, by_default, first, second
):
    def run(model):
        if by_default:
            monkeypatch.setenv("ORCHESTRATOR_MODEL", model)
        return client.run(ON_A_MODEL if by_default else ON_A_MODEL.with_model(model), run_id="q1")

    provider.answer_with(lambda asked: "Sales rose")
    output = run(first).output

    with pytest.raises(ConflictError, match="can't answer for a"):
        run(second)
    assert run(first).output == output
