"""`each=`: one run whose children are the items."""

import pytest

from orchestrator import Agent, ConflictError, Crew, DefinitionError, RunError, UsageError, workflow
from orchestrator.core.definitions.team import as_team
from tests.children.teams import items, job, writer

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_the_same_call_again_tries_only_what_failed(database_url, client, trace):
    trace.break_("b")
    each = [{"name": name} for name in "abc"]
    with pytest.raises(RunError) as failed:
        client.run(job, each=each, inputs=trace.inputs, run_id="batch")
    assert (failed.value.code, failed.value.result.output) == ("CHILD_FAILED", None)
    trace.mend("b")

    result = client.run(job, each=iter(each), inputs=trace.inputs, run_id="batch")

    assert (result.team, result.output, sorted(trace.order)) == ("job", [*"ABC"], [*"abbc"])


def test_other_items_under_the_same_id_are_a_conflict(client, trace):
    client.submit(job, each=items("ab", trace), run_id="batch")

    for other in ({"each": items("ba", trace)}, {"inputs": items("a", trace)[0]}):
        with pytest.raises(ConflictError, match=r"differs in its .*each"):
            client.submit(job, run_id="batch", **other)


def test_an_items_own_inputs_go_on_top_of_the_shared_ones(client):
    @workflow
    def greet(task: str, name: str, mark: str) -> str:
        return f"{task} {name}{mark}"

    each = [{"name": "Ann"}, {"name": "Bob", "mark": "?"}]

    assert client.run(greet, "Hi", each=each, inputs={"mark": "!"}).output == ["Hi Ann!", "Hi Bob?"]


def test_a_team_of_lambdas_runs_for_each_text(client):
    crew = Crew("c", agents=[Agent("ann", policy=lambda ctx: ctx.task.description * 2)])

    assert crew.run(each=["a", "b"]).output == ["aa", "bb"]
    assert crew.run(each=[]).output == []


def test_bad_items_are_named_before_anything_is_stored(client):
    with pytest.raises(DefinitionError) as refused:
        client.submit(writer, each=[{"name": "a"}, {}, {"name": object()}, *[{}] * 50])

    assert [problem.path for problem in refused.value.problems] == [
        ("each", index) for index in range(1, 11)
    ]
    assert client.list() == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"concurrency": 2}, "Give `each` too"),
        ({"each": {"name": "a"}}, "a list of items, not a dict"),
        ({"each": [], "concurrency": True}, "Give 1 to"),
    ],
)
def test_bad_options_are_refused(client, options, said):
    with pytest.raises(UsageError, match=said):
        client.submit(writer, **options)


def test_a_batch_is_neither_amended_nor_declared(client):
    run = client.submit(writer, each=[{"name": "a"}])

    with pytest.raises(DefinitionError):
        run.amend(run.team.replace(concurrency=2))
    with pytest.raises(DefinitionError, match="unknown kind 'batch'"):
        as_team({"kind": "batch", "name": "b"})
