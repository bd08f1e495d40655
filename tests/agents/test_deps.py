import pytest

from orchestrator import Agent, Crew, Task
from tests.support import resources
from tests.support.resources import look_at_once, look_twice


def crew_of(policy, **options):
    agent = Agent("worker", policy=policy)
    return Crew("crew", agents=[agent], tasks=[Task("look", "Look")], **options)


def test_a_policy_reads_the_labels_and_has_no_deps_unless_given(client):
    crew = crew_of(lambda ctx: f"{ctx.labels} {ctx.deps}")
    assert client.run(crew, labels={"shop": "north"}).output == "{'shop': 'north'} None"
    assert client.run(crew).output == "{} None"


@pytest.mark.parametrize("policy", [look_twice, look_at_once])
@pytest.mark.parametrize("name", ["returned", "awaited", "yielded", "yielded_async"])
def test_deps_are_made_once_where_the_step_runs(anywhere, trace, name, policy):
    result = anywhere.run(crew_of(policy, deps=getattr(resources, name)), inputs=trace.inputs)

    assert result.output == "[True, True]"
    assert trace.order == ["open", "use", "use", *["close"] * name.startswith("yielded")]
